//! The cases of [`add`](super::add()).

use super::{add, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// The sum of two matrices.
pub struct AddCase;

impl Case for AddCase {
    const NAME: &'static str = "add";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("rows", "864", "1 3 67"),
        Dimension::new("columns", "768", "1 7 16 17 1021"),
        Dimension::new("narrow", "false", "false true"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["rows=864"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (rows, columns, narrow) = (shape.size("rows")?, shape.size("columns")?, shape.get("narrow")?);
        let mut input = |name| Input::normal(name, rows, columns, random).map(|input| input.narrowed(narrow));
        Ok((Self, vec![input("left")?, input("right")?]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![add(tape, &inputs[0], &inputs[1])?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&inputs[0], &inputs[1])]
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![gradients[0].clone(); 2]
    }
}
