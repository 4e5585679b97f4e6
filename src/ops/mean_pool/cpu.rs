use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::{Result, Sequences, Tensor};

pub(super) fn forward(cpu: &Cpu, input: &Tensor, sequences: &Sequences, output: &mut Tensor) -> Result<()> {
    let (columns, inputs) = (input.columns(), input.f32s());
    cpu.each(input.count(), sequences.ranges().zip(output.f32s_mut().chunks_mut(columns.max(1))), |(rows, mean)| {
        mean.fill(0.0);
        vectorize!(cpu.simd, simd => {
            for row in rows.clone() {
                add_to(simd, mean, &inputs[row * columns..][..columns]);
            }
            mean.iter_mut().for_each(|sum| *sum /= rows.len().max(1) as f32);
        });
    });
    Ok(())
}

pub(super) fn backward(cpu: &Cpu, gradient: &Tensor, sequences: &Sequences, spread: &mut Tensor) -> Result<()> {
    let (columns, count) = (gradient.columns(), spread.count());
    let mut rest = spread.f32s_mut();
    let parts = sequences.ranges().filter_map(|rows| Some((rows.len(), rest.split_off_mut(..rows.len() * columns)?)));
    cpu.each(count, parts.zip(gradient.f32s().chunks(columns.max(1))), |((length, rows), gradient)| {
        let share = 1.0 / length as f32;
        vectorize!(cpu.simd, simd => for row in rows.chunks_mut(columns) {
            for at in vector_starts(columns) {
                store(load(simd, gradient, at) * share, row, at);
            }
        });
    });
    Ok(())
}
