//! The two losses on unlabelled texts.

use std::ops::Range;

use super::PseudoLabels;
use super::alignment::shifts;
use super::objective::tape_of_pass;
use crate::data::split_by_tokens;
use crate::error::ensure;
use crate::models::{Batch, Classifier, likeliest, softmax};
use crate::ops::{self, SoftmaxKl, Target};
use crate::random::Key;
use crate::text::Window;
use crate::{Result, Tape, Tensor};

/// An unlabelled text and its two augmentations.
#[derive(Clone, Debug)]
pub struct Versions {
    /// The text as given, x.
    pub original: Window,
    /// The weak version, W(x).
    pub weak: Window,
    /// The strong version, A(x).
    pub strong: Window,
}

/// The constants of the losses on unlabelled texts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnlabelledLoss {
    /// τ: the weak version's likeliest class becomes a pseudo-label if it has at least this probability.
    pub threshold: f32,
    /// λ1: the weight of the pseudo-label loss.
    pub pseudo_label_weight: f32,
    /// λ2: the weight of the consistency loss.
    pub consistency_weight: f32,
    /// T: the consistency loss aims at the original's probabilities to the power 1/T, normalised.
    pub temperature: f32,
}

impl Default for UnlabelledLoss {
    fn default() -> Self {
        Self { threshold: 0.95, pseudo_label_weight: 1.0, consistency_weight: 1.0, temperature: 0.5 }
    }
}

impl UnlabelledLoss {
    pub(super) fn check(&self) -> Result<()> {
        let Self { threshold, temperature, .. } = self;
        ensure!((0.0..=1.0).contains(threshold), "the threshold must be from 0 to 1, not {threshold}");
        ensure!((1e-6..=1e6).contains(temperature), "the temperature must be from 1e-6 to 1e6, not {temperature}");
        for weight in [self.pseudo_label_weight, self.consistency_weight] {
            ensure!(
                weight.is_finite() && weight >= 0.0,
                "a loss's weight must be 0 or a positive number, not {weight}"
            );
        }
        Ok(())
    }

    pub(super) fn is_off(&self) -> bool {
        self.pseudo_label_weight == 0.0 && self.consistency_weight == 0.0
    }
}

/// What [`accumulate_unlabelled`] found. A loss whose weight is 0 is not computed, and has no tensors.
#[derive(Debug, Default)]
pub struct UnlabelledOutcome {
    /// Tensors whose elements sum to λ1 times the pseudo-label loss.
    pub pseudo_label_loss: Vec<Tensor>,
    /// Tensors whose elements sum to λ2 times the consistency loss.
    pub consistency_loss: Vec<Tensor>,
    /// The texts that passed τ.
    pub pseudo_labels: PseudoLabels,
}

/// Adds the gradient of both losses, each a mean over all `texts`, to the parameters. Only the strong versions are
/// recorded, once for both. `token_budget` and `dropout` are as in [`accumulate_cross_entropy`](super::accumulate_cross_entropy).
///
/// With `class_shares`, the logits of each target are first shifted towards those shares of the classes.
pub fn accumulate_unlabelled(
    classifier: &Classifier,
    texts: &[Versions],
    loss: UnlabelledLoss,
    class_shares: Option<&[f32]>,
    token_budget: usize,
    dropout: Option<Key>,
) -> Result<UnlabelledOutcome> {
    loss.check()?;
    let mean = |weight: f32| SoftmaxKl { scale: weight / texts.len() as f32, ..Default::default() };
    let hard = SoftmaxKl { target_temperature: 0.0, threshold: loss.threshold, ..mean(loss.pseudo_label_weight) };
    let sharpened = SoftmaxKl { target_temperature: loss.temperature, ..mean(loss.consistency_weight) };
    let longest = |text: &Versions| text.original.ids.len().max(text.weak.ids.len()).max(text.strong.ids.len());

    let parts = split_by_tokens(texts.iter().map(longest), token_budget);
    let logits = |tape: &mut Tape, part: &Range<usize>, version: fn(&Versions) -> &Window| {
        classifier.logits(tape, &Batch::new(texts[part.clone()].iter().map(version))?)
    };
    let predict = |weight: f32, version| -> Result<Vec<Tensor>> {
        let needed = parts.iter().filter(|_| weight > 0.0);
        let targets = needed.map(|part| logits(&mut Tape::inference(), part, version)).collect::<Result<Vec<_>>>()?;
        class_shares.map_or(Ok(targets.clone()), |shares| align(&targets, shares, loss.temperature))
    };
    let weak = predict(loss.pseudo_label_weight, |text| &text.weak)?;
    let original = predict(loss.consistency_weight, |text| &text.original)?;

    let mut outcome = UnlabelledOutcome::default();
    for (index, part) in parts.iter().enumerate() {
        let mut tape = tape_of_pass(dropout, index as u64);
        let strong = logits(&mut tape, part, |text| &text.strong)?;
        let mut total = Tensor::zeros(strong.device(), strong.rows(), 1)?;
        let terms =
            [(&weak, hard, &mut outcome.pseudo_label_loss), (&original, sharpened, &mut outcome.consistency_loss)];
        for (target, settings, found) in terms {
            let Some(target) = target.get(index) else { continue };
            let term = ops::softmax_kl(&mut tape, &strong, Target::Logits(target), settings)?;
            total = ops::add(&mut tape, &total, &term)?;
            found.push(term);
        }
        if !loss.is_off() {
            tape.backward(&total)?;
        }
    }
    for logits in weak {
        outcome.pseudo_labels.texts += logits.rows();
        // Scores that are not finite pass nothing; the loop reports the divergence.
        for scores in logits.values()?.chunks(logits.columns()).flat_map(softmax) {
            let class = likeliest(&scores);
            if scores[class] >= loss.threshold {
                *outcome.pseudo_labels.passed.entry(class).or_default() += 1;
            }
        }
    }
    Ok(outcome)
}

/// The parts of a step's logits, with the same shift of each class in all of them.
fn align(parts: &[Tensor], shares: &[f32], temperature: f32) -> Result<Vec<Tensor>> {
    let mut logits = Vec::new();
    for part in parts {
        ensure!(part.columns() == shares.len(), "{} shares were given for {} classes", shares.len(), part.columns());
        logits.extend_from_slice(&part.values()?);
    }
    let shifts = shifts(&logits, shares, temperature);
    let mut shifted = logits.iter().zip(shifts.iter().cycle()).map(|(logit, shift)| logit + shift);
    let rebuild = |part: &Tensor| {
        let values = Vec::from_iter(shifted.by_ref().take(part.count()));
        Tensor::from_slice(part.device(), part.rows(), part.columns(), &values)
    };
    parts.iter().map(rebuild).collect()
}
