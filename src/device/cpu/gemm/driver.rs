//! Spreads a product over the threads and finishes each tile while it is in the first-level cache.
//!
//! A task packs its own piece of the larger operand into its core's second-level cache: a band of the
//! left one's rows, or a strip of the right one's columns. The other is packed once, and streams past.
#![allow(unsafe_code)]

use std::ops::Range;

use super::pack::PANELS_AT_ONCE;
use super::tile::Job;
use super::{Gemm, Layout, Operand, Panels, strips};
use crate::Result;
use crate::device::Activation;
use crate::device::cpu::math::activate;
use crate::device::cpu::memory::{Line, SharedMatrix, floats, with_scratch};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, InstructionSet, vectorize};
use crate::device::pool::Block;

const MOST_STRIP_PANELS: usize = 12;
const FEWEST_STRIP_PANELS: usize = 3;
/// Up to here, reading a weight from memory is a large part of multiplying by it.
const FEW_ROW_PANELS: usize = 16;
/// A band of fewer panels would not repay fetching the whole right operand.
const FEWEST_BAND_PANELS: usize = 3;
/// About this many multiply-adds take as long as an elementwise kernel spends on an element.
const PRODUCTS_PER_ELEMENT: usize = 32;
/// Packing an element takes as long as about this many.
const ELEMENTS_PER_PACKED: usize = 4;

/// A packed operand that owns its memory.
pub(crate) struct Packed {
    block: Block,
    lanes: usize,
    depth: usize,
    gemm: Gemm,
}

/// An operand of a product.
#[derive(Clone, Copy)]
pub(crate) enum Factor<'a> {
    /// Packed as it is needed.
    Unpacked(Operand<'a>),
    /// Packed beforehand, for weights that serve many products.
    Packed(&'a Packed),
}

impl Factor<'_> {
    fn lanes(self) -> usize {
        match self {
            Self::Unpacked(operand) => operand.lanes,
            Self::Packed(packed) => packed.lanes,
        }
    }

    /// The space in which a task packs these lanes.
    fn scratch_lines(self, layout: Layout, lanes: &Range<usize>) -> usize {
        if matches!(self, Self::Unpacked(_)) { layout.lines(lanes.len()) } else { 0 }
    }
}

/// What becomes of a product: `output = activation(product + bias)`, or `output += …`.
pub(crate) struct Epilogue<'a> {
    pub(crate) output: ElementsMut<'a>,
    pub(crate) add: bool,
    pub(crate) bias: Option<&'a [f32]>,
    pub(crate) activation: Activation,
    /// Receives the activation's slope at each element.
    pub(crate) slopes: Option<ElementsMut<'a>>,
}

impl<'a> Epilogue<'a> {
    pub(crate) fn plain(output: ElementsMut<'a>, add: bool) -> Self {
        Self { output, add, bias: None, activation: Activation::Identity, slopes: None }
    }
}

impl Cpu {
    pub(crate) fn pack(&self, operand: Operand) -> Result<Packed> {
        self.pack_for(self.gemm, operand)
    }

    pub(crate) fn pack_for(&self, gemm: Gemm, operand: Operand) -> Result<Packed> {
        let layout = Layout::new(gemm, operand.depth);
        let mut block = self.allocate(layout.lines(operand.lanes) * size_of::<Line>())?;
        let panels = operand.lanes.div_ceil(LANES * self.threads()).clamp(1, PANELS_AT_ONCE);
        let spaces = self.view_mut::<Line>(&mut block).chunks_mut((panels * layout.panel_lines).max(1));
        self.each(
            ELEMENTS_PER_PACKED * operand.lanes * operand.depth,
            pieces(operand.lanes, panels * LANES).zip(spaces),
            |(lanes, space)| {
                gemm.pack_lanes(operand, lanes, space);
            },
        );
        Ok(Packed { block, lanes: operand.lanes, depth: operand.depth, gemm })
    }

    pub(crate) fn panels<'a>(&self, packed: &'a Packed) -> Panels<'a> {
        Panels { lines: self.view(&packed.block), lanes: packed.lanes, layout: Layout::new(packed.gemm, packed.depth) }
    }

    /// The product on every thread. The output has a row for each lane of `left`. A packed `right` decides the
    /// precision.
    pub(crate) fn matmul(&self, left: Operand, right: Factor, epilogue: Epilogue) -> Result<()> {
        let gemm = if let Factor::Packed(packed) = right { packed.gemm } else { self.linear };
        let left = Operand { is_left: true, ..left };
        let (rows, columns, layout) = (left.lanes, right.lanes(), Layout::new(gemm, left.depth));
        let Division { band_rows, task_columns, strip_columns } = self.divide(gemm, rows, right, layout);
        let (packed_left, packed_right) = (
            self.pack_if_shared(gemm, Factor::Unpacked(left), task_columns < columns)?,
            self.pack_if_shared(gemm, right, band_rows < rows)?,
        );
        let left = packed_left.as_ref().map_or(Factor::Unpacked(left), Factor::Packed);
        let right = packed_right.as_ref().map_or(right, Factor::Packed);
        let Epilogue { output, add, bias, activation, slopes } = epilogue;
        let (output, slopes) = (SharedMatrix::new(output, columns), slopes.map(|all| SharedMatrix::new(all, columns)));
        let finish = Finish { output, add, bias, activation, slopes };

        let tasks = pieces(columns, task_columns)
            .flat_map(|part| pieces(rows, band_rows).map(move |band| (band, part.clone())));
        let products = rows.next_multiple_of(LANES) * columns * layout.depth;
        self.each(products / PRODUCTS_PER_ELEMENT, tasks, |(band, part)| {
            let sizes = [strip_columns + LANES, left.scratch_lines(layout, &band), right.scratch_lines(layout, &part)];
            with_scratch(sizes, |[tile, left_space, right_space]| {
                let (left, right) =
                    (self.panels_of(gemm, left, &band, left_space), self.panels_of(gemm, right, &part, right_space));
                let lines_of = |lanes: Range<usize>, end| layout.lines(lanes.start)..layout.lines(lanes.end.min(end));
                for strip in strips(part.len(), strip_columns) {
                    let next_strip = &right.lines[lines_of(strip.end..strip.end + strip_columns, part.len())];
                    for panel in pieces(band.len(), LANES) {
                        let share = |row: usize| row * next_strip.len() / band.len();
                        let upcoming = match next_strip {
                            [] => &left.lines[lines_of(panel.end..panel.end + LANES, band.len())],
                            _ => &next_strip[share(panel.start)..share(panel.end)],
                        };
                        let rows = band.start + panel.start..band.start + panel.end;
                        let columns = part.start + strip.start..part.start + strip.end;
                        finish.prefetch(rows.clone(), columns.clone());
                        gemm.tiles.multiply_panel(Job {
                            left: left.lanes(panel),
                            right: right.lanes(strip.clone()),
                            result: tile,
                            stride: strip.len().div_ceil(LANES),
                            add: false,
                            upcoming,
                        });
                        // SAFETY: no two tasks have the same rows and columns.
                        vectorize!(self.simd, simd => unsafe { finish.write(simd, tile, rows, columns) });
                    }
                }
            });
        });
        Ok(())
    }

    /// Lanes that several tasks need are packed once.
    fn pack_if_shared(&self, gemm: Gemm, factor: Factor, is_shared: bool) -> Result<Option<Packed>> {
        match factor {
            Factor::Unpacked(operand) if is_shared => self.pack_for(gemm, operand).map(Some),
            _ => Ok(None),
        }
    }

    fn panels_of<'a>(&self, gemm: Gemm, factor: Factor<'a>, lanes: &Range<usize>, space: &'a mut [Line]) -> Panels<'a> {
        match factor {
            Factor::Unpacked(operand) => gemm.pack_lanes(operand, lanes.clone(), space),
            Factor::Packed(packed) => self.panels(packed).lanes(lanes.clone()),
        }
    }

    pub(super) fn divide(&self, gemm: Gemm, rows: usize, right: Factor, layout: Layout) -> Division {
        let (tile, wanted_tasks) = (gemm.tiles.panels, if self.threads() > 1 { 4 * self.threads() } else { 1 });
        // Half of the second-level cache that processors with these instructions have at least.
        let cache_bytes = if self.simd.set() == InstructionSet::Avx512 { 512 << 10 } else { 256 << 10 };
        let fitting = cache_bytes / (layout.panel_lines * size_of::<Line>()).max(1);
        let whole_tiles = |panels: usize| (panels.min(MOST_STRIP_PANELS) / tile).max(1) * tile * LANES;
        let (columns, row_panels) = (right.lanes(), rows.div_ceil(LANES));

        let is_tall = rows > columns || matches!(right, Factor::Packed(_));
        if is_tall && row_panels >= FEWEST_BAND_PANELS * wanted_tasks {
            let bands = row_panels.div_ceil((fitting / 2).max(FEWEST_BAND_PANELS)).max(wanted_tasks);
            let band_rows = row_panels.div_ceil(bands.next_multiple_of(self.threads())) * LANES;
            return Division { band_rows, task_columns: columns.max(1), strip_columns: whole_tiles(fitting / 2) };
        }
        if matches!(right, Factor::Packed(_)) && row_panels <= FEW_ROW_PANELS {
            // The weight comes from memory. With a long run of strips to a thread, each is fetched during the one before.
            let strip_columns = whole_tiles(FEWEST_STRIP_PANELS);
            let task_columns = columns.div_ceil(self.threads()).max(1).next_multiple_of(LANES);
            return Division { band_rows: rows.max(1), task_columns, strip_columns };
        }
        let strip_columns = whole_tiles(fitting.min(columns.div_ceil(LANES) / wanted_tasks));
        let bands = wanted_tasks.div_ceil(columns.div_ceil(strip_columns).max(1));
        Division { band_rows: row_panels.div_ceil(bands).max(1) * LANES, task_columns: strip_columns, strip_columns }
    }
}

/// A task computes `band_rows × task_columns` of the output, a strip of columns at a time.
pub(super) struct Division {
    pub(super) band_rows: usize,
    pub(super) task_columns: usize,
    strip_columns: usize,
}

/// An [`Epilogue`] that tasks can share.
struct Finish<'a> {
    output: SharedMatrix<'a>,
    add: bool,
    bias: Option<&'a [f32]>,
    activation: Activation,
    slopes: Option<SharedMatrix<'a>>,
}

impl Finish<'_> {
    /// The lines arrive while the tile is computed, so writing it waits for nothing.
    fn prefetch(&self, rows: Range<usize>, columns: Range<usize>) {
        for matrix in std::iter::once(&self.output).chain(&self.slopes) {
            matrix.prefetch(rows.clone(), columns.clone());
        }
    }

    /// # Safety
    /// No other thread may write this rectangle.
    #[inline(always)]
    unsafe fn write<S: Simd>(&self, simd: S, tile: &mut [Line], rows: Range<usize>, columns: Range<usize>) {
        let bias = self.bias.map(|bias| &bias[columns.clone()]);
        for (row, lines) in rows.zip(tile.chunks_mut(columns.len().div_ceil(LANES))) {
            if let Some(bias) = bias {
                add_to(simd, floats(lines), bias);
            }
            if self.activation != Activation::Identity {
                // SAFETY: the rectangle is the caller's.
                let mut slopes = self.slopes.as_ref().map(|slopes| unsafe { slopes.row(row, columns.clone()) });
                for (line, at) in lines.iter_mut().zip(vector_starts(columns.len())) {
                    let (value, slope) = activate(self.activation, line.floats(simd));
                    line.set(value);
                    if let Some(slopes) = &mut slopes {
                        slopes.store(slope, at);
                    }
                }
            }
            // SAFETY: as above.
            match unsafe { self.output.row(row, columns.clone()) } {
                ElementsMut::F32(output) => put(simd, lines, output, self.add),
                ElementsMut::Bf16(output) => put(simd, lines, output, self.add),
            }
        }
    }
}

#[inline(always)]
fn put<S: Simd, T: Element>(simd: S, lines: &[Line], output: &mut [T], add: bool) {
    for (line, at) in lines.iter().zip(vector_starts(output.len())) {
        let value = if add { line.floats(simd) + load(simd, output, at) } else { line.floats(simd) };
        store(value, output, at);
    }
}
