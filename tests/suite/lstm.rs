//! What the LSTM promises beyond its random cases.

use xinhuo::nn::{Layout, TensorFile};
use xinhuo::ops::case::{Input, Trial};
use xinhuo::ops::shape::Shape;
use xinhuo::ops::{Lstm, LstmWeights, add, lstm};
use xinhuo::random::Key;
use xinhuo::{Device, DeviceKind, DeviceOptions, Precision, Sequences, Tape, Tensor, ops};

use crate::support::{assert_close, fixture};

pub fn trial(shape: &str) -> Trial {
    let op = ops::ALL.iter().find(|op| op.name == "bilstm").unwrap();
    op.trial(&Shape::parse(op.dimensions, shape).unwrap(), 0).unwrap()
}

fn cpu(precision: Precision, threads: usize) -> Device {
    let (kind, precision, threads) = (DeviceKind::Cpu, Some(precision), Some(threads));
    Device::open(&DeviceOptions { kind, precision, threads, poison: true, ..Default::default() }).unwrap()
}

fn bits(tensor: &Tensor) -> Vec<u32> {
    tensor.values().unwrap().iter().map(|value| value.to_bits()).collect()
}

/// Compares every result and gradient with those of `tests/fixtures/lstm.py`.
pub fn assert_matches_pytorch(device: &Device) {
    let file = TensorFile::open(&fixture("lstm.safetensors")).unwrap();
    let sequences = Sequences::from_lengths([3, 1, 6, 3]).unwrap();
    for (case, suffixes) in [("one_way", &["l0"][..]), ("both_ways", &["l0", "l0_reverse"])] {
        let read = |name: &str, shape: &[usize]| {
            file.read(device, &Layout { names: vec![format!("{case}.{name}")], shape: shape.into() }).unwrap()
        };
        let assert_same = |name: &str, shape: &[usize], ours: &Tensor| {
            assert_close(name, &ours.values().unwrap(), &read(name, shape).values().unwrap(), 3e-6);
        };
        let mut leaves = Vec::new();
        let mut leaf = |name: &str, shape: &[usize]| {
            let tensor = read(name, shape).tracked();
            leaves.push((format!("gradient.{name}"), shape.to_vec(), tensor.clone()));
            tensor
        };

        let mut tape = Tape::recording();
        let weights = Vec::from_iter(suffixes.iter().map(|suffix| {
            let mut part = |name, shape| leaf(&format!("{name}_{suffix}"), shape);
            let bias = add(&mut tape, &part("bias_ih", &[20]), &part("bias_hh", &[20])).unwrap();
            [part("weight_ih", &[20, 4]), part("weight_hh", &[20, 5]), bias]
        }));
        let directions = Vec::from_iter(weights.iter().map(|[input, recurrent, bias]| LstmWeights {
            input,
            recurrent,
            bias: Some(bias),
        }));
        let first = ["first_hidden", "first_cell"].map(|name| (case == "both_ways").then(|| leaf(name, &[4, 10])));
        let [first_hidden, first_cell] = first.each_ref().map(Option::as_ref);
        let settings = Lstm { first_hidden, first_cell, ..Lstm::new(&sequences, &directions) };
        let output = lstm(&mut tape, &leaf("input", &[13, 4]), settings).unwrap();

        let outputs =
            [("hidden", &output.hidden), ("last_hidden", &output.last_hidden), ("last_cell", &output.last_cell)];
        let seeds = outputs.map(|(name, output)| {
            let shape = [output.rows(), output.columns()];
            assert_same(name, &shape, output);
            (output, read(&format!("gradient.{name}"), &shape))
        });
        tape.backward_from(seeds).unwrap();
        for (name, shape, tensor) in &leaves {
            assert_same(name, shape, &tensor.gradient().unwrap().take().unwrap());
        }
    }
}

#[test]
fn results_and_gradients_match_pytorch() {
    assert_matches_pytorch(&cpu(Precision::F32, 2));
}

/// Each text's hidden states and input gradient have the same bytes alone as in a batch.
pub fn assert_independent_of_the_batch(device: &Device) {
    const WIDTH: usize = 7;
    const UNITS: usize = 21;
    let mut random = Key::new(1).stream();
    let lengths = Vec::from_iter((0..19).map(|_| random.below(6)));
    let mut normal = |rows, columns| Input::normal("", rows, columns, &mut random).unwrap();
    let [input, recurrent] = [WIDTH, UNITS].map(|depth| normal(4 * UNITS, depth).to_tensor(device).unwrap());
    let words = normal(lengths.iter().sum(), WIDTH).values.values;
    let run = |lengths: &[usize], words: &[f32]| {
        let (mut tape, sequences) = (Tape::recording(), Sequences::from_lengths(lengths.iter().copied()).unwrap());
        let words = Tensor::from_slice(device, sequences.tokens(), WIDTH, words).unwrap().tracked();
        let directions = [LstmWeights { input: &input, recurrent: &recurrent, bias: None }; 2];
        let hidden = lstm(&mut tape, &words, Lstm::new(&sequences, &directions)).unwrap().hidden;
        tape.backward(&hidden).unwrap();
        (bits(&hidden), bits(&words.gradient().unwrap().take().unwrap()))
    };
    let (hidden, gradient) = run(&lengths, &words);
    for rows in Sequences::from_lengths(lengths).unwrap().ranges() {
        let part = |width| rows.start * width..rows.end * width;
        let alone = run(&[rows.len()], &words[part(WIDTH)]);
        assert_eq!(alone, (hidden[part(2 * UNITS)].to_vec(), gradient[part(WIDTH)].to_vec()), "on {device}");
    }
}

#[test]
fn a_text_does_not_depend_on_its_batch() {
    Precision::ALL.into_iter().for_each(|precision| assert_independent_of_the_batch(&cpu(precision, 2)));
}

/// Without a token, states and their gradients pass straight through, and weights get zeros.
pub fn assert_takes_batches_without_tokens(device: &Device) {
    for count in [0, 3] {
        let sequences = Sequences::from_lengths(vec![0; count]).unwrap();
        let filled =
            |rows, columns, value| Tensor::filled_by(device, rows, columns, |all| all.fill(value)).unwrap().tracked();
        let (weight, first, mut tape) = (filled(8, 2, 0.5), filled(count, 2, 0.25), Tape::recording());
        let directions = [LstmWeights { input: &weight, recurrent: &weight, bias: None }];
        let settings = Lstm { first_hidden: Some(&first), ..Lstm::new(&sequences, &directions) };
        let output = lstm(&mut tape, &filled(0, 2, 0.0), settings).unwrap();
        assert_eq!(output.hidden.shape(), (0, 2));
        assert_eq!(*output.last_hidden.values().unwrap(), vec![0.25; 2 * count]);
        assert_eq!(*output.last_cell.values().unwrap(), vec![0.0; 2 * count]);
        tape.backward(&output.last_hidden).unwrap();
        assert_eq!(*first.gradient().unwrap().take().unwrap().values().unwrap(), vec![1.0; 2 * count]);
        assert_eq!(*weight.gradient().unwrap().take().unwrap().values().unwrap(), [0.0; 16]);
    }
}

#[test]
fn a_batch_may_have_no_tokens() {
    Precision::ALL.into_iter().for_each(|precision| assert_takes_batches_without_tokens(&cpu(precision, 2)));
}

/// With a weight too large for a core's cache and few sequences, threads share each step's product.
#[test]
fn sharing_a_product_between_threads_changes_no_byte() {
    let trial = trial("batch=3,length=3,input=2,hidden=451,ragged=empty,first=all");
    for precision in Precision::ALL {
        let [alone, shared] = [1, 8].map(|threads| {
            let (mut tape, inputs) = (Tape::recording(), trial.tensors(&cpu(precision, threads)).unwrap());
            let outputs = trial.run(&mut tape, &inputs).unwrap();
            tape.backward(&outputs[0]).unwrap();
            let gradients = inputs.iter().map(|input| input.gradient().unwrap().take().unwrap());
            Vec::from_iter(outputs.into_iter().chain(gradients).map(|tensor| bits(&tensor)))
        });
        assert!(alone == shared, "results differ in {precision}");
    }
}

#[test]
fn long_sequences_stay_within_the_error_rule() {
    let trial = trial("batch=2,length=2000,input=3,hidden=8,ragged=false,first=all");
    for precision in Precision::ALL {
        assert_eq!(trial.check(&cpu(precision, 2)).unwrap().map(|mismatch| mismatch.to_string()), None);
    }
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let (device, sequences) = (cpu(Precision::F32, 1), Sequences::from_lengths([2, 1]).unwrap());
    let zeros = |rows, columns| Tensor::zeros(&device, rows, columns).unwrap();
    let (words, input, recurrent, odd) = (zeros(3, 5), zeros(8, 5), zeros(8, 2), zeros(7, 2));
    let good = LstmWeights { input: &input, recurrent: &recurrent, bias: None };
    let refusal = |words, directions: &[LstmWeights], first_cell| {
        let settings = Lstm { first_cell, ..Lstm::new(&sequences, directions) };
        lstm(&mut Tape::inference(), words, settings).unwrap_err().to_string()
    };
    for (message, expected) in [
        (refusal(&words, &[], None), "one or two directions, not 0"),
        (refusal(&words, &[good; 3], None), "one or two directions, not 3"),
        (refusal(&odd, &[good], None), "7 rows for 3 tokens"),
        (
            refusal(&words, &[good, LstmWeights { recurrent: &odd, ..good }], None),
            "recurrent weight of an LSTM must be 8 × 2",
        ),
        (refusal(&words, &[LstmWeights { input: &odd, ..good }], None), "input weight of an LSTM must be 8 × 5"),
        (refusal(&words, &[LstmWeights { bias: Some(&odd), ..good }], None), "bias of an LSTM must be 1 × 8"),
        (refusal(&words, &[good; 2], Some(&odd)), "first state of an LSTM must be 2 × 4"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
}
