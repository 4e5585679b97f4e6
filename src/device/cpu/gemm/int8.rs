//! Packs rows as 8-bit integers.
//!
//! A few of BERT's channels are tens of times larger than the rest, and would leave those a step or two each. So both
//! operands are first multiplied by one Hadamard matrix. That keeps their product, and spreads a channel over 16.
//!
//! The instructions take unsigned bytes on the left, so 128 is added to those. After its values, a block has a line of
//! scales, and then a line with what each right lane's sums start at to take the 128 away again.

use std::ops::Range;

use super::pack::{magnitude, write_scales};
use super::{Layout, Operand};
use crate::device::cpu::math::ROUNDING_BIAS;
use crate::device::cpu::memory::Line;
use crate::device::cpu::vector::*;
use crate::device::cpu::{InstructionSet, SimdLevel, vectorize};

/// The depth that 16 lines hold. A word has the values at `k`, `k + 16`, `k + 32` and `k + 48`.
pub(super) const RUN: usize = 4 * LANES;
/// The depth that is rotated together. What is left at the end is rotated in runs.
pub(super) const GROUP: usize = 4 * RUN;
pub(super) const TRAILING_LINES: usize = 2;

pub(super) fn pack(level: SimdLevel, operand: Operand, lanes: Range<usize>, layout: Layout, lines: &mut [Line]) {
    assert!(operand.lanes_are_rows, "only a forward pass is in int8");
    // Without VNNI two products are summed in 16 bits, which 255 × 64 would overflow.
    let limit = if operand.is_left || level.set() == InstructionSet::Avx512 { 127.0 } else { 63.0 };
    for (panel, lines) in pieces(lanes.len(), LANES).zip(lines.chunks_mut(layout.panel_lines.max(1))) {
        for (depth, block) in layout.blocks() {
            let lanes = lanes.start + panel.start..lanes.start + panel.end;
            let (place, block) = (Block { operand, lanes, depth, limit }, &mut lines[block]);
            match operand.elements {
                Elements::F32(values) => vectorize!(level, simd => place.pack(simd, values, block)),
                Elements::Bf16(values) => vectorize!(level, simd => place.pack(simd, values, block)),
            }
        }
    }
}

/// One block of one panel.
struct Block<'a> {
    operand: Operand<'a>,
    lanes: Range<usize>,
    depth: Range<usize>,
    limit: f32,
}

impl Block<'_> {
    #[inline(always)]
    fn pack<S: Simd, T: Element>(&self, simd: S, values: &[T], block: &mut [Line]) {
        let row = |lane: usize| &values[(self.lanes.start + lane) * self.operand.stride..][self.depth.clone()];
        let (zero, grouped) = (Words::splat(simd, 0), self.depth.len() / GROUP * GROUP);
        let (lines, trailing) = block.split_at_mut(block.len() - TRAILING_LINES);

        let mut largest = zero;
        for lane in 0..self.lanes.len() {
            let (row, mut most) = (row(lane), zero);
            for group in row[..grouped].as_chunks::<GROUP>().0 {
                for vector in rotated::<S, T, 16>(simd, group, 0.25) {
                    most = most.max(magnitude(vector));
                }
            }
            for run in row[grouped..].chunks(RUN) {
                for vector in rotated::<S, T, 4>(simd, run, 0.5) {
                    most = most.max(magnitude(vector));
                }
            }
            largest[lane] = most.reduce_max();
        }
        let factors = write_scales(largest, self.limit, &mut trailing[0]).to_array();

        // Each lane's words go where its square will lie, and the squares are then turned in place.
        let bias = splat(simd, if self.operand.is_left { ROUNDING_BIAS + 128.0 } else { ROUNDING_BIAS });
        let squares = lines.as_chunks_mut::<LANES>().0;
        for (lane, &factor) in factors.iter().enumerate().take(self.lanes.len()) {
            let row = row(lane);
            for (group, squares) in row[..grouped].as_chunks::<GROUP>().0.iter().zip(squares.chunks_mut(4)) {
                for (run, square) in rotated::<S, T, 16>(simd, group, 1.0).as_chunks().0.iter().zip(squares) {
                    square[lane].0 = bytes(run, 0.25 * factor, bias).to_array();
                }
            }
            for (run, square) in row[grouped..].chunks(RUN).zip(&mut squares[grouped / RUN..]) {
                square[lane].0 = bytes(&rotated(simd, run, 1.0), 0.5 * factor, bias).to_array();
            }
        }
        let (present, mut sums) = (inside(simd, 0, self.lanes.len()), zero.cast_signed());
        for square in squares {
            let mut rows = [zero; LANES];
            for (row, line) in rows.iter_mut().zip(&*square) {
                *row = line.words(simd);
            }
            for (line, words) in square.iter_mut().zip(transpose(rows)) {
                let words = present.select(words, zero);
                line.0 = words.to_array();
                if !self.operand.is_left {
                    let words = words.cast_signed();
                    sums += (words >> 24) + ((words << 8) >> 24) + ((words << 16) >> 24) + ((words << 24) >> 24);
                }
            }
        }
        trailing[1].0 = (sums * -128).cast_unsigned().to_array();
    }
}

/// `scale` times the Walsh-Hadamard transform across `N` vectors, which needs no shuffle.
#[inline(always)]
fn rotated<S: Simd, T: Element, const N: usize>(simd: S, values: &[T], scale: f32) -> [Floats<S>; N] {
    let mut vectors = [splat(simd, 0.0); N];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, values, index * LANES) * scale;
    }
    for _ in 0..N.ilog2() {
        let before = vectors;
        for index in 0..N / 2 {
            vectors[2 * index] = before[index] + before[index + N / 2];
            vectors[2 * index + 1] = before[index] - before[index + N / 2];
        }
    }
    vectors
}

#[inline(always)]
fn bytes<S: Simd>(run: &[Floats<S>; 4], factor: f32, bias: Floats<S>) -> Words<S> {
    let mut words = Words::splat(bias.simd, 0);
    for (shift, vector) in [0, 8, 16, 24].into_iter().zip(run) {
        words |= (vector.mul_add(factor, bias).to_bits() & 0xff) << shift;
    }
    words
}
