//! The backward recursion, on probabilities: each step hands its marginals to the step before, in
//! proportion to what each tag there gave to the forward sums.

use super::forward::{EXACT, exact_arrivals, finish};
use super::tables::{IN_FLIGHT, Tables, numbers, product};
use crate::device::cpu::math::{at_least, exp};
use crate::device::cpu::memory::{Line, floats};
use crate::device::cpu::vector::*;

/// The steps whose transitions are counted in one product.
pub(super) const CHUNK: usize = 64;

/// One sequence that is not empty.
pub(super) struct Backward<'a> {
    pub(super) tables: &'a Tables,
    pub(super) rows: &'a [u32],
    pub(super) history: &'a [Line],
    /// The result's rows, from `first_row` on.
    pub(super) result: &'a mut [f32],
    pub(super) first_row: usize,
    /// `2 · CHUNK + 2` vectors.
    pub(super) scratch: &'a mut [Line],
}

/// What turns marginals into gradients.
pub(super) struct Slopes<'a> {
    pub(super) gold: &'a [u32],
    pub(super) factor: f32,
    /// The gradient of the transitions between tags, in panels.
    pub(super) between: &'a mut [Line],
    /// A chunk's exact counts less its gold ones, in panels. They cancel before `factor` rounds them.
    pub(super) pending: &'a mut [Line],
    /// The gradient of the starts and ends, in the layout of the transitions.
    pub(super) edges: &'a mut [f32],
}

impl Backward<'_> {
    /// Writes the marginals, or with `slopes` the emissions' gradient, and adds to the transitions'.
    #[inline(always)]
    pub(super) fn run<S: Simd>(&mut self, simd: S, mut slopes: Option<Slopes>) {
        let (tables, tags, width, zero) = (self.tables, self.tables.tags, self.tables.width, splat(simd, 0.0));
        let (marginals, rest) = self.scratch.split_at_mut(width);
        let (handed, rest) = rest.split_at_mut(width);
        let (all_ratios, all_powers) = rest.split_at_mut(CHUNK * width);
        let (length, factor) = (self.rows.len(), slopes.as_ref().map_or(1.0, |slopes| slopes.factor));
        let history = |step: usize| self.history[2 * width * step..][..2 * width].split_at(width);
        // The recursion keeps the marginals' sum but for rounding, so only what is written is divided by it.
        let mut sum = finish(simd, history(length - 1).0, &tables.ends, marginals).1;

        for chunk in (0..length.div_ceil(CHUNK)).rev().map(|index| index * CHUNK..length.min((index + 1) * CHUNK)) {
            let mut used = 0;
            for step in chunk.rev() {
                let (share, gold) = (sum.recip(), slopes.as_ref().map_or(u32::MAX, |slopes| slopes.gold[step]));
                let row = &mut self.result[(self.rows[step] as usize - self.first_row) * tags..][..tags];
                for (line, at) in marginals.iter().zip(vector_starts(tags)) {
                    let wanted = counting(simd, at).simd_eq(gold).select(splat(simd, 1.0), zero);
                    store(line.floats(simd).mul_sub(share, wanted) * factor, row, at);
                }
                if let Some(Slopes { gold, edges, pending, .. }) = &mut slopes {
                    if step == length - 1 {
                        row.iter().enumerate().for_each(|(tag, slope)| edges[tag * (tags + 1) + tags] += slope);
                    }
                    match step {
                        0 => add_to(simd, &mut edges[tags * (tags + 1)..][..tags], row),
                        _ => {
                            let (from, to) = (gold[step - 1] as usize, gold[step] as usize);
                            floats(pending)[(to / LANES * tables.depth() + from) * LANES + to % LANES] -= 1.0;
                        }
                    }
                }
                if step == 0 {
                    break;
                }

                let (before, reciprocals) = (history(step - 1).0, history(step).1);
                let (ratios, powers) = (&mut all_ratios[used..][..width], &mut all_powers[used..][..width]);
                let mut any_exact = false;
                for panel in 0..width {
                    if reciprocals[panel].0[0] != EXACT.to_bits() {
                        ratios[panel].set(marginals[panel].floats(simd) * reciprocals[panel].floats(simd));
                        continue;
                    }
                    if !std::mem::replace(&mut any_exact, true) {
                        floats(handed).fill(0.0);
                    }
                    ratios[panel].set(zero);
                    let scores = tables.scores.panel(panel);
                    let (best, sum) = exact_arrivals(simd, before, scores);
                    let (shift, ratio) = (at_least(best, f32::MIN), marginals[panel].floats(simd) / sum);
                    for (from, (&message, line)) in numbers(before).iter().zip(scores).enumerate() {
                        let pairs = exp(line.floats(simd) + message - shift) * ratio;
                        floats(handed)[from] += pairs.reduce_sum();
                        if let Some(slopes) = &mut slopes {
                            let count = &mut slopes.pending[panel * scores.len() + from];
                            count.set(pairs.mul_add(share, count.floats(simd)));
                        }
                    }
                }
                let mut sums = zero;
                for panel in 0..width {
                    let power = exp(before[panel].floats(simd));
                    let mut marginal = power * product::<S, false>(simd, ratios, tables.transposed.panel(panel));
                    if any_exact {
                        marginal += handed[panel].floats(simd);
                    }
                    marginals[panel].set(marginal);
                    powers[panel].set(power * share);
                    sums += marginal;
                }
                (sum, used) = (sums.reduce_sum(), used + width);
            }
            if let Some(slopes) = &mut slopes {
                slopes.count(simd, tables, &all_powers[..used], &all_ratios[..used]);
            }
        }
    }
}

impl Slopes<'_> {
    /// Adds a chunk's counts to the gradient: `e^(score − peak) · Σ powers[from] · ratios[to]`, and those pending.
    #[inline(always)]
    fn count<S: Simd>(&mut self, simd: S, tables: &Tables, powers: &[Line], ratios: &[Line]) {
        let width = tables.width;
        for (panel, counts) in self.between.chunks_exact_mut(tables.depth()).enumerate() {
            let groups = counts.as_chunks_mut::<IN_FLIGHT>().0.iter_mut();
            for (group, (counts, weights)) in groups.zip(tables.powers.panel(panel).chunks(IN_FLIGHT)).enumerate() {
                let mut sums = [splat(simd, 0.0); IN_FLIGHT];
                for (powers, ratios) in powers.chunks_exact(width).zip(ratios.chunks_exact(width)) {
                    let (powers, ratio) =
                        (&numbers(powers).as_chunks::<IN_FLIGHT>().0[group], ratios[panel].floats(simd));
                    for index in 0..IN_FLIGHT {
                        sums[index] = ratio.mul_add(powers[index], sums[index]);
                    }
                }
                for index in 0..IN_FLIGHT {
                    let pending = &mut self.pending[panel * tables.depth() + group * IN_FLIGHT + index];
                    let surplus = sums[index].mul_add(weights[index].floats(simd), pending.floats(simd));
                    pending.set(splat(simd, 0.0));
                    counts[index].set(surplus.mul_add(self.factor, counts[index].floats(simd)));
                }
            }
        }
    }
}
