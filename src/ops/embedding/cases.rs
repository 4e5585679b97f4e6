//! The cases of [`embedding`](super::embedding()).

use super::{embedding, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// Random ids into a vocabulary, and into smaller tables like BERT's for positions and segments.
pub struct EmbeddingCase(Vec<Vec<u32>>);

impl Case for EmbeddingCase {
    const NAME: &'static str = "embedding";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("tokens", "864", "1 2 13 131"),
        Dimension::new("vocabulary", "21128", "1 5 257"),
        Dimension::new("columns", "768", "1 7 16 17 260"),
        Dimension::new("tables", "3", "1 2 3"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["tokens=864"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (mut ids, mut tables, mut rows) = (Vec::new(), Vec::new(), shape.size("vocabulary")?);
        for _ in 0..shape.size("tables")? {
            ids.push((0..shape.size("tokens")?).map(|_| random.below(rows) as u32).collect());
            tables.push(Input::normal("a table", rows, shape.size("columns")?, random)?);
            rows = rows.div_ceil(100);
        }
        Ok((Self(ids), tables))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![embedding(tape, &inputs.iter().zip(self.0.iter().map(Vec::as_slice)).collect::<Vec<_>>())?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(inputs, &self.0)]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        inputs.iter().zip(&self.0).map(|(table, ids)| reference::backward(table.rows, ids, &gradients[0])).collect()
    }
}
