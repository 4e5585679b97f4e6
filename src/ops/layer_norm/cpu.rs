use super::{Gradients, LayerNorm, Saved};
use crate::device::cpu::math::MaskRows;
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, optional, row_tasks, rows_per_task, vectorize};
use crate::random::DropoutMask;
use crate::{Result, Tensor};

pub(super) fn forward(
    cpu: &Cpu,
    input: &Tensor,
    settings: LayerNorm,
    output: &mut Tensor,
    saved: Option<&mut Saved>,
) -> Result<()> {
    let (columns, size) = (input.columns(), rows_per_task(input.columns()));
    let (inputs, residuals) = (input.f32s(), settings.residual.map(Tensor::f32s));
    let (weight, bias) = (&settings.weight.f32s()[..columns], &settings.bias.f32s()[..columns]);
    let saved = saved.map(|Saved { normalised, inverse_deviations }| {
        normalised.f32s_mut().chunks_mut(size * columns).zip(inverse_deviations.f32s_mut().chunks_mut(size))
    });
    let tasks = row_tasks(output.f32s_mut(), columns).zip(optional(saved));
    cpu.each(2 * input.count(), tasks, |((rows, outputs), saved)| {
        let saved = optional(saved.map(|(normalised, deviations)| normalised.chunks_mut(columns).zip(deviations)));
        vectorize!(cpu.simd, simd => for ((row, output), mut saved) in rows.zip(outputs.chunks_exact_mut(columns)).zip(saved) {
            let (input, residual) = (&inputs[row * columns..][..columns], residuals.map(|all| &all[row * columns..][..columns]));
            let (mask, zero) = (MaskRows::one(simd, &settings.dropout, row), splat(simd, 0.0));
            let mut total = zero;
            for at in vector_starts(columns) {
                let mut sum = load(simd, input, at) * mask.factors(counting(simd, at));
                if let Some(residual) = residual {
                    sum += load(simd, residual, at);
                }
                store(sum, output, at);
                total += sum;
            }
            let mean = total.reduce_sum() / columns as f32;
            let mut squares = zero;
            for at in vector_starts(columns) {
                let centred = inside(simd, at, columns).select(load(simd, output, at) - mean, zero);
                squares = centred.mul_add(centred, squares);
            }
            let inverse_deviation = 1.0 / (squares.reduce_sum() / columns as f32 + settings.epsilon).sqrt();
            for at in vector_starts(columns) {
                let normalised = (load(simd, output, at) - mean) * inverse_deviation;
                store(normalised.mul_add(load(simd, weight, at), load(simd, bias, at)), output, at);
                if let Some((kept, _)) = &mut saved {
                    store(normalised, kept, at);
                }
            }
            if let Some((_, kept)) = saved {
                *kept = inverse_deviation;
            }
        });
    });
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    gradient: &Tensor,
    saved: &Saved,
    weight: &Tensor,
    dropout: &DropoutMask,
    results: &mut Gradients,
) -> Result<()> {
    let (columns, size) = (gradient.columns(), rows_per_task(gradient.columns()));
    let (gradients, weight) = (gradient.f32s(), &weight.f32s()[..columns]);
    let (normalised, inverse_deviations) = (saved.normalised.f32s(), saved.inverse_deviations.f32s());
    let dropped = optional(results.dropped.as_mut().map(|all| all.f32s_mut().chunks_mut(size * columns)));
    let (tasks, count) = (row_tasks(results.sum.f32s_mut(), columns).zip(dropped), gradient.rows().div_ceil(size));
    let totals = cpu.sum_of_tasks(2 * gradient.count(), count, 2 * columns, tasks, |((rows, sums), dropped), totals| {
        let (weight_total, bias_total) = totals.split_at_mut(columns);
        let dropped = optional(dropped.map(|rows| rows.chunks_mut(columns)));
        vectorize!(cpu.simd, simd => for ((row, sum), mut dropped) in rows.zip(sums.chunks_exact_mut(columns)).zip(dropped) {
            let (gradient, normalised) = (&gradients[row * columns..][..columns], &normalised[row * columns..][..columns]);
            let (mut total, mut along) = (splat(simd, 0.0), splat(simd, 0.0));
            for at in vector_starts(columns) {
                let (gradient, normalised) = (load(simd, gradient, at), load(simd, normalised, at));
                store(gradient.mul_add(normalised, load(simd, weight_total, at)), weight_total, at);
                store(gradient + load(simd, bias_total, at), bias_total, at);
                let weighted = gradient * load(simd, weight, at);
                total += weighted;
                along = weighted.mul_add(normalised, along);
            }
            let (mean, along) = (total.reduce_sum() / columns as f32, along.reduce_sum() / columns as f32);
            let mask = MaskRows::one(simd, dropout, row);
            for at in vector_starts(columns) {
                let weighted = load(simd, gradient, at) * load(simd, weight, at);
                let result = (weighted - load(simd, normalised, at).mul_add(along, mean)) * inverse_deviations[row];
                store(result, sum, at);
                if let Some(dropped) = &mut dropped {
                    store(result * mask.factors(counting(simd, at)), dropped, at);
                }
            }
        });
    })?;
    let (weight_total, bias_total) = cpu.view(&totals).split_at(columns);
    results.weight.f32s_mut().copy_from_slice(weight_total);
    results.bias.f32s_mut().copy_from_slice(bias_total);
    Ok(())
}
