//! The scalar reference.

use std::ops::Range;

use crate::Sequences;
use crate::ops::reference::{Matrix, Real};

fn first_highest<F: Real>(input: &Matrix<F>, rows: Range<usize>, column: usize) -> Option<usize> {
    rows.reduce(|best, row| if input[(row, column)] > input[(best, column)] { row } else { best })
}

/// The input and its column behind each column of the output.
fn sources<F>(inputs: &[Matrix<F>]) -> Vec<(usize, usize)> {
    inputs.iter().enumerate().flat_map(|(index, input)| (0..input.columns).map(move |column| (index, column))).collect()
}

/// The maxima of each sequence.
pub fn forward<F: Real>(inputs: &[Matrix<F>], sequences: &Sequences) -> Matrix<F> {
    let (ranges, sources): (Vec<_>, _) = (sequences.ranges().collect(), sources(inputs));
    Matrix::from_fn(ranges.len(), sources.len(), |sequence, pooled| {
        let (input, column) = (&inputs[sources[pooled].0], sources[pooled].1);
        first_highest(input, ranges[sequence].clone(), column).map_or(F::zero(), |row| input[(row, column)])
    })
}

/// The gradient of each input.
pub fn backward<F: Real>(inputs: &[Matrix<F>], gradient: &Matrix<F>, sequences: &Sequences) -> Vec<Matrix<F>> {
    let mut spread: Vec<_> = inputs.iter().map(|input| Matrix::zeros(input.rows, input.columns)).collect();
    for (pooled, (index, column)) in sources(inputs).into_iter().enumerate() {
        for (sequence, rows) in sequences.ranges().enumerate() {
            if let Some(row) = first_highest(&inputs[index], rows, column) {
                spread[index][(row, column)] = gradient[(sequence, pooled)];
            }
        }
    }
    spread
}
