use std::ops::Range;

use crate::device::cpu::vector::add_to;
use crate::device::cpu::{Cpu, row_tasks, vectorize};
use crate::{Result, Sequences, Tensor};

/// The rows of `row`'s sequence that lie at most `before` before it and `after` after it.
fn neighbours(sequences: &Sequences, row: usize, before: usize, after: usize) -> Range<usize> {
    let offsets = sequences.offsets();
    let next = offsets.partition_point(|&offset| offset as usize <= row);
    row.saturating_sub(before).max(offsets[next - 1] as usize)..(row + after + 1).min(offsets[next] as usize)
}

pub(super) fn forward(
    cpu: &Cpu,
    input: &Tensor,
    sequences: &Sequences,
    width: usize,
    output: &mut Tensor,
) -> Result<()> {
    let (columns, inputs, lead) = (input.columns(), input.f32s(), (width - 1) / 2);
    cpu.each(output.count(), row_tasks(output.f32s_mut(), width * columns), |(rows, outputs)| {
        for (row, output) in rows.zip(outputs.chunks_mut(width * columns)) {
            let read = neighbours(sequences, row, lead, width / 2);
            let (before, rest) = output.split_at_mut((read.start + lead - row) * columns);
            let (inside, after) = rest.split_at_mut(read.len() * columns);
            before.fill(0.0);
            inside.copy_from_slice(&inputs[read.start * columns..read.end * columns]);
            after.fill(0.0);
        }
    });
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    gradient: &Tensor,
    sequences: &Sequences,
    width: usize,
    sums: &mut Tensor,
) -> Result<()> {
    let (columns, gradients, lead) = (sums.columns(), gradient.f32s(), (width - 1) / 2);
    cpu.each(gradient.count(), row_tasks(sums.f32s_mut(), columns), |(rows, sums)| {
        sums.fill(0.0);
        vectorize!(cpu.simd, simd => for (row, sum) in rows.zip(sums.chunks_mut(columns)) {
            for reader in neighbours(sequences, row, width / 2, lead) {
                add_to(simd, sum, &gradients[(reader * width + row + lead - reader) * columns..][..columns]);
            }
        });
    });
    Ok(())
}
