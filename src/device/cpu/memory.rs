//! Host memory: the pool's regions, each thread's scratch space, and matrices that threads share.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use half::bf16;
use memmap2::{MmapMut, MmapRaw};

use super::Cpu;
use super::vector::*;
use crate::device::pool::{Block, Region};
use crate::{Error, Result};

impl Region for MmapRaw {
    fn address(&self) -> usize {
        self.as_mut_ptr().expose_provenance()
    }
}

fn reserve(bytes: usize) -> Result<Box<dyn Region>> {
    let region = MmapMut::map_anon(bytes)
        .map_err(|error| Error::Device(format!("out of memory: cannot reserve {} MiB ({error})", bytes >> 20)))?;
    // Huge pages spare most page faults and TLB misses; a system without them is only slower.
    #[cfg(target_os = "linux")]
    let _ = region.advise(memmap2::Advice::HugePage);
    Ok(Box::new(MmapRaw::from(region)))
}

impl Cpu {
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Block> {
        let mut block = self.pool.take(bytes, reserve)?;
        if self.poison {
            self.view_mut(&mut block).fill(0xff_u8);
        }
        Ok(block)
    }

    /// The contents of a block of this CPU.
    pub(crate) fn view<'a, T: Pod>(&self, block: &'a Block) -> &'a [T] {
        assert!(self.pool.owns(block));
        let start = std::ptr::with_exposed_provenance(block.address());
        // SAFETY: the block keeps its region mapped, mapped bytes are initialised, and writing needs `&mut Block`.
        bytemuck::cast_slice::<u8, T>(unsafe { std::slice::from_raw_parts(start, block.bytes()) })
    }

    pub(crate) fn view_mut<'a, T: Pod>(&self, block: &'a mut Block) -> &'a mut [T] {
        assert!(self.pool.owns(block));
        let start = std::ptr::with_exposed_provenance_mut(block.address());
        // SAFETY: as in `view`, and the pool gives no byte to two blocks.
        bytemuck::cast_slice_mut::<u8, T>(unsafe { std::slice::from_raw_parts_mut(start, block.bytes()) })
    }

    pub(crate) fn zero(&self, block: &mut Block) {
        let bytes = self.view_mut::<u8>(block);
        self.each(bytes.len() / 16, bytes.chunks_mut(1 << 20), |chunk| chunk.fill(0));
    }
}

/// One vector's worth of memory, on a cache line of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub(crate) [u32; LANES]);

impl Line {
    #[inline(always)]
    pub(crate) fn words<S: Simd>(&self, simd: S) -> Words<S> {
        Words::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub(crate) fn floats<S: Simd>(&self, simd: S) -> Floats<S> {
        Floats::from_bits(self.words(simd))
    }

    #[inline(always)]
    pub(crate) fn set<S: Simd>(&mut self, values: Floats<S>) {
        self.0 = values.to_bits().to_array();
    }
}

thread_local! {
    static SCRATCH: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `job` spaces of the given numbers of lines, with arbitrary contents. They belong to the
/// thread, so they are still in its core's cache when the next task borrows them.
#[inline(always)]
pub(crate) fn with_scratch<const N: usize, T>(lines: [usize; N], job: impl FnOnce([&mut [Line]; N]) -> T) -> T {
    let mut space = SCRATCH.with_borrow_mut(Vec::pop).unwrap_or_default();
    space.resize(space.len().max(lines.iter().sum()), Line::zeroed());
    let mut rest = space.as_mut_slice();
    let result = job(lines.map(|count| rest.split_off_mut(..count).expect("the space holds the sum")));
    SCRATCH.with_borrow_mut(|free| free.push(space));
    result
}

/// Lines as f32 values.
#[inline(always)]
pub(crate) fn floats(lines: &mut [Line]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// A row-major matrix whose tasks each write a rectangle of their own, which slices cannot express.
#[derive(Clone, Copy)]
pub(crate) struct SharedMatrix<'a> {
    start: *mut u8,
    is_bf16: bool,
    len: usize,
    columns: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a `&mut` slice of plain numbers, and `row` makes its callers keep apart.
unsafe impl Send for SharedMatrix<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedMatrix<'_> {}

impl<'a> SharedMatrix<'a> {
    pub(crate) fn new(elements: ElementsMut<'a>, columns: usize) -> Self {
        let (start, is_bf16, len) = match elements {
            ElementsMut::F32(values) => (values.as_mut_ptr().cast(), false, values.len()),
            ElementsMut::Bf16(values) => (values.as_mut_ptr().cast(), true, values.len()),
        };
        Self { start, is_bf16, len, columns, borrow: PhantomData }
    }

    /// Some columns of a row.
    ///
    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn row(&self, row: usize, columns: Range<usize>) -> ElementsMut<'a> {
        let first = row * self.columns + columns.start;
        assert!(columns.end <= self.columns && first + columns.len() <= self.len);
        // SAFETY: the range is inside the borrowed slice, has its type, and is the caller's alone.
        unsafe {
            if self.is_bf16 {
                ElementsMut::Bf16(std::slice::from_raw_parts_mut(self.start.cast::<bf16>().add(first), columns.len()))
            } else {
                ElementsMut::F32(std::slice::from_raw_parts_mut(self.start.cast::<f32>().add(first), columns.len()))
            }
        }
    }

    /// Starts to fetch a rectangle that will be written soon.
    #[inline(always)]
    pub(crate) fn prefetch(&self, rows: Range<usize>, columns: Range<usize>) {
        let size = if self.is_bf16 { 2 } else { 4 };
        for row in rows {
            for byte in (columns.start * size..columns.end * size).step_by(size_of::<Line>()) {
                prefetch_to_write(self.start.wrapping_add(row * self.columns * size + byte));
            }
        }
    }
}
