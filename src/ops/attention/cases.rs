//! The cases of [`attention`](super::attention()).

use super::{Attention, attention, reference};
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::RAGGED;
use crate::ops::shape::{Dimension, Shape};
use crate::random::DropoutMask;
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// Attention over a batch. `hidden` is the share of keys that are masked.
pub struct AttentionCase(Attention);

impl Case for AttentionCase {
    const NAME: &'static str = "attention";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("batch", "32", "1 2 5"),
        Dimension::new("heads", "12", "1 2 3"),
        Dimension::new("length", "128", "1 2 7 16 17 33 65 131"),
        Dimension::new("dim", "64", "32 64 128 8 13"),
        RAGGED,
        Dimension::new("dropout", "0", "0 0.3"),
        Dimension::new("hidden", "0", "0 0.3 0.95"),
        Dimension::new("narrow", "true", "false true"),
    ];
    const BENCHMARKS: &'static [&'static str] = &[
        "batch=32,length=32",
        "batch=32,length=32,dropout=0.1",
        "batch=32,length=53,ragged=true,dropout=0.1",
        "batch=32,length=128",
        "batch=32,length=128,dropout=0.1",
        "batch=8,length=512",
        "batch=8,length=512,dropout=0.1",
    ];
    const MULTIPLIES: bool = true;

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (sequences, heads, hidden) = (shape.sequences(random)?, shape.size("heads")?, shape.share("hidden")?);
        let qkv = Input::normal("qkv", sequences.tokens(), 3 * heads * shape.size("dim")?, random)?;
        let visible_keys =
            (hidden > 0.0).then(|| (0..sequences.tokens()).map(|_| random.uniform() >= hidden).collect());
        let dropout = DropoutMask::new(random.key(), shape.get("dropout")?)?;
        Ok((Self(Attention { sequences, heads, dropout, visible_keys }), vec![qkv.narrowed(shape.get("narrow")?)]))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![attention(tape, &inputs[0], self.0.clone())?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&inputs[0], &self.0, precision)]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        vec![reference::backward(&inputs[0], &self.0, &gradients[0], precision)]
    }
}
