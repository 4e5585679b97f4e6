//! The scalar reference.

use crate::ops::reference::{Matrix, Real};

/// For each token, the sum of its row of each table.
pub fn forward<F: Real>(tables: &[Matrix<F>], ids: &[Vec<u32>]) -> Matrix<F> {
    Matrix::from_fn(ids[0].len(), tables[0].columns, |token, column| {
        tables.iter().zip(ids).map(|(table, ids)| table[(ids[token] as usize, column)]).sum()
    })
}

/// The gradient of one table of `rows` rows.
pub fn backward<F: Real>(rows: usize, ids: &[u32], gradient: &Matrix<F>) -> Matrix<F> {
    let mut table = Matrix::zeros(rows, gradient.columns);
    for (token, &id) in ids.iter().enumerate() {
        table.add_part(id as usize, 0, &gradient.part(token..token + 1, 0..gradient.columns));
    }
    table
}
