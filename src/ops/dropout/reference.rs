//! The scalar reference.

use crate::ops::reference::{Matrix, Real};
use crate::random::DropoutMask;

/// Each value times its factor. Applied to a gradient, it is also the backward pass.
pub fn apply<F: Real>(input: &Matrix<F>, mask: &DropoutMask) -> Matrix<F> {
    input.map(|row, column, value| value * F::of(mask.factor(row, column)))
}
