//! The scalar reference. Its backward pass hands the gradient to both inputs.

use crate::ops::reference::{Matrix, Real};

/// The elementwise sum.
pub fn forward<F: Real>(left: &Matrix<F>, right: &Matrix<F>) -> Matrix<F> {
    left.map(|row, column, value| value + right[(row, column)])
}
