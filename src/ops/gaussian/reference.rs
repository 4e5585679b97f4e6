//! The scalar reference.

use super::HIGHEST_LOG_VARIANCE;
use crate::ops::reference::{Matrix, Real};

fn variance<F: Real>(log_variance: F) -> F {
    log_variance.min(F::of(HIGHEST_LOG_VARIANCE)).exp()
}

/// The draws and the divergences.
pub fn forward<F: Real>(mean: &Matrix<F>, log_variance: &Matrix<F>, noise: &Matrix<F>) -> [Matrix<F>; 2] {
    let draw = |row, column, mean| mean + variance(log_variance[(row, column)]).sqrt() * noise[(row, column)];
    let divergence = |row, column, log: F| (mean[(row, column)].powi(2) + variance(log) - F::one() - log) * F::of(0.5);
    [mean.map(draw), log_variance.map(divergence)]
}

/// The gradients of the means and of the log-variances.
pub fn backward<F: Real>(
    mean: &Matrix<F>,
    log_variance: &Matrix<F>,
    noise: &Matrix<F>,
    [of_draws, of_divergences]: [&Matrix<F>; 2],
) -> [Matrix<F>; 2] {
    let of_mean = |row, column, mean| of_draws[(row, column)] + of_divergences[(row, column)] * mean;
    let of_log_variance = |row, column, log: F| {
        let at = (row, column);
        (of_draws[at] * noise[at] * variance(log).sqrt() + of_divergences[at] * (variance(log) - F::one())) * F::of(0.5)
    };
    [mean.map(of_mean), log_variance.map(of_log_variance)]
}
