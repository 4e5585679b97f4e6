//! The kernels' one vector type, 16 lanes on every instruction set, and its way to and from memory.
//! Loads and stores stop at the end of their slice, so no kernel needs a scalar tail.
#![allow(unsafe_code)]

use std::ops::Range;

pub(crate) use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16, u16x16, u32x16};
use half::bf16;

pub(crate) const LANES: usize = 16;

pub(crate) type Floats<S> = f32x16<S>;
pub(crate) type Words<S> = u32x16<S>;

/// Where each vector of a slice of this length starts.
#[inline(always)]
pub(crate) fn vector_starts(len: usize) -> impl Iterator<Item = usize> + Clone {
    (0..len.div_ceil(LANES)).map(|index| index * LANES)
}

/// `0..len` in pieces of at most `size`.
#[inline(always)]
pub(crate) fn pieces(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len.div_ceil(size)).map(move |index| index * size..len.min((index + 1) * size))
}

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> Floats<S> {
    Floats::splat(simd, value)
}

/// `first`, `first + 1` and so on.
#[inline(always)]
pub(crate) fn counting<S: Simd>(simd: S, first: usize) -> Words<S> {
    Words::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]) + first as u32
}

/// The lanes of the vector at `at` that lie inside a slice of this length.
#[inline(always)]
pub(crate) fn inside<S: Simd>(simd: S, at: usize, len: usize) -> mask32x16<S> {
    counting(simd, at).simd_lt(len as u32)
}

/// Rounds to the nearest bf16, which is then the high half of each word.
#[inline(always)]
fn round_to_bf16<S: Simd>(values: Floats<S>) -> Words<S> {
    let bits = values.to_bits();
    // The carry would turn some NaNs into numbers.
    values.is_nan().select(Words::splat(values.simd, 0x7fc0_0000), bits + 0x7fff + ((bits >> 16) & 1))
}

/// Words whose halves are the nearest bf16 values of `low` and `high`.
#[inline(always)]
pub(crate) fn pair_of_bf16<S: Simd>(low: Floats<S>, high: Floats<S>) -> Words<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(words) = super::avx512::pair(low, high) {
        return words;
    }
    (round_to_bf16(low) >> 16) | (round_to_bf16(high) & 0xffff_0000)
}

/// A number type that tensors store.
pub(crate) trait Element: bytemuck::Pod + Send + Sync {
    const IS_BF16: bool;
    fn widen<S: Simd>(simd: S, values: &[Self; LANES]) -> Floats<S>;
    fn narrow<S: Simd>(values: Floats<S>) -> [Self; LANES];
}

impl Element for f32 {
    const IS_BF16: bool = false;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, values: &[Self; LANES]) -> Floats<S> {
        Floats::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn narrow<S: Simd>(values: Floats<S>) -> [Self; LANES] {
        values.to_array()
    }
}

impl Element for bf16 {
    const IS_BF16: bool = true;

    #[inline(always)]
    fn widen<S: Simd>(simd: S, values: &[Self; LANES]) -> Floats<S> {
        let (low, high) = u16x16::load_array(simd, bytemuck::cast(*values)).widen();
        Floats::from_bits(low.combine(high) << 16)
    }

    #[inline(always)]
    fn narrow<S: Simd>(values: Floats<S>) -> [Self; LANES] {
        #[cfg(target_arch = "x86_64")]
        if let Some(narrowed) = super::avx512::narrow(values) {
            return narrowed;
        }
        let (low, high) = (round_to_bf16(values) >> 16).split();
        bytemuck::cast(low.relaxed_narrow(high).to_array())
    }
}

/// Copies fewer than 16 elements in pieces of fixed sizes, as a call to `memcpy` would spill every
/// vector register.
#[inline(always)]
fn copy_few<T: Copy>(from: &[T], to: &mut [T]) {
    let len = from.len().min(to.len());
    for piece in [8, 4, 2, 1] {
        if len >= piece {
            to[..piece].copy_from_slice(&from[..piece]);
            to[len - piece..len].copy_from_slice(&from[len - piece..len]);
            return;
        }
    }
}

/// The 16 values from `at` on, with zeros past the end.
#[inline(always)]
pub(crate) fn load<S: Simd, T: Element>(simd: S, values: &[T], at: usize) -> Floats<S> {
    let rest = values.get(at..).unwrap_or_default();
    if let Some(whole) = rest.first_chunk() {
        return T::widen(simd, whole);
    }
    std::hint::cold_path();
    if rest.is_empty() {
        return splat(simd, 0.0);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(padded) = super::avx512::padded(simd, rest) {
        return T::widen(simd, &padded);
    }
    let mut padded = [T::zeroed(); LANES];
    copy_few(rest, &mut padded);
    T::widen(simd, &padded)
}

/// Writes as many lanes as fit from `at` on.
#[inline(always)]
pub(crate) fn store<S: Simd, T: Element>(vector: Floats<S>, values: &mut [T], at: usize) {
    let rest = &mut values[at..];
    if let Some(whole) = rest.first_chunk_mut() {
        *whole = T::narrow(vector);
    } else {
        std::hint::cold_path();
        let narrowed = T::narrow(vector);
        #[cfg(target_arch = "x86_64")]
        if super::avx512::store_few(vector.simd, narrowed, rest).is_some() {
            return;
        }
        copy_few(&narrowed, rest);
    }
}

/// Adds `terms` to `sums`, element by element.
#[inline(always)]
pub(crate) fn add_to<S: Simd>(simd: S, sums: &mut [f32], terms: &[f32]) {
    for at in vector_starts(sums.len()) {
        store(load(simd, sums, at) + load(simd, terms, at), sums, at);
    }
}

/// Values of either type. Kernels that are not bound by loads branch on it, and are compiled once.
#[derive(Clone, Copy)]
pub(crate) enum Elements<'a> {
    F32(&'a [f32]),
    Bf16(&'a [bf16]),
}

impl Elements<'_> {
    #[inline(always)]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[range]),
            Self::Bf16(values) => Self::Bf16(&values[range]),
        }
    }

    /// Starts to fetch `count` values from `at` on, which may lie past the end.
    #[inline(always)]
    pub(crate) fn prefetch(self, at: usize, count: usize) {
        match self {
            Self::F32(values) => {
                (0..count).step_by(LANES).for_each(|offset| prefetch(values.as_ptr().wrapping_add(at + offset)))
            }
            Self::Bf16(values) => {
                (0..count).step_by(2 * LANES).for_each(|offset| prefetch(values.as_ptr().wrapping_add(at + offset)))
            }
        }
    }

    #[inline(always)]
    pub(crate) fn load<S: Simd>(self, simd: S, at: usize) -> Floats<S> {
        match self {
            Self::F32(values) => load(simd, values, at),
            Self::Bf16(values) => load(simd, values, at),
        }
    }
}

/// The writable form of [`Elements`].
pub(crate) enum ElementsMut<'a> {
    F32(&'a mut [f32]),
    Bf16(&'a mut [bf16]),
}

impl ElementsMut<'_> {
    #[inline(always)]
    pub(crate) fn load<S: Simd>(&self, simd: S, at: usize) -> Floats<S> {
        match self {
            Self::F32(values) => load(simd, values, at),
            Self::Bf16(values) => load(simd, values, at),
        }
    }

    #[inline(always)]
    pub(crate) fn store<S: Simd>(&mut self, vector: Floats<S>, at: usize) {
        match self {
            Self::F32(values) => store(vector, values, at),
            Self::Bf16(values) => store(vector, values, at),
        }
    }

    /// Consecutive parts of at most `size` elements.
    pub(crate) fn chunks(mut self, size: usize) -> impl Iterator<Item = Self> {
        fn split<'a, T>(values: &mut &'a mut [T], size: usize) -> Option<&'a mut [T]> {
            values.split_off_mut(..size.min(values.len())).filter(|part| !part.is_empty())
        }
        std::iter::from_fn(move || match &mut self {
            Self::F32(values) => split(values, size).map(Self::F32),
            Self::Bf16(values) => split(values, size).map(Self::Bf16),
        })
    }
}

/// Swaps rows and columns of a 16 × 16 square: four rounds of a perfect shuffle.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(rows: [Words<S>; LANES]) -> [Words<S>; LANES] {
    #[inline(always)]
    fn shuffle<S: Simd>(rows: [Words<S>; LANES]) -> [Words<S>; LANES] {
        let mut mixed = rows;
        for index in 0..LANES / 2 {
            (mixed[2 * index], mixed[2 * index + 1]) = rows[index].interleave(rows[index + LANES / 2]);
        }
        mixed
    }
    shuffle(shuffle(shuffle(shuffle(rows))))
}

/// Starts to fetch a cache line into the second-level cache. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts to take a cache line from whichever core holds it, so that writing it waits for nothing.
#[inline(always)]
pub(crate) fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it neither faults nor changes memory, and the 64-bit processors that lack it skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
