//! A task takes one direction of a few sequences through all their steps, so threads never wait for
//! each other, and the packed recurrent weight stays in the core's cache.
#![allow(unsafe_code)]

mod cell;
mod groups;

use std::marker::PhantomData;
use std::ops::Range;

use half::bf16;

use super::{Direction, GATES, Layer};
use crate::device::cpu::memory::{SharedMatrix, with_scratch};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::{DataType, Result, Tensor};
use cell::SavedRow;
use groups::{Group, Plan, Rows};

/// A tensor of `T` in which each task writes its own sequences' rows, or its direction's part of them.
struct Shared<'a, T> {
    matrix: SharedMatrix<'a>,
    columns: Range<usize>,
    element: PhantomData<T>,
}

impl<'a, T: Element> Shared<'a, T> {
    fn new(tensor: &'a mut Tensor) -> Self {
        let columns = tensor.columns();
        Self { matrix: SharedMatrix::new(tensor.elements_mut(), columns), columns: 0..columns, element: PhantomData }
    }

    /// The columns of a group's direction.
    fn part(&self, group: &Group) -> Self {
        Self { columns: group.columns(), ..*self }
    }

    /// # Safety
    /// The row must be of the calling task's sequences, and the columns of its direction.
    #[inline(always)]
    unsafe fn row(&self, row: usize) -> &'a mut [T] {
        // SAFETY: no other task has this direction of this sequence.
        match unsafe { self.matrix.row(row, self.columns.clone()) } {
            ElementsMut::F32(values) => bytemuck::cast_slice_mut(values),
            ElementsMut::Bf16(values) => bytemuck::cast_slice_mut(values),
        }
    }

    #[inline(always)]
    fn prefetch(&self, row: usize) {
        self.matrix.prefetch(row..row + 1, self.columns.clone());
    }
}

/// A direction's gates, and its carries and previous states if they are saved.
fn shared<T: Element>(direction: &mut Direction) -> (&Tensor, Shared<'_, T>, Option<[Shared<'_, T>; 2]>) {
    let saved = direction.saved.as_mut().map(|saved| [&mut saved.carries, &mut saved.previous].map(Shared::new));
    (&direction.weight, Shared::new(&mut direction.gates), saved)
}

/// A group's part of a row of states.
fn part_of<'a>(states: &'a Tensor, row: usize, group: &Group) -> &'a [f32] {
    &states.f32s()[row * states.columns()..][group.columns()]
}

/// Sets a member's state to its row of `states`, or to zeros.
fn start(state: &mut [f32], states: Option<&Tensor>, group: &Group, member: usize) {
    match states {
        Some(states) => state.copy_from_slice(part_of(states, group.members[member].index, group)),
        None => state.fill(0.0),
    }
}

/// Copies a member's state to its row of `states`.
fn finish(state: &[f32], states: &Shared<f32>, group: &Group, member: usize) {
    // SAFETY: the sequence and the direction are the group's.
    unsafe { states.part(group).row(group.members[member].index) }.copy_from_slice(state);
}

pub(super) fn forward(
    cpu: &Cpu,
    layer: &mut Layer,
    first: [Option<&Tensor>; 2],
    outputs: &mut [Tensor; 3],
) -> Result<()> {
    match layer.directions[0].gates.data_type() {
        DataType::F32 => forward_as::<f32>(cpu, layer, first, outputs),
        DataType::Bf16 => forward_as::<bf16>(cpu, layer, first, outputs),
    }
}

fn forward_as<T: Element>(
    cpu: &Cpu,
    layer: &mut Layer,
    first: [Option<&Tensor>; 2],
    outputs: &mut [Tensor; 3],
) -> Result<()> {
    let (plan, units) = (Plan::new(cpu, layer), layer.units);
    let directions: Vec<_> = layer.directions.iter_mut().map(shared::<T>).collect();
    let weights = directions.iter().map(|(weight, ..)| weight.derived(|| cpu.pack(weight.operand())));
    let weights = weights.collect::<Result<Vec<_>>>()?;
    let [results, last_hidden, last_cell] = outputs.each_mut().map(Shared::<f32>::new);
    plan.run(cpu, |group| {
        let ((_, gates, saved), results, count) =
            (&directions[group.direction], results.part(group), group.members.len());
        let sizes = [
            group.lines(units),
            group.lines(units),
            group.lines(GATES * units),
            cpu.gemm.packed_lines(count, units),
            GATES * units.div_ceil(LANES),
        ];
        with_scratch(sizes, |[hidden, cell, sums, space, opened]| {
            let (mut hidden, mut cell, mut sums) =
                (Rows::new(hidden, units), Rows::new(cell, units), group.products(sums, GATES * units));
            for member in 0..count {
                start(hidden.row(member), first[0], group, member);
                start(cell.row(member), first[1], group, member);
                sums.row(member).fill(0.0);
            }
            for step in 0..group.steps() {
                let running = group.running(step);
                if step > 0 || first[0].is_some() {
                    group.multiply((&mut hidden, running), weights[group.direction], space, &mut sums, |member| {
                        let token = group.token(member, step);
                        saved.iter().flatten().chain([gates]).for_each(|tensor| tensor.prefetch(token));
                        results.prefetch(token);
                    })?;
                }
                vectorize!(cpu.simd, simd => for member in 0..running {
                    let token = group.token(member, step);
                    gates.prefetch(group.token((member + 1) % running, step));
                    // SAFETY: the token and the direction are the group's.
                    let (gates, result, saved) = unsafe {
                        let saved = saved.as_ref().map(|[carries, previous]| {
                            SavedRow { carries: carries.row(token), previous: previous.row(token) }
                        });
                        (gates.row(token), results.row(token), saved)
                    };
                    let states = [hidden.lines(member), cell.lines(member), &mut *opened];
                    cell::forward(simd, (gates, sums.onwards(member)), states, result, saved);
                });
            }
            for member in 0..count {
                finish(hidden.row(member), &last_hidden, group, member);
                finish(cell.row(member), &last_cell, group, member);
            }
            Ok(())
        })
    })
}

pub(super) fn backward(
    cpu: &Cpu,
    layer: &mut Layer,
    gradients: &[Option<Tensor>; 3],
    for_first: &mut [Option<Tensor>; 2],
) -> Result<()> {
    match layer.directions[0].gates.data_type() {
        DataType::F32 => backward_as::<f32>(cpu, layer, gradients, for_first),
        DataType::Bf16 => backward_as::<bf16>(cpu, layer, gradients, for_first),
    }
}

fn backward_as<T: Element>(
    cpu: &Cpu,
    layer: &mut Layer,
    gradients: &[Option<Tensor>; 3],
    for_first: &mut [Option<Tensor>; 2],
) -> Result<()> {
    let (plan, units) = (Plan::new(cpu, layer), layer.units);
    let directions: Vec<_> = layer.directions.iter_mut().map(shared::<T>).collect();
    let weights = directions.iter().map(|(weight, ..)| cpu.pack(weight.operand().transposed()));
    let weights = weights.collect::<Result<Vec<_>>>()?;
    let [of_results, of_last_hidden, of_last_cell] = gradients.each_ref().map(Option::as_ref);
    let for_first = for_first.each_mut().map(|states| states.as_mut().map(Shared::<f32>::new));
    plan.run(cpu, |group| {
        let ((_, gates, saved), count) = (&directions[group.direction], group.members.len());
        let [carries, _] = saved.as_ref().expect("a recorded pass saves");
        let sizes = [
            group.lines(units),
            group.lines(units),
            group.lines(GATES * units),
            cpu.gemm.packed_lines(count, GATES * units),
        ];
        with_scratch(sizes, |[hidden, cell, sums, space]| {
            let (mut hidden, mut cell, mut sums) =
                (group.products(hidden, units), Rows::new(cell, units), Rows::new(sums, GATES * units));
            (0..count).for_each(|member| start(cell.row(member), of_last_cell, group, member));
            for step in (0..group.steps()).rev() {
                // A member joins at its last step: until then, products may write over its row.
                let running = group.running(step);
                (group.running(step + 1)..running)
                    .for_each(|member| start(hidden.row(member), of_last_hidden, group, member));
                vectorize!(cpu.simd, simd => for member in 0..running {
                    let token = group.token(member, step);
                    let next = group.token((member + 1) % running, step);
                    [gates, carries].iter().for_each(|tensor| tensor.prefetch(next));
                    // SAFETY: the token and the direction are the group's.
                    let slopes = unsafe { (gates.row(token), &*carries.row(token)) };
                    let of_hidden = (hidden.onwards(member), of_results.map(|all| part_of(all, token, group)));
                    cell::backward(simd, slopes, of_hidden, cell.lines(member), sums.row(member));
                });
                if step > 0 || for_first[0].is_some() {
                    group.multiply((&mut sums, running), &weights[group.direction], space, &mut hidden, |member| {
                        let token = group.token(member, step.saturating_sub(1));
                        [gates, carries].iter().for_each(|tensor| tensor.prefetch(token));
                        let of_result = of_results.map_or(&[][..], |all| part_of(all, token, group));
                        of_result.chunks(LANES).for_each(|line| prefetch(line.as_ptr()));
                    })?;
                }
            }
            (group.running(0)..count).for_each(|member| start(hidden.row(member), of_last_hidden, group, member));
            for (mut rows, states) in [hidden, cell].into_iter().zip(&for_first) {
                let Some(states) = states else { continue };
                (0..count).for_each(|member| finish(rows.row(member), states, group, member));
            }
            Ok(())
        })
    })
}
