//! From a row of logits to an answer.

use crate::Result;
use crate::error::ensure;

/// The first of the highest scores.
pub(crate) fn likeliest(scores: &[f32]) -> usize {
    (0..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

pub(crate) fn softmax(logits: &[f32]) -> Result<Vec<f32>> {
    ensure!(
        logits.iter().all(|logit| logit.is_finite()),
        "the classifier's scores are not finite; its weights are damaged"
    );
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    let odds: Vec<f64> = logits.iter().map(|logit| libm::exp(f64::from(logit - highest))).collect();
    let total: f64 = odds.iter().sum();
    Ok(odds.iter().map(|odds| (odds / total) as f32).collect())
}
