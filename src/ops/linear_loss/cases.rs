//! The cases of [`linear_loss`](super::linear_loss()). Its reference is those of its two parts, unchunked.

use super::in_chunks;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::ops::softmax_kl::reference::Target;
use crate::ops::{Activation, SoftmaxKl, linear, softmax_kl};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// Weighted cross-entropy of random labels. `chunk` is the number of rows taken at once.
pub struct LinearLossCase {
    labels: Vec<u32>,
    weights: Vec<f32>,
    chunk_rows: usize,
}

impl LinearLossCase {
    fn settings(&self) -> SoftmaxKl<'_> {
        SoftmaxKl { weights: Some(&self.weights), ..Default::default() }
    }
}

impl Case for LinearLossCase {
    const NAME: &'static str = "linear-loss";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("rows", "2048", "1 2 17 37"),
        Dimension::new("inputs", "768", "1 17 64"),
        Dimension::new("classes", "21128", "1 2 33 131"),
        Dimension::new("chunk", "794", "794 16 7"),
        Dimension::new("bias", "true", "false true"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["rows=1024"];
    const MULTIPLIES: bool = true;

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (rows, width, classes) = (shape.size("rows")?, shape.size("inputs")?, shape.size("classes")?);
        let mut inputs = vec![
            Input::normal("input", rows, width, random)?,
            Input::normal("weight", classes, width, random)?.map(|value| value / (width as f32).sqrt()),
        ];
        if shape.get("bias")? {
            inputs.push(Input::normal("bias", 1, classes, random)?);
        }
        let (labels, weights) = (0..rows).map(|_| (random.below(classes) as u32, random.uniform())).unzip();
        Ok((Self { labels, weights, chunk_rows: shape.size("chunk")? }, inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![in_chunks(tape, inputs, &self.labels, self.settings(), self.chunk_rows)?.0])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        let logits = linear::reference::Inputs::of(inputs).forward(Activation::Identity, precision);
        vec![softmax_kl::reference::forward(&logits, Target::Labels(&self.labels), self.settings()).column_sums()]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        let layer = linear::reference::Inputs::of(inputs);
        let logits = layer.forward(Activation::Identity, precision);
        let of_losses = Matrix::from_fn(logits.rows, 1, |_, _| gradients[0][(0, 0)]);
        let of_logits =
            softmax_kl::reference::backward(&logits, Target::Labels(&self.labels), self.settings(), &of_losses);
        layer.backward(Activation::Identity, &of_logits, precision)
    }
}
