//! The cell of one token, forward and backward.
//!
//! A row holds one or more parts, such as gates, with a value for each unit. Loading less than a vector
//! is slow, so loads run on into whatever follows a part, and those lanes are never stored to a row.

use super::super::GATES;
use crate::device::cpu::math::{sigmoid, tanh};
use crate::device::cpu::memory::Line;
use crate::device::cpu::vector::*;

/// A token's rows of [`Saved`](super::super::Saved).
pub(super) struct SavedRow<'a, T> {
    pub(super) carries: &'a mut [T],
    pub(super) previous: &'a mut [T],
}

/// Up to 16 neighbours among `len` units.
#[derive(Clone, Copy)]
struct Units<S> {
    simd: S,
    len: usize,
    /// Their line in a state.
    line: usize,
    count: usize,
}

impl<S: Simd> Units<S> {
    #[inline(always)]
    fn get<T: Element>(self, row: &[T], part: usize) -> Floats<S> {
        let rest = &row[part * self.len + self.line * LANES..];
        load(self.simd, if self.count == LANES { &rest[..LANES] } else { rest }, 0)
    }

    #[inline(always)]
    fn set<T: Element>(self, row: &mut [T], part: usize, vector: Floats<S>) {
        store(vector, &mut row[part * self.len + self.line * LANES..][..self.count], 0);
    }

    #[inline(always)]
    fn of(self, state: &[Line]) -> Floats<S> {
        state[self.line].floats(self.simd)
    }
}

/// Runs `body` on each vector of `0..len`. The last, short one gets a copy of the body to itself:
/// with a dozen rows in play, a branch at each access would push vectors out of their registers.
macro_rules! for_units {
    ($simd:ident, $len:ident, $units:ident => $body:expr) => {
        for line in 0..$len / LANES {
            let $units = Units { $simd, $len, line, count: LANES };
            $body;
        }
        if !$len.is_multiple_of(LANES) {
            let $units = Units { $simd, $len, line: $len / LANES, count: $len % LANES };
            $body;
        }
    };
}

/// Advances the states and copies the hidden one to `result`. The gates' sums are `gates` plus
/// `recurrent`, and `opened` is space for their values. With `saved`, `gates` become slopes.
///
/// Each loop has one exponential, so the processor overlaps many vectors' long chains.
#[inline(always)]
pub(super) fn forward<S: Simd, T: Element>(
    simd: S,
    (gates, recurrent): (&mut [T], &[f32]),
    [hidden, cell, opened]: [&mut [Line]; 3],
    result: &mut [f32],
    saved: Option<SavedRow<T>>,
) {
    let (len, one) = (result.len(), splat(simd, 1.0));
    for (gate, opened) in opened.chunks_mut(cell.len()).enumerate() {
        for_units!(simd, len, units => {
            let sum = units.get(gates, gate) + units.get(recurrent, gate);
            opened[units.line].set(if gate == 2 { tanh(sum) } else { sigmoid(sum) });
        });
    }
    let (inputs, rest) = opened.split_at(cell.len());
    let (forgets, rest) = rest.split_at(cell.len());
    let (candidates, outputs) = rest.split_at(cell.len());
    let Some(SavedRow { carries, previous }) = saved else {
        for_units!(simd, len, units => {
            let next = units.of(inputs) * units.of(candidates) + units.of(forgets) * units.of(cell);
            let shown = units.of(outputs) * tanh(next);
            cell[units.line].set(next);
            hidden[units.line].set(shown);
            units.set(result, 0, shown);
        });
        return;
    };
    for_units!(simd, len, units => {
        let (input, forget, candidate) = (units.of(inputs), units.of(forgets), units.of(candidates));
        let (added, kept) = (input * candidate, forget * units.of(cell));
        cell[units.line].set(added + kept);
        units.set(gates, 0, added * (one - input));
        units.set(gates, 1, kept * (one - forget));
        units.set(gates, 2, added.mul_add(-candidate, input));
        units.set(carries, 1, one - forget);
        units.set(previous, 0, units.of(hidden));
    });
    for_units!(simd, len, units => {
        let (output, squashed) = (units.of(outputs), tanh(units.of(cell)));
        let shown = output * squashed;
        hidden[units.line].set(shown);
        units.set(result, 0, shown);
        units.set(gates, 3, shown * (one - output));
        units.set(carries, 0, shown.mul_add(-squashed, output));
    });
}

/// Turns the slopes in `gates` into the gradients of the sums, which `of_sums` gets too, and takes
/// `of_cell` one step back. The hidden state's gradient is `of_hidden` plus `of_result`, if there is one.
#[inline(always)]
pub(super) fn backward<S: Simd, T: Element>(
    simd: S,
    (gates, carries): (&mut [T], &[T]),
    (of_hidden, of_result): (&[f32], Option<&[f32]>),
    of_cell: &mut [Line],
    of_sums: &mut [f32],
) {
    let len = gates.len() / GATES;
    for_units!(simd, len, units => {
        let mut hidden = units.get(of_hidden, 0);
        if let Some(of_result) = of_result {
            hidden += units.get(of_result, 0);
        }
        let cell = hidden.mul_add(units.get(carries, 0), units.of(of_cell));
        of_cell[units.line].set(cell.mul_add(-units.get(carries, 1), cell));
        let sums = [cell * units.get(gates, 0), cell * units.get(gates, 1), cell * units.get(gates, 2), hidden * units.get(gates, 3)];
        for (gate, of_sum) in sums.into_iter().enumerate() {
            units.set(gates, gate, of_sum);
            units.set(of_sums, gate, of_sum);
        }
    });
}
