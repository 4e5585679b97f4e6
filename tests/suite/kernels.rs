//! What random cases seldom reach: empty and impossible inputs, refused ones, and the tape's promises.

use xinhuo::ops::{self, AdamW, Attention, SoftmaxKl, Target, Update};
use xinhuo::{Device, Precision, Result, Sequences, Tape, Tensor};

const NEVER: f32 = f32::NEG_INFINITY;

fn matrix(device: &Device, columns: usize, values: &[f32]) -> Tensor {
    Tensor::from_slice(device, values.len() / columns, columns, values).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.values().unwrap().to_vec()
}

fn gradient(tensor: &Tensor) -> Vec<f32> {
    values(&tensor.gradient().unwrap().take().unwrap())
}

fn refusal<T>(result: Result<T>) -> String {
    result.err().expect("it must be refused").to_string()
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() {
    for precision in Precision::ALL {
        let device = Device::cpu(precision).unwrap();
        let qkv = matrix(&device, 3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]).tracked();
        let visible_keys = Some([false, false, true].into());
        let settings = Attention { visible_keys, ..Attention::new(&Sequences::from_lengths([2, 0, 1]).unwrap(), 1) };
        let mut tape = Tape::recording();
        let output = ops::attention(&mut tape, &qkv, settings).unwrap();
        assert_eq!(values(&output), [0.0, 0.0, 9.0]);
        tape.backward(&output).unwrap();
        assert_eq!(gradient(&qkv), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}

#[test]
fn attention_does_not_overflow_at_huge_scores() {
    let device = Device::cpu(Precision::F32).unwrap();
    // With three dimensions the scale is no power of two, so it rounds.
    let row = |value: f32| [3e5, 0.0, 0.0, 7e5, 0.0, 0.0, value, value, value];
    let qkv = matrix(&device, 9, [row(1.0), row(3.0)].as_flattened()).tracked();
    let mut tape = Tape::recording();
    let output = ops::attention(&mut tape, &qkv, Attention::new(&Sequences::from_lengths([2]).unwrap(), 1)).unwrap();
    assert_eq!(values(&output), [2.0; 6]);
    tape.backward(&output).unwrap();
    assert!(gradient(&qkv).iter().all(|slope| slope.is_finite()));
}

#[test]
fn impossible_classes_give_finite_losses_and_gradients() {
    let device = Device::cpu(Precision::F32).unwrap();
    // Few and many classes take different layouts.
    for classes in [2, 40] {
        let mut logits = vec![NEVER; 3 * classes];
        (logits[0], logits[classes]) = (5.0, 5.0);
        let (logits, mut tape) = (matrix(&device, classes, &logits).tracked(), Tape::recording());
        let losses = ops::softmax_kl(&mut tape, &logits, Target::Labels(&[0, 1, 0]), Default::default()).unwrap();
        approx::assert_relative_eq!(values(&losses)[..], [0.0, 1e4, (classes as f32).ln()][..], max_relative = 1e-6);
        tape.backward(&losses).unwrap();
        let slopes = gradient(&logits);
        assert_eq!([slopes[0], slopes[1], slopes[classes], slopes[classes + 1]], [0.0, 0.0, 1.0, -1.0]);
        approx::assert_relative_eq!(slopes[2 * classes + 1], 1.0 / classes as f32);
    }
}

#[test]
fn nan_in_logits_or_targets_reaches_the_loss() {
    let device = Device::cpu(Precision::F32).unwrap();
    for (classes, target_temperature) in [(3, 1.0), (3, 0.0), (40, 1.0), (40, 0.0)] {
        let sound = matrix(&device, classes, &vec![0.5; classes]);
        let broken = Tensor::filled_by(&device, 1, classes, |row| {
            row.fill(0.5);
            row[1] = f32::NAN;
        });
        let (broken, settings) = (broken.unwrap(), SoftmaxKl { target_temperature, ..Default::default() });
        for (logits, target) in [
            (&broken, Target::Logits(&sound)),
            (&sound, Target::Logits(&broken)),
            (&sound, Target::Probabilities(&broken)),
        ] {
            assert!(values(&ops::softmax_kl(&mut Tape::inference(), logits, target, settings).unwrap())[0].is_nan());
        }
    }
}

#[test]
fn a_batch_of_no_rows_gives_no_rows_and_zero_gradients() {
    for precision in Precision::ALL {
        let device = Device::cpu(precision).unwrap();
        let [table, weight] = [(); 2].map(|()| matrix(&device, 2, &[1.0; 12]).tracked());
        let gain = matrix(&device, 2, &[1.0; 2]).tracked();
        let (mut tape, sequences) = (Tape::recording(), Sequences::from_lengths([]).unwrap());
        let input = ops::embedding(&mut tape, &[(&table, &[])]).unwrap();
        let qkv = ops::linear(&mut tape, &input, &weight, None, Default::default()).unwrap();
        let context = ops::attention(&mut tape, &qkv, Attention::new(&sequences, 1)).unwrap();
        let dropout = tape.dropout_mask(0.0).unwrap();
        let settings = ops::LayerNorm { weight: &gain, bias: &gain, epsilon: 1e-5, dropout, residual: None };
        let normalised = ops::layer_norm(&mut tape, &context, settings).unwrap();
        let means = ops::mean_pool(&mut tape, &normalised, &sequences).unwrap();
        let losses = ops::softmax_kl(&mut tape, &means, Target::Labels(&[]), Default::default()).unwrap();
        assert_eq!(losses.shape(), (0, 1));
        tape.backward(&losses).unwrap();
        assert_eq!([gradient(&table), gradient(&weight), gradient(&gain)].concat(), [0.0; 26]);
    }
}

#[test]
fn bad_inputs_are_refused_before_a_kernel_runs() {
    let (device, tape) = (Device::cpu(Precision::F32).unwrap(), &mut Tape::recording());
    let two = matrix(&device, 2, &[1.0; 4]);
    assert_eq!(refusal(ops::embedding(tape, &[(&two, &[0, 2])])), "the id 2 is outside a table of 2 rows");
    let loss = ops::softmax_kl(tape, &two, Target::Labels(&[0, 7]), Default::default());
    assert_eq!(refusal(loss), "the label 7 is not one of 2 classes");
    let loss = ops::softmax_kl(tape, &two, Target::Logits(&two.clone().tracked()), Default::default());
    assert!(refusal(loss).contains("detached"));
    let product = ops::linear(tape, &two, &matrix(&device, 3, &[1.0; 3]), None, Default::default());
    assert!(refusal(product).contains("must be 1 × 2, not 1 × 3"));
    let foreign = matrix(&Device::cpu(Precision::F32).unwrap(), 2, &[1.0; 4]);
    assert!(refusal(ops::linear(tape, &two, &foreign, None, Default::default())).contains("another `Device`"));
    assert!(refusal(Tensor::zeros(&device, 1 << 30, 1 << 30)).contains("out of memory"));
    assert!(refusal(Tape::recording().backward(&two)).contains("no gradient"));
}

#[test]
fn an_update_changes_no_clone_and_no_stale_packed_weight_survives_it() {
    let device = Device::cpu(Precision::F32).unwrap();
    let one = matrix(&device, 1, &[1.0]);
    let product = |weight: &Tensor| {
        values(&ops::linear(&mut Tape::inference(), &one, weight, None, Default::default()).unwrap())[0]
    };
    let [mut value, mut mean, mut square] = [2.0, 0.0, 0.0].map(|start| matrix(&device, 1, &[start]));
    let mut update = |value: &mut Tensor, gradient: f32, step| {
        let gradient = &matrix(&device, 1, &[gradient]);
        let update = Update {
            value,
            gradient,
            mean: &mut mean,
            square: &mut square,
            learning_rate: 0.5,
            weight_decay: 0.0,
            step,
        };
        ops::adamw(&device, &mut [update], AdamW::default()).unwrap()
    };
    assert_eq!(product(&value), 2.0);
    update(&mut value, 0.25, 1);
    approx::assert_relative_eq!(product(&value), 1.5, epsilon = 1e-6);

    let before = value.clone();
    assert!(update(&mut value, f32::NAN, 2).is_nan());
    assert_eq!(values(&value), values(&before));
    update(&mut value, 0.25, 2);
    approx::assert_relative_eq!([product(&before), product(&value)][..], [1.5, 1.0][..], epsilon = 1e-5);
}
