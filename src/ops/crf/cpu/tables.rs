//! The transitions, laid out for the recursions.

use bytemuck::Zeroable;

use crate::device::cpu::math::{at_least, exp};
use crate::device::cpu::memory::{Line, floats};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::ops::crf::LOWEST_SCORE;
use crate::ops::crf::chains::Chains;

/// The sums that a product keeps in flight, to hide an addition's latency.
pub(super) const IN_FLIGHT: usize = 4;

/// A square matrix in panels of 16 columns. A panel has a line for each row, and its rows are padded
/// to a multiple of [`IN_FLIGHT`].
pub(super) struct Panels {
    lines: Vec<Line>,
    depth: usize,
}

impl Panels {
    fn filled(tags: usize, value: f32) -> Self {
        let depth = tags.next_multiple_of(IN_FLIGHT);
        Self { lines: vec![Line([value.to_bits(); LANES]); depth * tags.div_ceil(LANES)], depth }
    }

    #[inline(always)]
    pub(super) fn panel(&self, index: usize) -> &[Line] {
        &self.lines[index * self.depth..][..self.depth]
    }

    #[inline(always)]
    fn transposed<S: Simd>(&self, simd: S, padding: f32) -> Self {
        let (mut result, padding) = (Self::filled(self.depth, padding), splat(simd, padding).to_bits());
        for (panel, lines) in self.lines.chunks(self.depth).enumerate() {
            for (target, rows) in result.lines.chunks_mut(self.depth).zip(lines.chunks(LANES)) {
                let mut square = [padding; LANES];
                for (words, line) in square.iter_mut().zip(rows) {
                    *words = line.words(simd);
                }
                for (line, words) in target[panel * LANES..].iter_mut().zip(transpose(square)) {
                    line.0 = words.to_array();
                }
            }
        }
        result
    }
}

/// `vector · panel`. With `BEST`, sums take the place of products and the maximum that of the sum.
#[inline(always)]
pub(super) fn product<S: Simd, const BEST: bool>(simd: S, vector: &[Line], panel: &[Line]) -> Floats<S> {
    let mut sums = [splat(simd, if BEST { f32::NEG_INFINITY } else { 0.0 }); IN_FLIGHT];
    for (values, lines) in numbers(vector).as_chunks::<IN_FLIGHT>().0.iter().zip(panel.as_chunks::<IN_FLIGHT>().0) {
        for index in 0..IN_FLIGHT {
            let (value, line) = (splat(simd, values[index]), lines[index].floats(simd));
            sums[index] = if BEST { sums[index].max(line + value) } else { line.mul_add(value, sums[index]) };
        }
    }
    let [a, b, c, d] = sums;
    if BEST { a.max(b).max(c.max(d)) } else { (a + b) + (c + d) }
}

#[inline(always)]
pub(super) fn numbers(lines: &[Line]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

/// Every score is at least [`LOWEST_SCORE`], or -∞ where it is forbidden or padding.
pub(super) struct Tables {
    pub(super) tags: usize,
    /// The lines of a vector with a lane for each tag.
    pub(super) width: usize,
    /// From the row's tag to the lane's.
    pub(super) scores: Panels,
    pub(super) starts: Vec<Line>,
    pub(super) ends: Vec<Line>,
    /// The largest score of arriving at each tag.
    pub(super) peaks: Vec<Line>,
    /// `e^(score − peak)`; for Viterbi, empty.
    pub(super) powers: Panels,
    /// The powers, or for Viterbi the scores, with the tag that is left in the lanes.
    pub(super) transposed: Panels,
    /// NaN if a score is NaN or +∞, or else 0.
    pub(super) poison: f32,
}

impl Tables {
    pub(super) fn new(cpu: &Cpu, chains: &Chains, for_viterbi: bool) -> Self {
        vectorize!(cpu.simd, simd => Self::build(simd, chains, for_viterbi))
    }

    #[inline(always)]
    fn build<S: Simd>(simd: S, chains: &Chains, for_viterbi: bool) -> Self {
        let (tags, width, lowest) = (chains.tags, chains.tags.div_ceil(LANES), splat(simd, f32::NEG_INFINITY));
        let (mut scores, mut poison) = (Panels::filled(tags, f32::NEG_INFINITY), splat(simd, 0.0));
        let [mut starts, mut ends, mut peaks] =
            [(); 3].map(|()| vec![Line([f32::NEG_INFINITY.to_bits(); LANES]); width]);
        let mut row = vec![Line::zeroed(); width + 1];
        for (from, given) in chains.transitions.f32s().chunks(tags + 1).enumerate() {
            for (line, at) in row.iter_mut().zip(vector_starts(tags + 1)) {
                let score = at_least(load(simd, given, at), LOWEST_SCORE);
                poison = score.mul_add(0.0, poison);
                line.set(score);
            }
            if let Some(allowed) = &chains.allowed {
                for (score, &exists) in floats(&mut row).iter_mut().zip(allowed.row(from)) {
                    *score = if exists { *score } else { f32::NEG_INFINITY };
                }
            }
            for panel in 0..width {
                let score = inside(simd, panel * LANES, tags).select(row[panel].floats(simd), lowest);
                if from == tags {
                    starts[panel].set(score);
                } else {
                    scores.lines[panel * scores.depth + from].set(score);
                    let peak = peaks[panel].floats(simd).max(score);
                    peaks[panel].set(peak);
                }
            }
            if from < tags {
                floats(&mut ends)[from] = numbers(&row)[tags];
            }
        }

        let mut powers = Panels { lines: Vec::new(), depth: scores.depth };
        if !for_viterbi {
            powers.lines.clone_from(&scores.lines);
            for (lines, peak) in powers.lines.chunks_mut(scores.depth).zip(&peaks) {
                for line in lines {
                    line.set(exp(line.floats(simd) - at_least(peak.floats(simd), f32::MIN)));
                }
            }
        }
        let (source, padding) = if for_viterbi { (&scores, f32::NEG_INFINITY) } else { (&powers, 0.0) };
        let transposed = source.transposed(simd, padding);
        Self { tags, width, scores, starts, ends, peaks, powers, transposed, poison: poison.reduce_sum() }
    }

    /// The lines of a panel.
    pub(super) fn depth(&self) -> usize {
        self.scores.depth
    }

    /// The score of arriving at `to` from a tag or from the start.
    #[inline(always)]
    pub(super) fn score(&self, from: Option<usize>, to: usize) -> f32 {
        let line = from.map_or(&self.starts[to / LANES], |from| &self.scores.panel(to / LANES)[from]);
        f32::from_bits(line.0[to % LANES])
    }
}
