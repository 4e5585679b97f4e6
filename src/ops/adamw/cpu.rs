use super::{AdamW, Factors, SMALLEST_MOMENT, Update};
use crate::Result;
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};

const TASK_ELEMENTS: usize = 1 << 16;

pub(super) fn step(cpu: &Cpu, updates: &mut [Update], settings: AdamW) -> Result<f32> {
    let count = updates.iter().map(|update| update.gradient.count()).sum();
    let norm = gradient_norm(cpu, updates, count);
    if !norm.is_finite() {
        return Ok(norm);
    }
    let clip = settings.clip(norm);
    let [(old_mean, new_mean), (old_square, new_square)] =
        [settings.beta1, settings.beta2].map(|beta| (beta as f32, (1.0 - beta) as f32));

    let tasks = updates.iter_mut().flat_map(|update| {
        let factors = update.factors(settings);
        let [values, means, squares] = [&mut *update.value, &mut *update.mean, &mut *update.square]
            .map(|all| all.f32s_mut().chunks_mut(TASK_ELEMENTS));
        values
            .zip(update.gradient.f32s().chunks(TASK_ELEMENTS))
            .zip(means.zip(squares))
            .map(move |task| (task, factors))
    });
    cpu.each(2 * count, tasks, |(((values, gradients), (means, squares)), Factors { keep, rate, root_factor })| {
        vectorize!(cpu.simd, simd => for at in vector_starts(values.len()) {
            let gradient = load(simd, gradients, at) * clip;
            let mean = flushed(load(simd, means, at).mul_add(old_mean, gradient * new_mean));
            let square = flushed(load(simd, squares, at).mul_add(old_square, gradient * gradient * new_square));
            let direction = mean / square.sqrt().mul_add(root_factor, settings.epsilon);
            store(direction.mul_add(-rate, load(simd, values, at) * keep), values, at);
            store(mean, means, at);
            store(square, squares, at);
        });
    });
    Ok(norm)
}

#[inline(always)]
fn flushed<S: Simd>(moment: Floats<S>) -> Floats<S> {
    moment.abs().simd_lt(SMALLEST_MOMENT).select(splat(moment.simd, 0.0), moment)
}

fn gradient_norm(cpu: &Cpu, updates: &[Update], count: usize) -> f32 {
    let chunks = updates.iter().flat_map(|update| update.gradient.f32s().chunks(TASK_ELEMENTS));
    let mut sums = vec![0.0; chunks.clone().count()];
    cpu.each(count, chunks.zip(&mut sums), |(gradients, sum)| {
        *sum = vectorize!(cpu.simd, simd => {
            // Two sums, so that the additions do not wait for each other.
            let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
            for pair in gradients.chunks(2 * LANES) {
                let (first, second) = (load(simd, pair, 0), load(simd, pair, LANES));
                (even, odd) = (first.mul_add(first, even), second.mul_add(second, odd));
            }
            f64::from((even + odd).reduce_sum())
        });
    });
    sums.iter().sum::<f64>().sqrt() as f32
}
