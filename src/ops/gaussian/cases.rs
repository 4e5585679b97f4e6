//! The cases of [`gaussian`](super::gaussian()).

use super::{gaussian, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// Random means, log-variances and noise.
pub struct GaussianCase;

impl Case for GaussianCase {
    const NAME: &'static str = "gaussian";
    const DIMENSIONS: &'static [Dimension] =
        &[Dimension::new("rows", "112", "1 3 67"), Dimension::new("columns", "150", "1 7 16 17 1021")];
    const BENCHMARKS: &'static [&'static str] = &["rows=112"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (rows, columns) = (shape.size("rows")?, shape.size("columns")?);
        let mut input = |name| Input::normal(name, rows, columns, random);
        Ok((Self, vec![input("mean")?, input("log_variance")?, input("noise")?.constant()]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(gaussian(tape, &inputs[0], &inputs[1], &inputs[2])?.into())
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        reference::forward(&inputs[0], &inputs[1], &inputs[2]).into()
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        reference::backward(&inputs[0], &inputs[1], &inputs[2], [&gradients[0], &gradients[1]]).into()
    }
}
