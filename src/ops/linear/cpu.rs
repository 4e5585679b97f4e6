use super::Layer;
use crate::device::cpu::gemm::{Epilogue, Factor};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, rows_per_task, vectorize};
use crate::{Result, Tensor};

pub(super) fn forward(
    cpu: &Cpu,
    input: &Tensor,
    layer: Layer,
    output: &mut Tensor,
    slopes: Option<&mut Tensor>,
) -> Result<()> {
    let Layer { weight, bias, activation, weight_lasts } = layer;
    let right = match weight_lasts {
        true => Factor::Packed(weight.derived(|| cpu.pack_for(cpu.prediction, weight.operand()))?),
        false => Factor::Unpacked(weight.operand()),
    };
    let (bias, slopes) = (bias.map(Tensor::f32s), slopes.map(Tensor::elements_mut));
    cpu.matmul(input.operand(), right, Epilogue { output: output.elements_mut(), add: false, bias, activation, slopes })
}

pub(super) fn weight_gradient(cpu: &Cpu, gradient: &Tensor, input: &Tensor, sum: &mut Tensor, add: bool) -> Result<()> {
    let right = Factor::Unpacked(input.operand().transposed());
    cpu.matmul(gradient.operand().transposed(), right, Epilogue::plain(sum.elements_mut(), add))
}

pub(super) fn input_gradient(cpu: &Cpu, gradient: &Tensor, weight: &Tensor, sum: &mut Tensor, add: bool) -> Result<()> {
    cpu.matmul(
        gradient.operand(),
        Factor::Unpacked(weight.operand().transposed()),
        Epilogue::plain(sum.elements_mut(), add),
    )
}

/// Multiplies the gradient by the slopes in place, and sums its columns on the way.
pub(super) fn multiply_by_slopes(
    cpu: &Cpu,
    gradient: &mut Tensor,
    slopes: &Tensor,
    sums: Option<&mut Tensor>,
) -> Result<()> {
    let (rows, columns, size) = (slopes.rows(), slopes.columns(), rows_per_task(slopes.columns()));
    let tasks = pieces(rows, size).zip(gradient.elements_mut().chunks(size * columns));
    let totals = cpu.sum_of_tasks(slopes.count(), rows.div_ceil(size), columns, tasks, |(rows, gradients), sums| {
        let slopes = slopes.elements();
        vectorize!(cpu.simd, simd => for (row, mut gradient) in rows.zip(gradients.chunks(columns)) {
            let slopes = slopes.slice(row * columns..(row + 1) * columns);
            for at in vector_starts(columns) {
                let product = gradient.load(simd, at) * slopes.load(simd, at);
                gradient.store(product, at);
                store(load(simd, sums, at) + product, sums, at);
            }
        });
    })?;
    if let Some(sums) = sums {
        sums.f32s_mut().copy_from_slice(cpu.view(&totals));
    }
    Ok(())
}

pub(super) fn column_sums(cpu: &Cpu, gradient: &Tensor, sums: &mut Tensor) -> Result<()> {
    let (rows, columns, size) = (gradient.rows(), gradient.columns(), rows_per_task(gradient.columns()));
    let totals =
        cpu.sum_of_tasks(gradient.count(), rows.div_ceil(size), columns, pieces(rows, size), |rows, sums| {
            let gradients = gradient.elements();
            vectorize!(cpu.simd, simd => for row in rows {
                let gradient = gradients.slice(row * columns..(row + 1) * columns);
                for at in vector_starts(columns) {
                    store(load(simd, sums, at) + gradient.load(simd, at), sums, at);
                }
            });
        })?;
    sums.f32s_mut().copy_from_slice(cpu.view(&totals));
    Ok(())
}
