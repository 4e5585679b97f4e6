//! The VAE's objective: the bounds of labelled and unlabelled texts, and the classifier's cross-entropy.

use crate::data::split_by_tokens;
use crate::error::ensure;
use crate::models::{Batch, Network, Reading, Vae, softmax};
use crate::random::Key;
use crate::text::Window;
use crate::train::objective::tape_of_pass;
use crate::{Result, Tape, Tensor};

/// An unlabelled text is not decoded under a class less likely than this. Its share of the gradient would be lost in the
/// rounding of 16-bit products, and once the classifier is sure of most texts, leaving it out halves the decoder's work.
const NEGLIGIBLE: f32 = 1e-4;

/// One text of a step.
#[derive(Clone, Debug)]
pub struct VaeText<'a> {
    /// Its words.
    pub window: &'a Window,
    /// Its class, if it has a label.
    pub class: Option<usize>,
    /// Multiplies its whole part of the objective.
    pub weight: f32,
    /// The ε of its z, one for each dimension.
    pub noise: Vec<f32>,
}

/// The constants of the objective.
#[derive(Clone, Copy, Debug)]
pub struct VaeLoss<'a> {
    /// p(y), for each class.
    pub prior: &'a [f32],
    /// Multiplies the KL of z in the gradient.
    pub kl_weight: f32,
    /// α, which multiplies the cross-entropy of the labelled texts.
    pub classification_weight: f32,
}

/// The objective in its parts, each weighted by the texts' weights. They add up to it at a `kl_weight` of 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct VaeTerms {
    /// −log p(x | y, z).
    pub reconstruction: f32,
    /// KL(q(z | x, y) ‖ p(z)), without `kl_weight`.
    pub kl: f32,
    /// −log p(y), less the entropy of q(y | x) for an unlabelled text.
    pub label_prior: f32,
    /// α times the cross-entropy.
    pub classification: f32,
}

/// Adds the gradient of the VAE's objective to its parameters. `dropout` draws the masks; `None` turns dropout off.
/// At most `token_budget` tokens go through the decoder at once.
pub fn accumulate_vae(
    vae: &Vae,
    texts: &[VaeText],
    loss: VaeLoss,
    token_budget: usize,
    dropout: Option<Key>,
) -> Result<VaeTerms> {
    let classes = vae.classes();
    ensure!(loss.prior.len() == classes, "the prior has {} classes, and the model {classes}", loss.prior.len());
    for text in texts {
        ensure!(text.class.is_none_or(|class| class < classes), "a text's class is not one of the model's {classes}");
        ensure!(text.weight > 0.0, "a text's weight must be above 0");
    }
    let tokens = texts.iter().map(|text| text.window.ids.len() * if text.class.is_some() { 1 } else { classes });
    let mut terms = VaeTerms::default();
    for (index, part) in (0..).zip(split_by_tokens(tokens, token_budget)) {
        let tape = tape_of_pass(dropout, index);
        accumulate_part(tape, vae, &texts[part], loss, &mut terms)?;
    }
    Ok(terms)
}

/// The classes are few, so the host sums over them, and gives the tape the gradient of the classifier's logits.
fn accumulate_part(mut tape: Tape, vae: &Vae, texts: &[VaeText], loss: VaeLoss, terms: &mut VaeTerms) -> Result<()> {
    let (device, classes, latent_size) = (vae.device(), vae.classes(), vae.config().latent_size);
    let batch = Batch::new(texts.iter().map(|text| text.window))?;
    let logits = vae.logits(&mut tape, &batch)?;
    let beliefs = logits.values()?.chunks(classes).map(softmax).collect::<Result<Vec<_>>>()?;
    let readings = Vec::from_iter((0..texts.len()).flat_map(|text| readings_of(text, &texts[text], &beliefs[text])));
    let noise = Vec::from_iter(texts.iter().flat_map(|text| &text.noise).copied());
    let noise = Tensor::from_slice(device, texts.len(), latent_size, &noise)?;
    let decoded = vae.reconstruct(&mut tape, &batch, &readings, &noise)?;

    // For each reading, the slope of its text's loss along its class's probability: −L(x, y) + log q(y | x).
    let mut costs = Vec::with_capacity(readings.len());
    let divergences = decoded.divergences.values()?;
    for ((reading, part), divergences) in readings.iter().zip(&decoded.parts).zip(divergences.chunks(latent_size)) {
        let &Reading { text, class, weight } = reading;
        let kl: f32 = divergences.iter().sum();
        let surprise = libm::logf(weight / texts[text].weight / loss.prior[class]);
        terms.reconstruction += part;
        terms.kl += weight * kl;
        terms.label_prior += weight * surprise;
        costs.push((reading, part / weight + loss.kl_weight * kl + surprise));
    }
    let mut slopes = vec![0.0; logits.count()];
    for (index, costs) in costs.chunk_by(|left, right| left.0.text == right.0.text).enumerate() {
        let (text, slopes) = (&texts[index], &mut slopes[index * classes..][..classes]);
        if let Some(class) = text.class {
            let weight = text.weight * loss.classification_weight;
            terms.classification -= weight * libm::logf(beliefs[index][class].max(f32::MIN_POSITIVE));
            slopes.iter_mut().zip(&beliefs[index]).for_each(|(slope, belief)| *slope = weight * belief);
            slopes[class] -= weight;
        } else {
            // Measured from one of them, since the costs are large and their differences small.
            let gap = |cost: f32| cost - costs[0].1;
            let mean = costs.iter().map(|&(reading, cost)| reading.weight * gap(cost)).sum::<f32>() / text.weight;
            costs.iter().for_each(|&(reading, cost)| slopes[reading.class] = reading.weight * (gap(cost) - mean));
        }
    }
    let kl_weights = Tensor::filled_by(device, readings.len(), latent_size, |all| {
        all.chunks_mut(latent_size).zip(&readings).for_each(|(row, reading)| row.fill(loss.kl_weight * reading.weight));
    })?;
    tape.backward_from([
        (&logits, Tensor::from_slice(device, texts.len(), classes, &slopes)?),
        (&decoded.total, Tensor::from_slice(device, 1, 1, &[1.0])?),
        (&decoded.divergences, kl_weights),
    ])
}

/// A labelled text under its class, or an unlabelled one under each likely class. Their weights add up to the text's.
fn readings_of(index: usize, text: &VaeText, beliefs: &[f32]) -> Vec<Reading> {
    let reading = |class, share: f32| Reading { text: index, class, weight: share * text.weight };
    if let Some(class) = text.class {
        return vec![reading(class, 1.0)];
    }
    let floor = NEGLIGIBLE * beliefs.iter().copied().fold(0.0, f32::max);
    let likely = || (0..beliefs.len()).filter(|&class| beliefs[class] >= floor);
    let mass: f32 = likely().map(|class| beliefs[class]).sum();
    likely().map(|class| reading(class, beliefs[class] / mass)).collect()
}
