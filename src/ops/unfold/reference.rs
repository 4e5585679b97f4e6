//! The scalar reference.

use crate::Sequences;
use crate::ops::reference::{Matrix, Real};

/// Calls `visit` with each element of the output that is not padding, and the element of the input that it copies.
fn each_copy(
    sequences: &Sequences,
    columns: usize,
    width: usize,
    mut visit: impl FnMut((usize, usize), (usize, usize)),
) {
    for rows in sequences.ranges() {
        for (row, wide) in rows.clone().flat_map(|row| (0..width * columns).map(move |wide| (row, wide))) {
            if let Some(source) = (row + wide / columns).checked_sub((width - 1) / 2).filter(|row| rows.contains(row)) {
                visit((row, wide), (source, wide % columns));
            }
        }
    }
}

/// Each row with its neighbours.
pub fn forward<F: Real>(input: &Matrix<F>, sequences: &Sequences, width: usize) -> Matrix<F> {
    let mut output = Matrix::zeros(input.rows, width * input.columns);
    each_copy(sequences, input.columns, width, |to, from| output[to] = input[from]);
    output
}

/// The gradient of the input.
pub fn backward<F: Real>(gradient: &Matrix<F>, sequences: &Sequences, width: usize) -> Matrix<F> {
    let mut sums = Matrix::zeros(gradient.rows, gradient.columns / width);
    each_copy(sequences, sums.columns, width, |to, from| sums[from] += gradient[to]);
    sums
}
