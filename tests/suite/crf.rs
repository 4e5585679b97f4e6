//! The CRF against a count over all paths and against pytorch-crf, at its limits and with bad input.

use xinhuo::ops::crf::{MOST_TAGS, reference};
use xinhuo::ops::reference::Matrix;
use xinhuo::ops::{self, AllowedTransitions, Crf, GoldPaths};
use xinhuo::random::Key;
use xinhuo::{Device, Precision, Result, Sequences, Tape, Tensor};

use crate::support::*;

struct Batch {
    tags: usize,
    sequences: Sequences,
    emissions: Vec<f32>,
    transitions: Vec<f32>,
    allowed: Option<AllowedTransitions>,
    included: Vec<bool>,
    gold: Vec<u32>,
}

struct Results {
    losses: Vec<f32>,
    gradients: [Vec<f32>; 2],
    marginals: Vec<f32>,
    best: Vec<Option<u32>>,
}

/// Outside, begin and inside are 0, 1 and 2.
fn bio() -> Option<AllowedTransitions> {
    AllowedTransitions::from_fn(3, |from, to| to != Some(2) || from.is_some_and(|tag| tag > 0)).ok()
}

fn cpu() -> Device {
    Device::cpu(Precision::F32).unwrap()
}

impl Batch {
    /// Scores are multiples of `spread / 64`, so their sums are exact. Every gold tag is 0.
    fn random(lengths: &[usize], tags: usize, spread: f32, seed: u64) -> Self {
        let (sequences, mut random) = (Sequences::from_lengths(lengths.to_vec()).unwrap(), Key::new(seed).stream());
        let mut scores = |count| (0..count).map(|_| (random.normal() * 64.0).round() / 64.0 * spread).collect();
        let tokens = sequences.tokens();
        let (emissions, transitions) = (scores(tokens * tags), scores((tags + 1).pow(2)));
        Self {
            tags,
            sequences,
            emissions,
            transitions,
            allowed: None,
            included: vec![true; tokens],
            gold: vec![0; tokens],
        }
    }

    fn with<T>(&self, device: &Device, job: impl FnOnce(&Tensor, Crf) -> Result<T>) -> Result<T> {
        let emissions = Tensor::from_slice(device, self.sequences.tokens(), self.tags, &self.emissions)?.tracked();
        let transitions = Tensor::from_slice(device, self.tags + 1, self.tags + 1, &self.transitions)?.tracked();
        let (allowed, included) = (self.allowed.as_ref(), Some(self.included.as_slice()));
        job(&emissions, Crf { sequences: &self.sequences, transitions: &transitions, allowed, included })
    }

    fn losses(&self, device: &Device) -> Result<(Vec<f32>, [Vec<f32>; 2])> {
        self.with(device, |emissions, crf| {
            let mut tape = Tape::recording();
            let losses = ops::crf_loss(&mut tape, emissions, crf, GoldPaths::new(&self.gold))?;
            tape.backward(&losses)?;
            let gradient = |input: &Tensor| input.gradient().unwrap().take().unwrap().values().unwrap().to_vec();
            Ok((losses.values()?.to_vec(), [emissions, crf.transitions].map(gradient)))
        })
    }

    fn results(&self, device: &Device) -> Results {
        let (losses, gradients) = self.losses(device).unwrap();
        let marginals = self.with(device, ops::crf_marginals).unwrap().values().unwrap().to_vec();
        Results { losses, gradients, marginals, best: self.with(device, ops::viterbi).unwrap() }
    }

    fn score(&self, rows: &[usize], path: &[u32]) -> f64 {
        let stops = Vec::from_iter([None].into_iter().chain(path.iter().copied().map(Some)).chain([None]));
        let index = |tag: Option<u32>| tag.map_or(self.tags, |tag| tag as usize);
        let moves = stops.windows(2).map(|pair| match &self.allowed {
            Some(allowed) if !allowed.allows(pair[0], pair[1]) => f32::NEG_INFINITY,
            _ => self.transitions[index(pair[0]) * (self.tags + 1) + index(pair[1])],
        });
        let emitted = rows.iter().zip(path).map(|(row, &tag)| self.emissions[row * self.tags + tag as usize]);
        moves.chain(emitted).map(f64::from).sum()
    }

    /// Compares the device's losses, marginals and best paths with those from a list of every path.
    fn assert_counted(&self, device: &Device) {
        let (got, mut marginals) = (self.results(device), vec![0.0; self.emissions.len()]);
        for (rows, &loss) in self.sequences.ranges().zip(&got.losses) {
            assert!(rows.clone().all(|row| got.best[row].is_some() == self.included[row]));
            let rows = Vec::from_iter(rows.filter(|&row| self.included[row]));
            if rows.is_empty() {
                assert_eq!(loss, 0.0);
                continue;
            }
            let (tags, length) = (self.tags as u32, rows.len() as u32);
            let path = |number: u32| Vec::from_iter((0..length).map(|step| number / tags.pow(step) % tags));
            let paths = Vec::from_iter((0..tags.pow(length)).map(path).map(|path| (self.score(&rows, &path), path)));
            let (most, best) = paths.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            assert_eq!(&Vec::from_iter(rows.iter().flat_map(|&row| got.best[row])), best);
            let sum: f64 = paths.iter().map(|(score, _)| (score - most).exp()).sum();
            let expected = most + sum.ln() - self.score(&rows, &Vec::from_iter(rows.iter().map(|&row| self.gold[row])));
            assert_close("loss", &[loss], &[expected as f32], 1e-6 * (expected as f32 + 10.0));
            for (score, path) in &paths {
                for (row, &tag) in rows.iter().zip(path) {
                    marginals[row * self.tags + tag as usize] += (score - most).exp() / sum;
                }
            }
        }
        assert_close("marginals", &got.marginals, &Vec::from_iter(marginals.iter().map(|&share| share as f32)), 2e-5);
    }

    /// Compares the device's results with the reference's in f64, for batches too large to count.
    fn assert_like_reference(&self, device: &Device) {
        let wide = |values: &[f32], columns| {
            Matrix::from_fn(values.len() / columns, columns, |i, j| values[i * columns + j] as f64)
        };
        let narrow = |matrix: &Matrix<f64>| Vec::from_iter(matrix.values.iter().map(|&value| value as f32));
        let model = reference::Model {
            emissions: &wide(&self.emissions, self.tags),
            transitions: &wide(&self.transitions, self.tags + 1),
            sequences: &self.sequences,
            allowed: self.allowed.as_ref(),
            included: Some(&self.included),
        };
        let (got, gold) = (self.results(device), GoldPaths::new(&self.gold));
        let [slopes, counts] = reference::backward(model, gold, &wide(&vec![1.0; got.losses.len()], 1));
        for (what, got, expected, tolerance) in [
            ("losses", &got.losses, reference::forward(model, gold), 1e-6),
            ("marginals", &got.marginals, reference::marginals(model), 1e-4),
            ("the emissions' gradient", &got.gradients[0], slopes, 1e-4),
            ("the transitions' gradient", &got.gradients[1], counts, 1e-4),
        ] {
            let largest = expected.values.iter().fold(1.0, |most: f64, value| most.max(value.abs()));
            assert_close(what, got, &narrow(&expected), tolerance * largest as f32);
        }
        assert_eq!(got.best, reference::viterbi(model));
    }
}

fn counts_over_all_paths(device: &Device) {
    for (seed, spread) in (0..12).zip([1.0, 32.0, 4096.0].into_iter().cycle()) {
        let mut batch = Batch::random(&[7, 0, 1, 2, 6, 3], 3, spread, seed);
        batch.assert_counted(device);
        batch.allowed = bio();
        batch.assert_counted(device);
        // A first token, holes, a last token and a whole sequence are left out, and their tags are nonsense.
        for row in [0, 3, 4, 7, 9, 12] {
            (batch.included[row], batch.gold[row], batch.emissions[3 * row]) = (false, u32::MAX, f32::NAN);
        }
        (batch.gold[2], batch.gold[5]) = (1, 2);
        batch.assert_counted(device);
    }
}

fn pytorch_crf(device: &Device) {
    let fixture = read_json(fixture("crf.json"));
    let [lengths, gold, best] = ["lengths", "tags", "best_paths"].map(|key| numbers(&fixture[key]).into_iter());
    let got = Batch {
        emissions: numbers(&fixture["emissions"]),
        transitions: numbers(&fixture["transitions"]),
        gold: gold.map(|tag| tag as u32).collect(),
        ..Batch::random(&Vec::from_iter(lengths.map(|length| length as usize)), 5, 0.0, 0)
    }
    .results(device);
    let [slopes, counts] = got.gradients;
    for (key, got) in [("losses", got.losses), ("emission_gradient", slopes), ("transition_gradient", counts)] {
        assert_close(key, &got, &numbers(&fixture[key]), 1e-5);
    }
    assert_eq!(got.best, Vec::from_iter(best.map(|tag| Some(tag as u32))));
}

fn long_chains(device: &Device) {
    for spread in [1.0, 4096.0] {
        Batch { allowed: bio(), ..Batch::random(&[10_000], 3, spread, 1) }.assert_like_reference(device);
    }
}

/// No tag may change, so there are two paths. The second falls 6,000 behind and then wins by 1.
fn a_path_that_underflows_and_recovers(device: &Device) {
    let mut batch = Batch::random(&[4], 2, 0.0, 0);
    batch.allowed = AllowedTransitions::from_fn(2, |from, to| from.zip(to).is_none_or(|(from, to)| from == to)).ok();
    batch.emissions = vec![3000.0, 0.0, 3000.0, 0.0, 0.0, 3000.0, 0.0, 3001.0];
    let (got, second) = (batch.results(device), 1.0 / (1.0 + (-1_f32).exp()));
    assert_close("loss", &got.losses, &[-(1.0 - second).ln()], 1e-6);
    assert_close("marginals", &got.marginals, &[1.0 - second, second].repeat(4), 1e-6);
    let counts = [-3.0, 0.0, -1.0, 0.0, 3.0, 1.0, -1.0, 1.0, 0.0].map(|count| count * second);
    assert_close("the transitions' gradient", &got.gradients[1], &counts, 1e-5);
    assert_eq!(got.best, [Some(1); 4]);
}

fn scores_that_are_not_finite(device: &Device) {
    let mut batch = Batch::random(&[2, 2], 3, 0.0, 0);
    batch.emissions[..4].fill(f32::NEG_INFINITY);
    let got = batch.results(device);
    assert_close("a row of -∞", &got.marginals[..6], &[1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0, 0.0, 0.5, 0.5], 1e-6);
    assert_close("losses", &got.losses, &[1e6 + 6_f32.ln(), 9_f32.ln()], 0.1);
    for bad in [f32::NAN, f32::INFINITY] {
        batch.emissions[7] = bad;
        let losses = batch.losses(device).unwrap().0;
        assert!(losses[0].is_finite() && losses[1].is_nan(), "{losses:?}");
        assert!(batch.with(device, ops::crf_marginals).unwrap().values().unwrap()[6].is_nan());
        assert_refused(batch.with(device, ops::viterbi), "token 2 has no best path");
    }
}

fn batches_without_steps(device: &Device) {
    for lengths in [&[][..], &[0, 0], &[2]] {
        let mut batch = Batch::random(lengths, 3, 1.0, 0);
        batch.included.fill(false);
        let got = batch.results(device);
        assert_eq!((got.losses, &got.gradients[1]), (vec![0.0; lengths.len()], &vec![0.0; 16]));
        assert!(got.gradients[0].iter().chain(&got.marginals).all(|&value| value == 0.0));
    }
}

/// With one tag the gold path is certain, so expected and gold counts must cancel whatever the weight.
fn a_certain_path_has_no_gradient(device: &Device) {
    let batch = Batch::random(&[300, 7], 1, 1.0, 0);
    let gradient = batch.with(device, |emissions, crf| {
        let mut tape = Tape::recording();
        let losses = ops::crf_loss(&mut tape, emissions, crf, GoldPaths { scale: 0.3, ..GoldPaths::new(&batch.gold) })?;
        tape.backward(&losses)?;
        Ok(crf.transitions.gradient().unwrap().take().unwrap().values()?.to_vec())
    });
    assert_eq!(gradient.unwrap(), [0.0; 4]);
}

/// More than a GPU launches blocks for, or the CPU makes tasks for.
fn many_sequences(device: &Device) {
    let lengths = Vec::from_iter((0..2200).map(|index| index % 7));
    Batch { allowed: bio(), ..Batch::random(&lengths, 3, 1.0, 0) }.assert_like_reference(device);
}

fn the_most_tags(device: &Device) {
    Batch::random(&[3], MOST_TAGS, 1.0, 0).assert_like_reference(device);
}

/// Makes each check a test on the CPU, and on the emulated GPU.
macro_rules! device_checks {
    ($($check:ident)*) => {
        mod on_the_cpu {
            $(#[test] fn $check() { super::$check(&super::cpu()) })*
        }
        mod on_the_emulator {
            use crate::emulator::{gpu, on_emulator};
            $(#[test] fn $check() { on_emulator(|| super::$check(&gpu(xinhuo::Precision::F32))) })*
        }
    };
}
device_checks!(
    counts_over_all_paths pytorch_crf long_chains a_path_that_underflows_and_recovers
    scores_that_are_not_finite batches_without_steps a_certain_path_has_no_gradient many_sequences the_most_tags
);

#[track_caller]
fn assert_refused<T>(result: Result<T>, part: &str) {
    let message = result.err().expect("it must be refused").to_string();
    assert!(message.contains(part), "'{part}' is not in: {message}");
}

#[test]
fn gold_paths_are_checked() {
    let (device, mut batch) = (cpu(), Batch::random(&[1, 3], 3, 1.0, 0));
    let follows = |from, to| bio().unwrap().allows(from, to) && (from, to) != (Some(1), None);
    batch.allowed = AllowedTransitions::from_fn(3, follows).ok();
    for (gold, message) in [
        (&[0, 0, 3, 0][..], "sequence 1, token 1: the tag 3 is not one of 3 tags"),
        (&[0, 2, 0, 0], "sequence 1, token 0: no path may start with tag 2"),
        (&[0, 0, 0, 2], "sequence 1, token 2: tag 2 may not follow 0"),
        (&[1, 0, 0, 0], "sequence 0, token 0: no path may end with tag 1"),
        (&[0, 0], "2 tags were given for 4 tokens"),
    ] {
        batch.gold = gold.to_vec();
        assert_refused(batch.losses(&device), message);
    }
}

#[test]
fn a_sequence_without_a_path_is_refused() {
    // The two tags must alternate, from 0 to 1, so only even lengths have a path.
    let alternate = |from, to| matches!((from, to), (None | Some(1), Some(0)) | (Some(0), Some(1)) | (Some(1), None));
    let batch = |lengths| Batch {
        allowed: AllowedTransitions::from_fn(2, alternate).ok(),
        ..Batch::random(lengths, 2, 1.0, 0)
    };
    assert_eq!(batch(&[0, 40]).with(&cpu(), ops::viterbi).unwrap(), [Some(0), Some(1)].repeat(20));
    assert_refused(batch(&[2, 41]).with(&cpu(), ops::viterbi), "sequence 1 cannot be tagged");
    assert_refused(batch(&[1]).with(&cpu(), ops::crf_marginals), "no path of length 1");
}

#[test]
fn shapes_are_checked() {
    assert_refused(Batch::random(&[1], MOST_TAGS + 1, 0.0, 0).losses(&cpu()), "1 to 1024 tags, not 1025");
    assert_refused(Batch { allowed: bio(), ..Batch::random(&[1], 4, 0.0, 0) }.losses(&cpu()), "are of 3 tags");
    assert_refused(
        Batch { included: vec![], ..Batch::random(&[1], 4, 0.0, 0) }.losses(&cpu()),
        "0 entries for 1 tokens",
    );
}
