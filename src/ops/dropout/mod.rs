//! Dropout on its own. After a sublayer, [`layer_norm`](super::layer_norm()) has it built in.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::random::DropoutMask;
use crate::{Result, Tape, Tensor};

/// Multiplies each element of an f32 tensor by the mask's factor; see [`Tape::dropout_mask`].
pub fn dropout(tape: &mut Tape, input: &Tensor, mask: DropoutMask) -> Result<Tensor> {
    input.require_f32("the input of dropout")?;
    if !mask.is_active() {
        return Ok(input.clone());
    }
    let output = masked(input, &mask, Work::forward)?;
    let target = input.gradient().cloned().unwrap_or_default();
    Ok(tape.record([input], output, move |gradient| target.add(masked(&gradient, &mask, Work::backward)?)))
}

fn masked(input: &Tensor, mask: &DropoutMask, work: fn(&'static str, usize, usize) -> Work) -> Result<Tensor> {
    let mut output = input.unwritten_like()?;
    dispatch!(input.device(), work("dropout", input.count(), 2 * input.bytes()), apply(input, mask, &mut output))?;
    Ok(output)
}
