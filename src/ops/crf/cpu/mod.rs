//! A vector holds 16 tags of one step, and a task is a few neighbouring sequences.

mod backward;
mod forward;
mod tables;

use std::ops::Range;

use backward::{Backward, CHUNK, Slopes};
use forward::Forward;
use tables::Tables;

use super::chains::{Chains, GoldSteps};
use crate::device::cpu::memory::{Line, floats, with_scratch};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::{Result, Sequences, Tensor};

/// Each task has its own copy of the transitions' gradient, which bounds their number.
const MOST_TASKS: usize = 64;
const FEWEST_STEPS_PER_TASK: usize = 96;

/// The sequences of each task. They depend on the lengths alone, so no sum depends on the threads.
fn tasks(chains: &Chains) -> Vec<Range<usize>> {
    let enough = chains.rows.len().div_ceil(MOST_TASKS).max(FEWEST_STEPS_PER_TASK);
    let (mut tasks, mut first) = (Vec::new(), 0);
    for end in 1..=chains.steps.count() {
        if span(&chains.steps, first..end).len() >= enough || end == chains.steps.count() {
            tasks.push(std::mem::replace(&mut first, end)..end);
        }
    }
    tasks
}

/// The rows of some neighbouring sequences.
fn span(sequences: &Sequences, which: Range<usize>) -> Range<usize> {
    sequences.offsets()[which.start] as usize..sequences.offsets()[which.end] as usize
}

/// Consecutive parts of these lengths.
fn parts<T>(mut values: &mut [T], lengths: impl Iterator<Item = usize>) -> impl Iterator<Item = &mut [T]> {
    lengths.map(move |length| values.split_off_mut(..length).expect("the parts fit"))
}

/// A recursion's time, as the elements that an elementwise kernel touches meanwhile.
fn cost(chains: &Chains) -> usize {
    chains.rows.len() * (96 + chains.tags * chains.tags / 12)
}

/// Runs the forward recursion's `job` on each sequence that is not empty, with its part of `results`.
/// Returns the history.
fn each_forward(
    cpu: &Cpu,
    (emissions, chains, tables): (&Tensor, &Chains, &Tables),
    (results, result_rows): (&mut [f32], impl Fn(Range<usize>) -> usize + Sync),
    job: impl Fn(usize, Forward, &mut [f32]) + Sync,
) -> Result<Tensor> {
    let mut history = chains.history(2)?;
    let (tasks, emissions) = (tasks(chains), emissions.f32s());
    let lines = |sequences| 2 * tables.width * span(&chains.steps, sequences).len();
    let histories = parts(bytemuck::cast_slice_mut(history.f32s_mut()), tasks.iter().cloned().map(lines));
    let results = parts(results, tasks.iter().cloned().map(&result_rows));
    cpu.each(cost(chains), tasks.iter().zip(histories).zip(results), |((task, history), results)| {
        let singles = task.clone().map(|sequence| sequence..sequence + 1);
        let shares = parts(history, singles.clone().map(lines)).zip(parts(results, singles.clone().map(&result_rows)));
        with_scratch([2 * tables.width], |[scratch]| {
            for (single, (history, result)) in singles.zip(shares).filter(|(_, (history, _))| !history.is_empty()) {
                let rows = &chains.rows[span(&chains.steps, single.clone())];
                job(single.start, Forward { tables, emissions, rows, history, scratch }, result);
            }
        });
    });
    Ok(history)
}

/// Returns the history, and writes the losses of the gold paths if there are any.
fn filter(
    cpu: &Cpu,
    inputs: (&Tensor, &Chains, &Tables),
    gold: Option<&GoldSteps>,
    losses: &mut [f32],
) -> Result<Tensor> {
    each_forward(cpu, inputs, (losses, |sequences| sequences.len()), |sequence, mut forward, loss| {
        let steps = span(&inputs.1.steps, sequence..sequence + 1);
        let (tags, weight) = gold.map_or((&[][..], 1.0), |gold| (&gold.tags[steps], gold.weights[sequence]));
        loss[0] = weight * vectorize!(cpu.simd, simd => forward.run::<_, false>(simd, tags));
    })
}

/// The backward recursion over a batch.
struct Smoother<'a> {
    cpu: &'a Cpu,
    chains: &'a Chains,
    tables: &'a Tables,
    history: &'a Tensor,
    /// The gold paths and the losses' gradient, unless marginals are wanted.
    gold: Option<(&'a GoldSteps, &'a [f32])>,
}

impl Smoother<'_> {
    /// Each task with its rows of `result`.
    fn split<'a>(&self, result: &'a mut Tensor) -> Vec<(Range<usize>, &'a mut [f32])> {
        let (tasks, Chains { tokens, tags, .. }) = (tasks(self.chains), self.chains);
        let results = parts(result.f32s_mut(), tasks.iter().map(|task| span(tokens, task.clone()).len() * tags));
        tasks.iter().cloned().zip(results).collect()
    }

    /// Writes a task's rows, and adds to `counts` if there are gold paths.
    fn run(&self, task: Range<usize>, result: &mut [f32], counts: &mut [f32]) {
        let (&Self { cpu, chains, tables, .. }, Tables { tags, width, .. }) = (self, self.tables);
        let (history, first_row) =
            (bytemuck::cast_slice::<_, Line>(self.history.f32s()), span(&chains.tokens, task.clone()).start);
        let panels = if self.gold.is_some() { width * tables.depth() } else { 0 };
        with_scratch([(2 * CHUNK + 2) * width, panels, panels], |[scratch, between, pending]| {
            floats(between).fill(0.0);
            floats(pending).fill(0.0);
            for (sequence, steps) in task.map(|sequence| (sequence, span(&chains.steps, sequence..sequence + 1))) {
                if steps.is_empty() {
                    continue;
                }
                let (rows, history) = (&chains.rows[steps.clone()], &history[2 * width * steps.start..]);
                let slopes = self.gold.map(|(gold, gradient)| {
                    let factor = gold.weights[sequence] * gradient[sequence];
                    Slopes { gold: &gold.tags[steps], factor, between, pending, edges: counts }
                });
                let mut backward = Backward { tables, rows, history, result, first_row, scratch };
                vectorize!(cpu.simd, simd => backward.run(simd, slopes));
            }
            vectorize!(cpu.simd, simd => for (lines, at) in between.chunks(tables.depth()).zip(vector_starts(*tags)) {
                for (line, row) in lines[..*tags].iter().zip(counts.chunks_mut(tags + 1)) {
                    store(load(simd, row, at) + line.floats(simd), row, at);
                }
            });
        });
    }
}

pub(super) fn forward(
    cpu: &Cpu,
    emissions: &Tensor,
    chains: &Chains,
    gold: &GoldSteps,
    losses: &mut Tensor,
) -> Result<Tensor> {
    losses.f32s_mut().fill(0.0);
    filter(cpu, (emissions, chains, &Tables::new(cpu, chains, false)), Some(gold), losses.f32s_mut())
}

pub(super) fn backward(
    cpu: &Cpu,
    chains: &Chains,
    gold: &GoldSteps,
    history: &Tensor,
    gradient: &Tensor,
    [slopes, counts]: [&mut Tensor; 2],
) -> Result<()> {
    let tables = &Tables::new(cpu, chains, false);
    let smoother = Smoother { cpu, chains, tables, history, gold: Some((gold, gradient.f32s())) };
    let tasks = smoother.split(slopes);
    let run = |(task, slopes), counts: &mut [f32]| smoother.run(task, slopes, counts);
    let sums = cpu.sum_of_tasks(cost(chains), tasks.len(), counts.count(), tasks.into_iter(), run)?;
    counts.f32s_mut().copy_from_slice(cpu.view(&sums));
    Ok(())
}

pub(super) fn marginals(cpu: &Cpu, emissions: &Tensor, chains: &Chains, result: &mut Tensor) -> Result<()> {
    let tables = &Tables::new(cpu, chains, false);
    let history = &filter(cpu, (emissions, chains, tables), None, &mut vec![0.0; chains.steps.count()])?;
    let smoother = Smoother { cpu, chains, tables, history, gold: None };
    cpu.each(cost(chains), smoother.split(result).into_iter(), |(task, result)| smoother.run(task, result, &mut []));
    Ok(())
}

pub(super) fn best_paths(cpu: &Cpu, emissions: &Tensor, chains: &Chains, paths: &mut Tensor) -> Result<()> {
    let paths = (paths.f32s_mut(), |sequences| span(&chains.steps, sequences).len());
    each_forward(cpu, (emissions, chains, &Tables::new(cpu, chains, true)), paths, |_, mut forward, path| {
        vectorize!(cpu.simd, simd => forward.best_path(simd, path));
    })?;
    Ok(())
}
