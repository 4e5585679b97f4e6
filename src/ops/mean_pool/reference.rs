//! The scalar reference.

use crate::Sequences;
use crate::ops::reference::{Matrix, Real};

/// The mean of each sequence.
pub fn forward<F: Real>(input: &Matrix<F>, sequences: &Sequences) -> Matrix<F> {
    let ranges: Vec<_> = sequences.ranges().collect();
    Matrix::from_fn(ranges.len(), input.columns, |sequence, column| {
        ranges[sequence].clone().map(|row| input[(row, column)] / F::count(ranges[sequence].len())).sum()
    })
}

/// The gradient of the input.
pub fn backward<F: Real>(gradient: &Matrix<F>, sequences: &Sequences) -> Matrix<F> {
    let owners: Vec<_> =
        sequences.ranges().enumerate().flat_map(|(index, rows)| vec![(index, rows.len()); rows.len()]).collect();
    Matrix::from_fn(owners.len(), gradient.columns, |row, column| {
        gradient[(owners[row].0, column)] / F::count(owners[row].1)
    })
}
