//! Each token with its neighbours, side by side. A linear layer on top makes a convolution.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{DataType, Result, Sequences, Tape, Tensor};

/// Row `t` of the result joins `width` rows of an f32 tensor, from row `t − (width − 1) / 2` on, with zeros for those
/// outside `t`'s sequence: what PyTorch's `Conv1d` reads with `padding="same"`.
pub fn unfold(tape: &mut Tape, input: &Tensor, sequences: &Sequences, width: usize) -> Result<Tensor> {
    input.require_f32("the input of unfolding")?;
    sequences.require_rows("the input of unfolding", input)?;
    let (rows, columns) = input.shape();
    ensure!(width > 0 && columns > 0, "unfolding needs a width and a column");
    let mut output = Tensor::unwritten(input.device(), rows, columns.saturating_mul(width), DataType::F32)?;
    let bytes = input.bytes() + output.bytes();
    dispatch!(input.device(), Work::forward("unfold", 0, bytes), forward(input, sequences, width, &mut output))?;

    let (target, sequences) = (input.gradient().cloned().unwrap_or_default(), sequences.clone());
    Ok(tape.record([input], output, move |gradient| {
        let mut sums = Tensor::unwritten(gradient.device(), rows, columns, DataType::F32)?;
        let work = Work::backward("unfold", gradient.count(), bytes);
        dispatch!(gradient.device(), work, backward(&gradient, &sequences, width, &mut sums))?;
        target.add(sums)
    }))
}
