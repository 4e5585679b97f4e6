//! Softmax and Kullback-Leibler divergence, with the gradient made in the same pass.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{DataType, Error, Result, Tape, Tensor};

/// A class's score counts as at most this far below its row's best, after temperature. So a logit
/// of -∞ has probability 0 and still gives a finite loss, and a row of them is uniform.
pub const LOWEST_SCORE: f32 = -1e4;

/// The distribution that each row should have. It is a constant: no gradient flows into it.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// One class for each row, which makes the loss cross-entropy.
    Labels(&'a [u32]),
    /// Probabilities; a row that does not sum to 1 is scaled so that it does.
    Probabilities(&'a Tensor),
    /// A second set of logits.
    Logits(&'a Tensor),
}

/// The settings of [`softmax_kl`]. By default each weight and temperature is 1, and no row is left out.
#[derive(Clone, Copy, Debug)]
pub struct SoftmaxKl<'a> {
    /// Multiplies every row's loss; `1 / rows` makes their sum the mean.
    pub scale: f32,
    /// A further factor for each row.
    pub weights: Option<&'a [f32]>,
    /// Divides the logits.
    pub temperature: f32,
    /// Turns the target `q` into `q^(1/T)`, normalised. At 0 that is its likeliest class, the first of equals.
    pub target_temperature: f32,
    /// A row counts only if its target's largest probability, before any temperature, is at least this.
    pub threshold: f32,
}

impl Default for SoftmaxKl<'_> {
    fn default() -> Self {
        Self { scale: 1.0, weights: None, temperature: 1.0, target_temperature: 1.0, threshold: 0.0 }
    }
}

/// One column with each row's `weight · KL(target ‖ softmax(logits))`. [`Tape::backward`] sums it.
pub fn softmax_kl(tape: &mut Tape, logits: &Tensor, target: Target, settings: SoftmaxKl) -> Result<Tensor> {
    let (device, (rows, classes)) = (logits.device(), logits.shape());
    logits.require_f32("logits")?;
    validate(tape, logits.shape(), device, target, settings)?;

    let mut losses = Tensor::unwritten(device, rows, 1, DataType::F32)?;
    let mut slopes = tape.tracks([logits]).then(|| logits.unwritten_like()).transpose()?;
    let matrices = 1 + usize::from(slopes.is_some()) + usize::from(!matches!(target, Target::Labels(_)));
    let work = Work::forward("softmax-kl", 5 * matrices * rows * classes, matrices * logits.bytes());
    dispatch!(device, work, forward(logits, target, settings, &mut losses, slopes.as_mut()))?;
    let (Some(mut slopes), Some(sum)) = (slopes, logits.gradient().cloned()) else { return Ok(losses) };

    Ok(tape.record([logits], losses, move |gradient| {
        scale_rows(&mut slopes, &gradient)?;
        sum.add(slopes)
    }))
}

/// Multiplies each row by its factor. A row whose factor is 1, as at the end of a pass, is not touched.
pub(super) fn scale_rows(slopes: &mut Tensor, factors: &Tensor) -> Result<()> {
    let work = Work::backward("softmax-kl", 0, factors.bytes());
    dispatch!(factors.device(), work, scale_rows(slopes.make_writable()?, factors))
}

pub(super) fn validate(
    tape: &Tape,
    (rows, classes): (usize, usize),
    device: &crate::Device,
    target: Target,
    settings: SoftmaxKl,
) -> Result<()> {
    ensure!((1..=1 << 24).contains(&classes), "softmax takes 1 to 16,777,216 classes, not {classes}");
    let weights = settings.weights.map_or(rows, <[f32]>::len);
    ensure!(weights == rows, "{weights} weights were given for {rows} rows");
    let SoftmaxKl { temperature, target_temperature, threshold, .. } = settings;
    let usable = |temperature| (1e-6..=1e6).contains(&temperature);
    ensure!(usable(temperature), "a temperature must be from 1e-6 to 1e6, not {temperature}");
    ensure!(
        target_temperature == 0.0 || usable(target_temperature),
        "a target's temperature must be 0 or from 1e-6 to 1e6, not {target_temperature}"
    );
    ensure!((0.0..=1.0).contains(&threshold), "a confidence threshold must be from 0 to 1, not {threshold}");
    match target {
        Target::Labels(labels) => {
            ensure!(labels.len() == rows, "{} labels were given for {rows} rows", labels.len());
            let outside = labels.iter().find(|&&label| label as usize >= classes);
            outside.map_or(Ok(()), |label| {
                Err(Error::Invalid(format!("the label {label} is not one of {classes} classes")))
            })
        }
        Target::Probabilities(tensor) | Target::Logits(tensor) => {
            ensure!(!tape.tracks([tensor]), "no gradient flows into a target; pass it `detached()`");
            tensor.require("the target", device, (rows, classes))
        }
    }
}
