//! Divides a batch into groups of sequences of like length, and does a group's product at each step.

use std::ops::Range;
use std::sync::OnceLock;

use super::super::{GATES, Layer};
use crate::Result;
use crate::device::cpu::Cpu;
use crate::device::cpu::gemm::{Epilogue, Factor, Operand, Packed, strips};
use crate::device::cpu::memory::{Line, floats};
use crate::device::cpu::vector::*;

/// The rows of the product's smallest tile.
const FEWEST_ROWS: usize = 4;
/// A packed weight up to this size stays in a core's second-level cache from step to step.
const CACHED_BYTES: usize = 640 << 10;
/// From this size on, a step's product takes long enough to be worth handing out to other threads.
const SHARED_BYTES: usize = 1536 << 10;
/// A step's product is cut into strips this wide, between which memory is fetched.
const STRIP_COLUMNS: usize = 3 * LANES;

/// A sequence of the batch.
pub(super) struct Member {
    pub(super) index: usize,
    rows: Range<usize>,
}

/// The batch, longest sequence first, cut into groups.
pub(super) struct Plan {
    members: Vec<Member>,
    groups: Vec<Range<usize>>,
    directions: usize,
    units: usize,
    /// The groups are too few for the threads, so each product is spread over them.
    shares_products: bool,
}

impl Plan {
    pub(super) fn new(cpu: &Cpu, layer: &Layer) -> Self {
        let (units, directions) = (layer.units, layer.directions.len());
        let mut members: Vec<_> =
            layer.sequences.ranges().enumerate().map(|(index, rows)| Member { index, rows }).collect();
        members.sort_by_key(|member| std::cmp::Reverse(member.rows.len()));

        // A weight that comes from further away must serve more rows each time.
        let bytes = cpu.gemm.packed_lines(GATES * units, units) * size_of::<Line>();
        let (fewest, most) = if bytes <= CACHED_BYTES { (FEWEST_ROWS, LANES) } else { (2 * FEWEST_ROWS, 2 * LANES) };
        let tokens_per_thread = layer.sequences.tokens() / cpu.threads().div_ceil(directions);
        let (mut groups, mut start) = (Vec::new(), 0);
        while let Some(longest) = members.get(start) {
            let share = (tokens_per_thread / longest.rows.len().max(1)).max(fewest);
            let end = members.len().min(start + share.div_ceil(share.div_ceil(most)).next_multiple_of(FEWEST_ROWS));
            groups.push(start..end);
            start = end;
        }
        let shares_products = bytes >= SHARED_BYTES && 2 * directions * groups.len() <= cpu.threads();
        Self { members, groups, directions, units, shares_products }
    }

    /// Runs each direction of each group, the longest first.
    pub(super) fn run(&self, cpu: &Cpu, task: impl Fn(&Group) -> Result<()> + Sync) -> Result<()> {
        let Self { directions, units, shares_products, .. } = *self;
        let groups = (0..self.groups.len() * directions).map(|index| {
            let members = &self.members[self.groups[index / directions].clone()];
            Group { cpu, members, direction: index % directions, units, shares_products }
        });
        let cells = directions * units * self.members.iter().map(|member| member.rows.len()).sum::<usize>();
        let failure = OnceLock::new();
        cpu.each(cells * (16 + units / 2), groups, |group| {
            if let Err(error) = task(&group) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// One direction of some sequences, longest first, so that those still running at a step come first.
pub(super) struct Group<'a> {
    cpu: &'a Cpu,
    pub(super) members: &'a [Member],
    pub(super) direction: usize,
    units: usize,
    shares_products: bool,
}

impl Group<'_> {
    pub(super) fn steps(&self) -> usize {
        self.members[0].rows.len()
    }

    /// How many members have this step.
    pub(super) fn running(&self, step: usize) -> usize {
        self.members.partition_point(|member| member.rows.len() > step)
    }

    /// The row in the batch of a member's step.
    #[inline(always)]
    pub(super) fn token(&self, member: usize, step: usize) -> usize {
        let rows = &self.members[member].rows;
        if self.direction == 0 { rows.start + step } else { rows.end - 1 - step }
    }

    /// This direction's columns in a row of states.
    #[inline(always)]
    pub(super) fn columns(&self) -> Range<usize> {
        self.direction * self.units..(self.direction + 1) * self.units
    }

    /// The scratch lines for a row of `columns` for each member.
    pub(super) fn lines(&self, columns: usize) -> usize {
        self.members.len().next_multiple_of(LANES) * columns.div_ceil(LANES)
    }

    /// Lays such rows out as [`multiply`](Self::multiply) writes them.
    pub(super) fn products<'a>(&self, lines: &'a mut [Line], columns: usize) -> Rows<'a> {
        if self.shares_products { Rows { lines, columns, stride: columns } } else { Rows::new(lines, columns) }
    }

    /// `result = left · weightᵀ` for the first `count` rows; later rows of `result` become arbitrary.
    /// `fetch` is called for each of those rows along the way, so that memory works while the core does.
    pub(super) fn multiply(
        &self,
        (left, count): (&mut Rows, usize),
        weight: &Packed,
        space: &mut [Line],
        result: &mut Rows,
        fetch: impl Fn(usize),
    ) -> Result<()> {
        let (cpu, columns) = (self.cpu, result.columns);
        let left = Operand::rows(Elements::F32(floats(left.lines)), count, left.columns, left.stride);
        if self.shares_products {
            let output = ElementsMut::F32(&mut floats(result.lines)[..count * columns]);
            return cpu.matmul(left, Factor::Packed(weight), Epilogue::plain(output, false));
        }
        let (left, right, strips) = (cpu.gemm.pack(left, space), cpu.panels(weight), strips(columns, STRIP_COLUMNS));
        let total = strips.len();
        for (index, strip) in strips.enumerate() {
            (index * count / total..(index + 1) * count / total).for_each(&fetch);
            let lines = &mut result.lines[strip.start / LANES..];
            cpu.gemm.multiply(left, right.lanes(strip), lines, result.stride / LANES, false);
        }
        Ok(())
    }
}

/// A row of f32 values for each member of a group, in scratch space.
pub(super) struct Rows<'a> {
    lines: &'a mut [Line],
    columns: usize,
    stride: usize,
}

impl<'a> Rows<'a> {
    /// Each row starts on a line.
    pub(super) fn new(lines: &'a mut [Line], columns: usize) -> Self {
        Self { lines, columns, stride: columns.next_multiple_of(LANES) }
    }

    /// The lines of a row that starts on one.
    #[inline(always)]
    pub(super) fn lines(&mut self, member: usize) -> &mut [Line] {
        &mut self.lines[member * self.stride / LANES..][..self.stride / LANES]
    }

    /// A row and all that follows it.
    #[inline(always)]
    pub(super) fn onwards(&self, member: usize) -> &[f32] {
        &bytemuck::cast_slice(self.lines)[member * self.stride..]
    }

    #[inline(always)]
    pub(super) fn row(&mut self, member: usize) -> &mut [f32] {
        &mut floats(self.lines)[member * self.stride..][..self.columns]
    }
}
