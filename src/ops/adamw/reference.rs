//! The scalar reference.

use super::AdamW;
use crate::ops::reference::{Matrix, Real};

/// The joint norm of some gradients.
pub fn norm<'a, F: Real + 'a>(gradients: impl Iterator<Item = &'a Matrix<F>>) -> F {
    gradients.flat_map(|gradient| &gradient.values).map(|&value| value * value).sum::<F>().sqrt()
}

/// The new value, mean and square of one tensor, from `[value, gradient, mean, square]`.
pub fn step<F: Real>(
    [value, gradient, mean, square]: &[Matrix<F>; 4],
    norm: F,
    settings: AdamW,
    (learning_rate, weight_decay, step): (f32, f32, u64),
) -> [Matrix<F>; 3] {
    let clip = (F::of(settings.max_norm) / (norm + F::of(1e-6))).min(F::one());
    let blend = |old: &Matrix<F>, beta: f64, power| {
        old.map(|row, column, old| F::of(beta) * old + F::of(1.0 - beta) * (clip * gradient[(row, column)]).powi(power))
    };
    let (mean, square) = (blend(mean, settings.beta1, 1), blend(square, settings.beta2, 2));
    let unbiased = |moment: F, beta: f64| moment / F::of(1.0 - beta.powf(step as f64));
    let value = value.map(|row, column, value| {
        let root = unbiased(square[(row, column)], settings.beta2).sqrt() + F::of(settings.epsilon);
        value
            - F::of(learning_rate)
                * (F::of(weight_decay) * value + unbiased(mean[(row, column)], settings.beta1) / root)
    });
    [value, mean, square]
}
