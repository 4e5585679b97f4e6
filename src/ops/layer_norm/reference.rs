//! The scalar reference of the normalisation alone; dropout and the sum have their own.

use crate::ops::reference::{Matrix, Real};

fn mean<F: Real>(values: impl ExactSizeIterator<Item = F>) -> F {
    let count = F::count(values.len());
    values.sum::<F>() / count
}

/// The rows with mean 0 and variance 1, and each row's deviation.
fn normalise<F: Real>(input: &Matrix<F>, epsilon: f32) -> (Matrix<F>, Vec<F>) {
    let means: Vec<F> = (0..input.rows).map(|row| mean(input.row(row).iter().copied())).collect();
    let variance = |row: usize| mean(input.row(row).iter().map(|&value| (value - means[row]).powi(2)));
    let deviations: Vec<F> = (0..input.rows).map(|row| (variance(row) + F::of(epsilon)).sqrt()).collect();
    (input.map(|row, _, value| (value - means[row]) / deviations[row]), deviations)
}

/// The output.
pub fn forward<F: Real>(input: &Matrix<F>, weight: &Matrix<F>, bias: &Matrix<F>, epsilon: f32) -> Matrix<F> {
    normalise(input, epsilon).0.map(|_, column, value| value * weight[(0, column)] + bias[(0, column)])
}

/// The gradients of the input, the weight and the bias.
pub fn backward<F: Real>(input: &Matrix<F>, weight: &Matrix<F>, epsilon: f32, gradient: &Matrix<F>) -> [Matrix<F>; 3] {
    let (normalised, deviations) = normalise(input, epsilon);
    let weighted = gradient.map(|_, column, value| value * weight[(0, column)]);
    let along = weighted.map(|row, column, value| value * normalised[(row, column)]);
    let means: Vec<_> =
        (0..input.rows).map(|row| [&weighted, &along].map(|all| mean(all.row(row).iter().copied()))).collect();
    [
        weighted.map(|row, column, value| {
            (value - means[row][0] - normalised[(row, column)] * means[row][1]) / deviations[row]
        }),
        gradient.map(|row, column, value| value * normalised[(row, column)]).column_sums(),
        gradient.column_sums(),
    ]
}
