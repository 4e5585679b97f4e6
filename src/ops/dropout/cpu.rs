use crate::device::cpu::math::MaskRows;
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, row_tasks, vectorize};
use crate::random::DropoutMask;
use crate::{Result, Tensor};

pub(super) fn apply(cpu: &Cpu, input: &Tensor, mask: &DropoutMask, output: &mut Tensor) -> Result<()> {
    let (columns, inputs) = (input.columns(), input.f32s());
    cpu.each(input.count(), row_tasks(output.f32s_mut(), columns), |(rows, outputs)| {
        vectorize!(cpu.simd, simd => for (row, output) in rows.zip(outputs.chunks_mut(columns)) {
            let (input, mask) = (&inputs[row * columns..][..columns], MaskRows::one(simd, mask, row));
            for at in vector_starts(columns) {
                store(load(simd, input, at) * mask.factors(counting(simd, at)), output, at);
            }
        });
    });
    Ok(())
}
