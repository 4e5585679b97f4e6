//! One body serves two layouts. With many classes a vector holds 16 classes of one row, and with few
//! it holds one class of 16 rows. What is known of a row is a vector in both: the same value in every
//! lane, or one lane a row.

use std::ops::Range;

use super::{LOWEST_SCORE, SoftmaxKl, Target};
use crate::device::cpu::math::{at_least, exp, ln};
use crate::device::cpu::memory::{Line, floats, with_scratch};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, optional, row_tasks, rows_per_task, vectorize};
use crate::{Result, Tensor};

/// Up to this many classes, rows go in the lanes.
const FEW_CLASSES: usize = 24;

pub(super) fn forward(
    cpu: &Cpu,
    logits: &Tensor,
    target: Target,
    settings: SoftmaxKl,
    losses: &mut Tensor,
    slopes: Option<&mut Tensor>,
) -> Result<()> {
    let classes = logits.columns();
    // A row fetches the next while it computes, so a task has several if the threads still have enough.
    let size = rows_per_task(4 * classes).max((logits.rows() / (4 * cpu.threads())).min(32));
    let slopes = optional(slopes.map(|all| all.f32s_mut().chunks_mut(size * classes)));
    let tasks = pieces(logits.rows(), size).zip(losses.f32s_mut().chunks_mut(size)).zip(slopes);
    let problem = Problem { logits: logits.f32s(), classes, target, settings };
    cpu.each(4 * logits.count(), tasks, |((rows, losses), slopes)| match classes <= FEW_CLASSES {
        true => problem.solve::<LANES>(cpu, rows, losses, slopes),
        false => problem.solve::<1>(cpu, rows, losses, slopes),
    });
    Ok(())
}

pub(super) fn scale_rows(cpu: &Cpu, slopes: &mut Tensor, factors: &Tensor) -> Result<()> {
    let (classes, factors) = (slopes.columns(), factors.f32s());
    let changed = factors.iter().filter(|&&factor| factor != 1.0).count();
    cpu.each(changed * classes, row_tasks(slopes.f32s_mut(), classes), |(rows, slopes)| {
        let rows = factors[rows].iter().zip(slopes.chunks_mut(classes)).filter(|(factor, _)| **factor != 1.0);
        vectorize!(cpu.simd, _simd => for (factor, row) in rows {
            row.iter_mut().for_each(|slope| *slope *= factor);
        });
    });
    Ok(())
}

struct Problem<'a> {
    logits: &'a [f32],
    classes: usize,
    target: Target<'a>,
    settings: SoftmaxKl<'a>,
}

impl Problem<'_> {
    fn solve<const ROWS: usize>(&self, cpu: &Cpu, rows: Range<usize>, losses: &mut [f32], slopes: Option<&mut [f32]>) {
        let lines = if ROWS == 1 { self.classes.div_ceil(LANES) } else { self.classes };
        let slopes = optional(slopes.map(|all| all.chunks_mut(ROWS * self.classes)));
        with_scratch([lines; 2], |[scores, targets]| {
            vectorize!(cpu.simd, simd => for ((index, losses), slopes) in losses.chunks_mut(ROWS).enumerate().zip(slopes) {
                let first = rows.start + index * ROWS;
                let group = Group::<_, ROWS> { simd, first, rows: losses.len(), classes: self.classes };
                store(group.solve(self, scores, targets, slopes), losses, 0);
            });
        });
    }
}

/// The rows that are solved together: one, or one in each lane.
#[derive(Clone, Copy)]
struct Group<S, const ROWS: usize> {
    simd: S,
    first: usize,
    rows: usize,
    classes: usize,
}

/// `(score − most) · factor`, with the floor that keeps -∞ out of sums.
#[inline(always)]
fn shifted<S: Simd>(line: &Line, most: Floats<S>, factor: f32) -> Floats<S> {
    at_least((line.floats(most.simd) - most) * factor, LOWEST_SCORE)
}

impl<S: Simd, const ROWS: usize> Group<S, ROWS> {
    #[inline(always)]
    fn total(self, sums: Floats<S>) -> Floats<S> {
        if ROWS == 1 { splat(self.simd, sums.reduce_sum()) } else { sums }
    }

    /// The class in each lane of a line.
    #[inline(always)]
    fn classes_of(self, line: usize) -> Words<S> {
        if ROWS == 1 { counting(self.simd, line * LANES) } else { Words::splat(self.simd, line as u32) }
    }

    /// The group's part of a list with a value for each row.
    #[inline(always)]
    fn of_rows(self, values: &[f32]) -> Floats<S> {
        if ROWS == 1 { splat(self.simd, values[self.first]) } else { load(self.simd, values, self.first) }
    }

    /// Copies the group's rows into `lines`, or their logarithms, and returns each row's largest.
    /// Only lanes past the last class stay -∞, so a row of -∞ is uniform over its classes.
    #[inline(always)]
    fn stage(self, matrix: &[f32], logarithm: bool, lines: &mut [Line]) -> Floats<S> {
        let (simd, values) = (self.simd, &matrix[self.first * self.classes..][..self.rows * self.classes]);
        if ROWS > 1 {
            let columns = floats(lines);
            for (lane, row) in values.chunks_exact(self.classes).enumerate() {
                row.iter().enumerate().for_each(|(class, &value)| columns[class * LANES + lane] = value);
            }
        }
        let lowest = splat(simd, f32::NEG_INFINITY);
        let mut most = lowest;
        for (index, line) in lines.iter_mut().enumerate() {
            let value = if ROWS == 1 { load(simd, values, index * LANES) } else { line.floats(simd) };
            let value = at_least(if logarithm { ln(value) } else { value }, f32::MIN);
            let value = self.classes_of(index).simd_lt(self.classes as u32).select(value, lowest);
            line.set(value);
            most = most.max(value);
        }
        if ROWS == 1 { splat(simd, most.reduce_max()) } else { most }
    }

    /// The first class that has its row's largest value, and NaN in a row that holds one, or else 0.
    #[inline(always)]
    fn likeliest(self, lines: &[Line], most: Floats<S>) -> (Words<S>, Floats<S>) {
        let (mut first, mut poison) = (Words::splat(self.simd, u32::MAX), splat(self.simd, 0.0));
        for (index, line) in lines.iter().enumerate().rev() {
            first = line.floats(self.simd).simd_eq(most).select(self.classes_of(index), first);
            poison = shifted(line, most, 1.0).mul_add(0.0, poison);
        }
        (if ROWS == 1 { Words::splat(self.simd, first.reduce_min()) } else { first }, self.total(poison))
    }

    #[inline(always)]
    fn solve(
        self,
        problem: &Problem,
        scores: &mut [Line],
        targets: &mut [Line],
        slopes: Option<&mut [f32]>,
    ) -> Floats<S> {
        let (simd, settings, zero) = (self.simd, problem.settings, splat(self.simd, 0.0));
        let mut weight = splat(simd, settings.scale);
        if let Some(weights) = settings.weights {
            weight *= self.of_rows(weights);
        }
        let (mut label, mut target_most) = (None, zero);
        match problem.target {
            Target::Labels(labels) => label = Some(self.of_rows(bytemuck::cast_slice(labels)).to_bits()),
            Target::Probabilities(tensor) | Target::Logits(tensor) => {
                target_most = self.stage(tensor.f32s(), matches!(problem.target, Target::Probabilities(_)), targets);
                if settings.threshold > 0.0 {
                    let mut sum = zero;
                    for line in targets.iter() {
                        sum += exp(shifted(line, target_most, 1.0));
                    }
                    weight = self.total(sum).recip().simd_lt(settings.threshold).select(zero, weight);
                }
                if settings.target_temperature == 0.0 {
                    let (likeliest, poison) = self.likeliest(targets, target_most);
                    (label, weight) = (Some(likeliest), weight + poison);
                }
            }
        }

        // Both sets of lines become unnormalised probabilities.
        let most = self.stage(problem.logits, false, scores);
        let (factor, target_factor) = (settings.temperature.recip(), settings.target_temperature.recip());
        let (mut sum, mut target_sum, mut gap) = (zero, zero, zero);
        // Memory would idle during this pass, so it fetches the next rows and the place of the gradient.
        let next = |matrix: &[f32]| matrix.as_ptr().wrapping_add((self.first + ROWS) * self.classes);
        let next_logits = next(problem.logits);
        let upcoming = [
            next_logits,
            match problem.target {
                Target::Labels(_) => next_logits,
                Target::Probabilities(tensor) | Target::Logits(tensor) => next(tensor.f32s()),
            },
            slopes.as_deref().map_or(next_logits, <[f32]>::as_ptr),
        ];
        for (index, (line, target_line)) in scores.iter_mut().zip(targets.iter_mut()).enumerate() {
            upcoming.iter().for_each(|start| prefetch(start.wrapping_add(index * LANES)));
            let score = shifted(line, most, factor);
            let (target_score, target_mass) = match label {
                Some(label) => (zero, self.classes_of(index).simd_eq(label).select(splat(simd, 1.0), zero)),
                None => {
                    let target_score = shifted(target_line, target_most, target_factor);
                    (target_score, exp(target_score))
                }
            };
            let mass = exp(score);
            (sum, target_sum, gap) =
                (sum + mass, target_sum + target_mass, target_mass.mul_add(target_score - score, gap));
            line.set(mass);
            target_line.set(target_mass);
        }
        let (sum, target_sum) = (self.total(sum), self.total(target_sum));

        if let Some(slopes) = slopes {
            let (share, target_share) = (weight * factor / sum, weight * factor / target_sum);
            for (index, (line, target_line)) in scores.iter_mut().zip(targets.iter()).enumerate() {
                let slope = line.floats(simd).mul_sub(share, target_line.floats(simd) * target_share);
                if ROWS == 1 { store(slope, slopes, index * LANES) } else { line.set(slope) }
            }
            if ROWS > 1 {
                let columns = floats(scores);
                for (lane, row) in slopes.chunks_exact_mut(self.classes).enumerate() {
                    row.iter_mut().enumerate().for_each(|(class, slope)| *slope = columns[class * LANES + lane]);
                }
            }
        }
        weight * (self.total(gap) / target_sum + ln(sum / target_sum))
    }
}
