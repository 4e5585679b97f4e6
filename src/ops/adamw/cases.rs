//! The cases of [`adamw`](super::adamw()).

use super::{AdamW, Update, adamw, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// A step on tensors of falling sizes, each with a learning rate of its own. It works on copies of
/// its inputs, and its outputs are the norm and then each tensor's new value, mean and square.
pub struct AdamWCase {
    settings: AdamW,
    step: u64,
}

impl AdamWCase {
    fn schedule(&self, tensor: usize) -> (f32, f32, u64) {
        (0.1 / (1 + tensor) as f32, 0.5 * (tensor % 2) as f32, self.step + tensor as u64)
    }
}

impl Case for AdamWCase {
    const NAME: &'static str = "adamw";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("size", "2359296", "1 7 16 17 1021 65537"),
        Dimension::new("tensors", "4", "1 2 5"),
        Dimension::new("step", "100", "1 3 10000"),
        Dimension::new("max_norm", "1", "inf 1 1000"),
    ];
    const BENCHMARKS: &'static [&'static str] = &["size=2359296"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let mut inputs = Vec::new();
        for tensor in 0..shape.size("tensors")? {
            let size = shape.size("size")?.div_ceil(1 + tensor);
            let mut input = |name| Input::normal(name, 1, size, random).map(Input::constant);
            inputs.extend([
                input("value")?,
                input("gradient")?,
                input("mean")?,
                input("square")?.map(|x| x * x + 0.01),
            ]);
        }
        let settings = AdamW { beta2: 0.99, epsilon: 1e-3, max_norm: shape.get("max_norm")?, ..AdamW::default() };
        Ok((Self { settings, step: shape.size("step")? as u64 }, inputs))
    }

    fn run(&self, _: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut copies = inputs.to_vec();
        let updates =
            copies.as_chunks_mut().0.iter_mut().enumerate().map(|(tensor, [value, gradient, mean, square])| {
                let (learning_rate, weight_decay, step) = self.schedule(tensor);
                Update { value, gradient, mean, square, learning_rate, weight_decay, step }
            });
        let norm = adamw(inputs[0].device(), &mut updates.collect::<Vec<_>>(), self.settings)?;
        let norm = Tensor::from_slice(inputs[0].device(), 1, 1, &[norm])?;
        let changed = copies.into_iter().enumerate().filter(|(index, _)| index % 4 != 1).map(|(_, tensor)| tensor);
        Ok(std::iter::once(norm).chain(changed).collect())
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        let norm = reference::norm(inputs.iter().skip(1).step_by(4));
        let tensors = inputs.as_chunks().0.iter().enumerate();
        let changed =
            tensors.flat_map(|(tensor, four)| reference::step(four, norm, self.settings, self.schedule(tensor)));
        std::iter::once(Matrix::from_fn(1, 1, |_, _| norm)).chain(changed).collect()
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], _: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        Vec::new()
    }
}
