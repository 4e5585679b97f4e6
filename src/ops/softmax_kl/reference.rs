//! The scalar reference.

use super::{LOWEST_SCORE, SoftmaxKl};
use crate::ops::reference::{Matrix, Real};

/// [`Target`](super::Target) on the host.
#[derive(Clone, Copy)]
pub enum Target<'a, F> {
    /// One class for each row.
    Labels(&'a [u32]),
    /// Probabilities.
    Probabilities(&'a Matrix<F>),
    /// Logits.
    Logits(&'a Matrix<F>),
}

fn log_softmax<F: Real>(logits: &[F], temperature: f32) -> Vec<F> {
    let most = logits.iter().copied().fold(F::neg_infinity(), F::max);
    let score = |logit: F| {
        if logit == most { F::zero() } else { ((logit - most) / F::of(temperature)).max(F::of(LOWEST_SCORE)) }
    };
    let log_sum = logits.iter().map(|&logit| score(logit).exp()).sum::<F>().ln();
    logits.iter().map(|&logit| score(logit) - log_sum).collect()
}

/// A row's weight and its target's probabilities.
fn row_target<F: Real>(target: Target<F>, row: usize, classes: usize, settings: SoftmaxKl) -> (F, Vec<F>) {
    let weight = F::of(settings.scale) * F::of(settings.weights.map_or(1.0, |weights| weights[row]));
    let one_hot = |label: usize| (0..classes).map(|class| F::of(u8::from(class == label))).collect();
    let logits: Vec<F> = match target {
        Target::Labels(labels) => return (weight, one_hot(labels[row] as usize)),
        Target::Probabilities(matrix) => matrix.row(row).iter().map(|probability| probability.ln()).collect(),
        Target::Logits(matrix) => matrix.row(row).to_vec(),
    };
    let likeliest = (0..classes).fold(0, |best, class| if logits[class] > logits[best] { class } else { best });
    let is_confident = log_softmax(&logits, 1.0)[likeliest].exp() >= F::of(settings.threshold);
    let probabilities = match settings.target_temperature {
        0.0 => one_hot(likeliest),
        temperature => log_softmax(&logits, temperature).into_iter().map(F::exp).collect(),
    };
    (if is_confident { weight } else { F::zero() }, probabilities)
}

/// Each row's loss.
pub fn forward<F: Real>(logits: &Matrix<F>, target: Target<F>, settings: SoftmaxKl) -> Matrix<F> {
    Matrix::from_fn(logits.rows, 1, |row, _| {
        let (weight, wanted) = row_target(target, row, logits.columns, settings);
        let pairs = wanted.into_iter().zip(log_softmax(logits.row(row), settings.temperature));
        weight
            * pairs
                .filter(|(wanted, _)| !wanted.is_zero())
                .map(|(wanted, log_given)| wanted * (wanted.ln() - log_given))
                .sum()
    })
}

/// The gradient of the logits.
pub fn backward<F: Real>(
    logits: &Matrix<F>,
    target: Target<F>,
    settings: SoftmaxKl,
    gradient: &Matrix<F>,
) -> Matrix<F> {
    let rows = (0..logits.rows).flat_map(|row| {
        let (weight, wanted) = row_target(target, row, logits.columns, settings);
        let factor = gradient[(row, 0)] * weight / F::of(settings.temperature);
        let pairs = wanted.into_iter().zip(log_softmax(logits.row(row), settings.temperature));
        pairs.map(move |(wanted, log_given)| factor * (log_given.exp() - wanted))
    });
    Matrix { rows: logits.rows, columns: logits.columns, values: rows.collect() }
}
