//! The instruction that multiplies, for each precision and instruction set.
#![allow(unsafe_code)]

use fearless_simd::i16x32;

use super::int8;
use crate::device::cpu::vector::*;

/// The one instruction in which precisions differ: it adds the products of two words' values to a sum.
pub(super) trait Dot<S: Simd> {
    /// The lines after a block's values. With one, sums are integers and it has their scales; a second has their start.
    const TRAILING: usize = 0;
    const SCALED: bool = Self::TRAILING > 0;
    /// Whether lines go in [threes](super::crossed).
    const CROSSED: bool = false;
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S>;
}

/// The int16 instruction `D`, with a third of its multiplications saved.
#[cfg(any(target_arch = "x86_64", test))]
pub(super) struct Crossed<D>(D);

#[cfg(any(target_arch = "x86_64", test))]
impl<S: Simd, D: Dot<S>> Dot<S> for Crossed<D> {
    const TRAILING: usize = 2;
    const CROSSED: bool = true;

    #[inline(always)]
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S> {
        D::add(sums, left, right)
    }
}

pub(super) struct F32;

impl<S: Simd> Dot<S> for F32 {
    #[inline(always)]
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S> {
        Floats::from_bits(left).mul_add(Floats::from_bits(right), Floats::from_bits(sums)).to_bits()
    }
}

pub(super) struct Int16;

impl<S: Simd> Dot<S> for Int16 {
    const TRAILING: usize = 1;

    #[inline(always)]
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S> {
        sums + left.bitcast::<i16x32<S>>().pairwise_dot_product(right.bitcast::<i16x32<S>>()).cast_unsigned()
    }
}

/// Unsigned bytes on the left, and signed ones on the right.
pub(super) struct Int8;

impl<S: Simd> Dot<S> for Int8 {
    const TRAILING: usize = int8::TRAILING_LINES;

    #[inline(always)]
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S> {
        let right = right.bitcast::<i16x32<S>>();
        let sums = Int16::add(sums, left & 0x00ff_00ff, ((right << 8) >> 8).bitcast());
        Int16::add(sums, (left >> 8) & 0x00ff_00ff, (right >> 8).bitcast())
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) struct Avx2Int8;
#[cfg(target_arch = "x86_64")]
type Avx2Words = Words<fearless_simd::Avx2>;

#[cfg(target_arch = "x86_64")]
impl Dot<fearless_simd::Avx2> for Avx2Int8 {
    const TRAILING: usize = int8::TRAILING_LINES;

    #[inline(always)]
    fn add(sums: Avx2Words, left: Avx2Words, right: Avx2Words) -> Avx2Words {
        use std::arch::x86_64::{__m256i, _mm256_maddubs_epi16};
        let (left, right): ([__m256i; 2], [__m256i; 2]) =
            (bytemuck::cast(left.to_array()), bytemuck::cast(right.to_array()));
        // SAFETY: the vectors prove AVX2.
        let pairs = unsafe { [_mm256_maddubs_epi16(left[0], right[0]), _mm256_maddubs_epi16(left[1], right[1])] };
        Int16::add(sums, Words::load_array(sums.simd, bytemuck::cast(pairs)), Words::splat(sums.simd, 0x0001_0001))
    }
}

/// bf16 on a processor without its instruction: right, but slower than f32.
pub(super) struct WidenedBf16;

impl<S: Simd> Dot<S> for WidenedBf16 {
    #[inline(always)]
    fn add(sums: Words<S>, left: Words<S>, right: Words<S>) -> Words<S> {
        F32::add(F32::add(sums, left & 0xffff_0000, right & 0xffff_0000), left << 16, right << 16)
    }
}

/// Defines a [`Dot`] as one AVX-512 instruction. As an intrinsic, `vdpbf16ps` could not be inlined into
/// code built for plain AVX-512, and `vpdpwssd` is split in two by the compiler.
#[cfg(target_arch = "x86_64")]
macro_rules! avx512_dot {
    ($name:ident, $instruction:literal, trailing: $trailing:expr) => {
        pub(super) struct $name;

        impl Dot<fearless_simd::Avx512> for $name {
            const TRAILING: usize = $trailing;

            #[inline(always)]
            fn add(sums: Avx512Words, left: Avx512Words, right: Avx512Words) -> Avx512Words {
                use std::arch::x86_64::__m512i;
                #[inline]
                #[target_feature(enable = "avx512f")]
                unsafe fn add(mut sums: __m512i, left: __m512i, right: __m512i) -> __m512i {
                    // SAFETY: it touches these registers only, and the caller vouches for the instruction.
                    unsafe {
                        std::arch::asm!(
                            concat!($instruction, " {}, {}, {}"),
                            inout(zmm_reg) sums, in(zmm_reg) left, in(zmm_reg) right,
                            options(pure, nomem, nostack, preserves_flags),
                        );
                    }
                    sums
                }
                // SAFETY: the vectors prove AVX-512 with VNNI, and `Tiles::new` checks for BF16.
                unsafe { add(sums.into(), left.into(), right.into()) }.simd_into(sums.simd)
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
type Avx512Words = Words<fearless_simd::Avx512>;
#[cfg(target_arch = "x86_64")]
avx512_dot!(Avx512Bf16, "vdpbf16ps", trailing: 0);
#[cfg(target_arch = "x86_64")]
avx512_dot!(Avx512Int16, "vpdpwssd", trailing: 1);
#[cfg(target_arch = "x86_64")]
avx512_dot!(Avx512Int8, "vpdpbusd", trailing: int8::TRAILING_LINES);
