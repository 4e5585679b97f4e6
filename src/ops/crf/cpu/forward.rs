//! The forward recursion, and Viterbi's way back.
//!
//! A step's history is its message, `width` lines of logarithms whose largest is 0, and then `width`
//! lines with the reciprocals of the sums that it came from, or [`EXACT`].

use super::tables::{Tables, numbers, product};
use crate::device::cpu::math::{at_least, exp, ln};
use crate::device::cpu::memory::Line;
use crate::device::cpu::vector::*;
use crate::ops::crf::LOWEST_SCORE;

/// Terms below 2e-38 underflow. Against a sum of at least this, a thousand of them are a rounding error.
const SMALLEST_TRUSTED_SUM: f32 = 1e-27;

/// Marks a line whose sums were too small to trust, and were taken as logarithms.
pub(super) const EXACT: f32 = -1.0;

/// For each lane's tag, the best score of arriving there, and the sum of `e^(score − best)`, which is
/// 1 where nothing arrives.
#[inline(always)]
pub(super) fn exact_arrivals<S: Simd>(simd: S, message: &[Line], scores: &[Line]) -> (Floats<S>, Floats<S>) {
    let best = product::<S, true>(simd, message, scores);
    let (shift, mut sum) = (at_least(best, f32::MIN), splat(simd, 0.0));
    for (&before, line) in numbers(message).iter().zip(scores) {
        sum += exp(line.floats(simd) + before - shift);
    }
    (best, at_least(sum, 1.0))
}

/// Writes `e^(message + ends − best)` to `powers`, and returns `best` and their sum.
#[inline(always)]
pub(super) fn finish<S: Simd>(simd: S, message: &[Line], ends: &[Line], powers: &mut [Line]) -> (f32, f32) {
    let (best, mut sum) = (best_of_sums(simd, message.iter().zip(ends)), splat(simd, 0.0));
    for ((line, end), power) in message.iter().zip(ends).zip(powers) {
        power.set(exp(line.floats(simd) + end.floats(simd) - best));
        sum += power.floats(simd);
    }
    (best, sum.reduce_sum())
}

#[inline(always)]
fn best_of_sums<'a, S: Simd>(simd: S, pairs: impl Iterator<Item = (&'a Line, &'a Line)>) -> f32 {
    let mut best = splat(simd, f32::NEG_INFINITY);
    for (left, right) in pairs {
        best = best.max(left.floats(simd) + right.floats(simd));
    }
    best.reduce_max()
}

/// The tag with the largest `message + scores`, the first of equals.
#[inline(always)]
fn best_tag<'a, S: Simd>(simd: S, message: &'a [Line], scores: impl Iterator<Item = &'a Line> + Clone) -> usize {
    let best = best_of_sums(simd, message.iter().zip(scores.clone()));
    for (panel, (line, score)) in message.iter().zip(scores).enumerate() {
        let lanes = (line.floats(simd) + score.floats(simd)).simd_eq(best).to_bitmask();
        if lanes != 0 {
            return panel * LANES + lanes.trailing_zeros() as usize;
        }
    }
    0
}

/// One sequence that is not empty.
pub(super) struct Forward<'a> {
    pub(super) tables: &'a Tables,
    /// Those of the whole batch.
    pub(super) emissions: &'a [f32],
    pub(super) rows: &'a [u32],
    pub(super) history: &'a mut [Line],
    /// Two vectors.
    pub(super) scratch: &'a mut [Line],
}

impl Forward<'_> {
    /// Writes the history. Returns `-ln P(gold)` if there is a gold path, and NaN if a score is NaN or +∞.
    #[inline(always)]
    pub(super) fn run<S: Simd, const BEST: bool>(&mut self, simd: S, gold: &[u32]) -> f32 {
        let (tables, width, lowest) = (self.tables, self.tables.width, splat(simd, f32::NEG_INFINITY));
        let (emitted, powers) = self.scratch.split_at_mut(width);
        let (mut loss, mut poison) = (0.0_f64, splat(simd, tables.poison));
        let (mut before, mut gold_before): (&[Line], _) = (&[], None);
        for (step, (&row, history)) in self.rows.iter().zip(self.history.chunks_exact_mut(2 * width)).enumerate() {
            let mut most = splat(simd, f32::MIN);
            for (line, at) in emitted.iter_mut().zip(vector_starts(tables.tags)) {
                let given = at_least(load(simd, self.emissions, row as usize * tables.tags + at), f32::MIN);
                line.set(inside(simd, at, tables.tags).select(given, lowest));
                most = most.max(line.floats(simd));
            }
            let (most, mut best) = (most.reduce_max(), lowest);
            let (message, reciprocals) = history.split_at_mut(width);
            for panel in 0..width {
                let emission = at_least(emitted[panel].floats(simd) - most, LOWEST_SCORE);
                emitted[panel].set(emission);
                poison = emission.mul_add(0.0, poison);
                let arrival = if step == 0 {
                    tables.starts[panel].floats(simd)
                } else if BEST {
                    product::<S, true>(simd, before, tables.scores.panel(panel))
                } else {
                    summed_arrivals(simd, tables, panel, [before, powers], &mut reciprocals[panel])
                };
                message[panel].set(arrival + emission);
                best = best.max(arrival + emission);
            }
            let best = best.reduce_max();
            for (line, power) in message.iter_mut().zip(powers.iter_mut()) {
                line.set(line.floats(simd) - best);
                if !BEST {
                    power.set(exp(line.floats(simd)));
                }
            }
            if let Some(tag) = gold.get(step).map(|&tag| tag as usize) {
                loss += f64::from(best) - f64::from(numbers(emitted)[tag]) - f64::from(tables.score(gold_before, tag));
                gold_before = Some(tag);
            }
            before = message;
        }
        if let Some(tag) = gold_before {
            let (best, sum) = finish(simd, before, &tables.ends, powers);
            loss += f64::from(best) - f64::from(numbers(&tables.ends)[tag]) + f64::from(ln(splat(simd, sum))[0]);
        }
        loss.max(0.0) as f32 + poison.reduce_sum()
    }

    /// Writes each step's best tag. No pointers are kept: each choice is made again from its message.
    #[inline(always)]
    pub(super) fn best_path<S: Simd>(&mut self, simd: S, path: &mut [f32]) {
        let (poison, tables) = (self.run::<S, true>(simd, &[]), self.tables);
        if poison.is_nan() {
            return path.fill(poison);
        }
        let mut next = None;
        for (place, history) in path.iter_mut().zip(self.history.chunks_exact(2 * tables.width)).rev() {
            let message = &history[..tables.width];
            let tag = match next {
                None => best_tag(simd, message, tables.ends.iter()),
                Some(next) => {
                    best_tag(simd, message, (0..tables.width).map(|panel| &tables.transposed.panel(panel)[next]))
                }
            };
            (*place, next) = (tag as f32, Some(tag));
        }
    }
}

/// `ln Σ e^(message + score)` for a panel's tags: as a product of powers, unless that underflows.
#[inline(always)]
fn summed_arrivals<S: Simd>(
    simd: S,
    tables: &Tables,
    panel: usize,
    [message, powers]: [&[Line]; 2],
    reciprocals: &mut Line,
) -> Floats<S> {
    let (peak, one) = (tables.peaks[panel].floats(simd), splat(simd, 1.0));
    let sum =
        peak.simd_eq(f32::NEG_INFINITY).select(one, product::<S, false>(simd, powers, tables.powers.panel(panel)));
    if sum.simd_lt(SMALLEST_TRUSTED_SUM).any_true() {
        reciprocals.set(splat(simd, EXACT));
        let (best, sum) = exact_arrivals(simd, message, tables.scores.panel(panel));
        return best + ln(sum);
    }
    reciprocals.set(one / sum);
    peak + ln(sum)
}
