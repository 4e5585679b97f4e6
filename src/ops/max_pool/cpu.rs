use crate::device::cpu::{Cpu, vectorize};
use crate::{Result, Sequences, Tensor};

/// Writes the columns of `output` from `offset` on.
pub(super) fn forward(
    cpu: &Cpu,
    input: &Tensor,
    sequences: &Sequences,
    output: &mut Tensor,
    offset: usize,
) -> Result<()> {
    let (columns, stride, inputs) = (input.columns(), output.columns(), input.f32s());
    cpu.each(input.count(), sequences.ranges().zip(output.f32s_mut().chunks_mut(stride)), |(rows, maxima)| {
        let maxima = &mut maxima[offset..][..columns];
        maxima.fill(if rows.is_empty() { 0.0 } else { f32::NEG_INFINITY });
        vectorize!(cpu.simd, _simd => for row in inputs[rows.start * columns..rows.end * columns].chunks(columns) {
            for (maximum, &value) in maxima.iter_mut().zip(row) {
                *maximum = if value > *maximum || value.is_nan() { value } else { *maximum };
            }
        });
    });
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    input: &Tensor,
    sequences: &Sequences,
    [maxima, gradient]: [&Tensor; 2],
    offset: usize,
    spread: &mut Tensor,
) -> Result<()> {
    let (columns, stride, mut rest) = (input.columns(), maxima.columns(), spread.f32s_mut());
    let parts = sequences.ranges().filter_map(|rows| Some((rows.start, rest.split_off_mut(..rows.len() * columns)?)));
    let (inputs, pooled) = (input.f32s(), maxima.f32s().chunks(stride).zip(gradient.f32s().chunks(stride)));
    cpu.each(input.count(), parts.zip(pooled), |((start, spread), (maxima, gradient))| {
        let mut unspent = gradient[offset..][..columns].to_vec();
        let rows = spread.chunks_mut(columns).zip(inputs[start * columns..].chunks(columns));
        vectorize!(cpu.simd, _simd => for (shares, values) in rows {
            for (((share, value), maximum), unspent) in shares.iter_mut().zip(values).zip(&maxima[offset..]).zip(&mut unspent) {
                (*share, *unspent) = if value < maximum { (0.0, *unspent) } else { (*unspent, 0.0) };
            }
        });
    });
    Ok(())
}
