use super::HIGHEST_LOG_VARIANCE;
use crate::device::cpu::math::{at_least, exp};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::{Result, Tensor};

const TASK: usize = 1 << 14;

/// Where each task starts, with its part of both outputs.
fn tasks([first, second]: &mut [Tensor; 2]) -> impl Iterator<Item = (usize, (&mut [f32], &mut [f32]))> {
    (0..).step_by(TASK).zip(first.f32s_mut().chunks_mut(TASK).zip(second.f32s_mut().chunks_mut(TASK)))
}

#[inline(always)]
fn deviation_of<S: Simd>(log_variance: Floats<S>) -> Floats<S> {
    exp(at_least(-log_variance, -HIGHEST_LOG_VARIANCE) * -0.5)
}

pub(super) fn forward(cpu: &Cpu, inputs: &[Tensor; 3], outputs: &mut [Tensor; 2]) -> Result<()> {
    cpu.each(inputs[0].count(), tasks(outputs), |(start, (draws, divergences))| {
        let [means, log_variances, noise] = inputs.each_ref().map(|input| &input.f32s()[start..]);
        vectorize!(cpu.simd, simd => for at in vector_starts(draws.len()) {
            let (mean, log_variance) = (load(simd, means, at), load(simd, log_variances, at));
            let deviation = deviation_of(log_variance);
            store(deviation.mul_add(load(simd, noise, at), mean), draws, at);
            store(mean.mul_add(mean, deviation.mul_sub(deviation, 1.0) - log_variance) * 0.5, divergences, at);
        });
    });
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    inputs: &[Tensor; 3],
    gradients: &[Tensor; 2],
    results: &mut [Tensor; 2],
) -> Result<()> {
    cpu.each(inputs[0].count(), tasks(results), |(start, (of_means, of_log_variances))| {
        let [means, log_variances, noise] = inputs.each_ref().map(|input| &input.f32s()[start..]);
        let [of_draws, of_divergences] = gradients.each_ref().map(|gradient| &gradient.f32s()[start..]);
        vectorize!(cpu.simd, simd => for at in vector_starts(of_means.len()) {
            let (of_draw, of_divergence) = (load(simd, of_draws, at), load(simd, of_divergences, at));
            let deviation = deviation_of(load(simd, log_variances, at));
            let through_draw = of_draw * load(simd, noise, at) * deviation;
            store(of_divergence.mul_add(load(simd, means, at), of_draw), of_means, at);
            store(of_divergence.mul_add(deviation.mul_sub(deviation, 1.0), through_draw) * 0.5, of_log_variances, at);
        });
    });
    Ok(())
}
