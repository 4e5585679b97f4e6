//! The cases of [`dropout`](super::dropout()).

use super::{dropout, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::DropoutMask;
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// Dropout with a random mask.
pub struct DropoutCase(DropoutMask);

impl Case for DropoutCase {
    const NAME: &'static str = "dropout";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("rows", "864", "1 3 67"),
        Dimension::new("columns", "768", "1 7 16 17 1021"),
        Dimension::new("dropout", "0.1", "0.5 0.1 0.9"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["rows=864"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let input = Input::normal("input", shape.size("rows")?, shape.size("columns")?, random)?;
        Ok((Self(DropoutMask::new(random.key(), shape.get("dropout")?)?), vec![input]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![dropout(tape, &inputs[0], self.0)?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::apply(&inputs[0], &self.0)]
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::apply(&gradients[0], &self.0)]
    }
}
