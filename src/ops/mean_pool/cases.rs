//! The cases of [`mean_pool`](super::mean_pool()).

use super::{mean_pool, reference};
use crate::Sequences;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::RAGGED;
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// The means of a batch.
pub struct MeanPoolCase(Sequences);

impl Case for MeanPoolCase {
    const NAME: &'static str = "mean-pool";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("batch", "32", "1 2 7"),
        Dimension::new("length", "27", "1 2 13 67"),
        Dimension::new("columns", "768", "1 7 16 17 260"),
        RAGGED,
    ];
    const BENCHMARKS: &'static [&'static str] = &["length=53,ragged=true"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let sequences = shape.sequences(random)?;
        let input = Input::normal("input", sequences.tokens(), shape.size("columns")?, random)?;
        Ok((Self(sequences), vec![input]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![mean_pool(tape, &inputs[0], &self.0)?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&inputs[0], &self.0)]
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::backward(&gradients[0], &self.0)]
    }
}
