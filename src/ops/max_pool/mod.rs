//! The maximum of each sequence.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::{DataType, Error, Result, Sequences, Tape, Tensor};

/// One row for each sequence: the maximum of each column of each f32 input, the inputs side by side. An empty sequence
/// gives zeros, and NaN is passed on. The gradient goes to the first row that holds the maximum.
pub fn max_pool(tape: &mut Tape, inputs: &[Tensor], sequences: &Sequences) -> Result<Tensor> {
    let device = inputs.first().ok_or_else(|| Error::Invalid("pooling needs an input".into()))?.device();
    let mut columns = 0;
    let mut parts = Vec::new();
    for input in inputs {
        input.require("the input of pooling", device, (sequences.tokens(), input.columns()))?;
        parts.extend((input.columns() > 0).then(|| (input.clone(), columns)));
        columns += input.columns();
    }
    let mut output = Tensor::unwritten(device, sequences.count(), columns, DataType::F32)?;
    for (input, offset) in &parts {
        let work = Work::forward("max-pool", input.count(), input.bytes());
        dispatch!(device, work, forward(input, sequences, &mut output, *offset))?;
    }

    let (maxima, sequences) = (output.detached(), sequences.clone());
    Ok(tape.record(inputs, output, move |gradient| {
        parts.iter().filter(|(input, _)| input.gradient().is_some()).try_for_each(|(input, offset)| {
            let mut spread = input.unwritten_like()?;
            let work = Work::backward("max-pool", input.count(), 2 * input.bytes());
            dispatch!(input.device(), work, backward(input, &sequences, [&maxima, &gradient], *offset, &mut spread))?;
            input.add_gradient(spread)
        })
    }))
}
