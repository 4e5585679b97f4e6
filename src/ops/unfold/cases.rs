//! The cases of [`unfold`](super::unfold()).

use super::{reference, unfold};
use crate::error::ensure;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, RAGGED, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Sequences, Tape, Tensor};

/// The windows of a convolution over a batch.
pub struct UnfoldCase {
    sequences: Sequences,
    width: usize,
}

impl Case for UnfoldCase {
    const NAME: &'static str = "unfold";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("batch", "32", "1 2 7"),
        Dimension::new("length", "27", "1 2 13 67"),
        Dimension::new("columns", "128", "1 7 16 18 68"),
        Dimension::new("width", "7", "1 2 3 4 11"),
        RAGGED,
    ];
    const BENCHMARKS: &'static [&'static str] = &["length=53,ragged=true"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (sequences, width) = (shape.sequences(random)?, shape.size("width")?);
        ensure!((1..=64).contains(&width), "the width must be from 1 to 64, not {width}");
        let input = Input::normal("input", sequences.tokens(), shape.size("columns")?, random)?;
        Ok((Self { sequences, width }, vec![input]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![unfold(tape, &inputs[0], &self.sequences, self.width)?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&inputs[0], &self.sequences, self.width)]
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::backward(&gradients[0], &self.sequences, self.width)]
    }
}
