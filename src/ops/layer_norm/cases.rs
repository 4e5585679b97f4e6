//! The cases of [`layer_norm`](super::layer_norm()).

use super::{LayerNorm, layer_norm, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::ops::{add, dropout};
use crate::random::DropoutMask;
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// A layer norm whose inputs are off centre, as activations are.
pub struct LayerNormCase {
    epsilon: f32,
    dropout: DropoutMask,
}

impl LayerNormCase {
    fn sum<F: Real>(&self, inputs: &[Matrix<F>]) -> Matrix<F> {
        let dropped = dropout::reference::apply(&inputs[0], &self.dropout);
        inputs.get(3).map(|residual| add::reference::forward(&dropped, residual)).unwrap_or(dropped)
    }
}

impl Case for LayerNormCase {
    const NAME: &'static str = "layer-norm";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("rows", "864", "1 2 13 67"),
        Dimension::new("columns", "768", "1 7 16 17 131 768 1031 4100"),
        Dimension::new("residual", "true", "false true"),
        Dimension::new("dropout", "0.1", "0 0.3"),
        Dimension::new("epsilon", "1e-12", "0.1 1e-5"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["rows=28,dropout=0", "rows=864"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (rows, columns) = (shape.size("rows")?, shape.size("columns")?);
        let mut inputs = vec![
            Input::normal("input", rows, columns, random)?.map(|value| value + 1.0),
            Input::normal("weight", 1, columns, random)?,
            Input::normal("bias", 1, columns, random)?,
        ];
        if shape.get("residual")? {
            inputs.push(Input::normal("residual", rows, columns, random)?);
        }
        let dropout = DropoutMask::new(random.key(), shape.get("dropout")?)?;
        Ok((Self { epsilon: shape.get("epsilon")?, dropout }, inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Self { epsilon, dropout } = *self;
        let settings = LayerNorm { weight: &inputs[1], bias: &inputs[2], epsilon, dropout, residual: inputs.get(3) };
        Ok(vec![layer_norm(tape, &inputs[0], settings)?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&self.sum(inputs), &inputs[1], &inputs[2], self.epsilon)]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        let [sum, weight, bias] = reference::backward(&self.sum(inputs), &inputs[1], self.epsilon, &gradients[0]);
        [dropout::reference::apply(&sum, &self.dropout), weight, bias, sum].into_iter().take(inputs.len()).collect()
    }
}
