//! The cases of [`max_pool`](super::max_pool()).

use super::{max_pool, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, RAGGED, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Sequences, Tape, Tensor};

/// The maxima of a batch.
pub struct MaxPoolCase(Sequences);

impl Case for MaxPoolCase {
    const NAME: &'static str = "max-pool";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("batch", "32", "1 2 7"),
        Dimension::new("length", "27", "1 2 13 67"),
        Dimension::new("columns", "128", "1 7 16 17 70"),
        Dimension::new("inputs", "6", "1 3"),
        RAGGED,
    ];
    const BENCHMARKS: &'static [&'static str] = &["length=53,ragged=true"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (sequences, columns) = (shape.sequences(random)?, shape.size("columns")?);
        // Finite differences need each maximum to lead clearly, so a row's values lie on a grid of their own.
        let input = |_| {
            let (mut at, longest) = (0, sequences.longest().max(1));
            Ok(Input::normal("input", sequences.tokens(), columns, random)?.map(|value| {
                at += 1;
                value.round() + ((at - 1) / columns % longest) as f32 / longest as f32
            }))
        };
        let inputs = (0..shape.size("inputs")?).map(input).collect::<Result<_>>()?;
        Ok((Self(sequences), inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![max_pool(tape, inputs, &self.0)?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(inputs, &self.0)]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        reference::backward(inputs, &gradients[0], &self.0)
    }
}
