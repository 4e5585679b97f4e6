//! AVX-512 instructions that portable vectors cannot express. Each returns `None` on other vectors.
//!
//! The BF16 ones are assembly, as their intrinsics cannot be inlined into code built for plain AVX-512.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::{
    __m256i, __m512, __m512i, _mm256_mask_storeu_epi8, _mm512_mask_storeu_epi8, _mm512_maskz_loadu_epi8,
    _mm512_permutexvar_epi16,
};
use std::mem::{transmute, transmute_copy};
use std::sync::atomic::{AtomicBool, Ordering};

use half::bf16;

use super::vector::*;

/// Unlike the standard library's, this flag is read without a call, which would spill a kernel's registers.
static HAS_BF16: AtomicBool = AtomicBool::new(false);

/// Called before any kernel runs on AVX-512.
pub(super) fn detect_bf16() {
    HAS_BF16.store(is_x86_feature_detected!("avx512bf16"), Ordering::Relaxed);
}

#[inline(always)]
fn converts<S: Simd>(simd: S) -> bool {
    simd.level().as_avx512().is_some() && HAS_BF16.load(Ordering::Relaxed)
}

/// Up to 15 elements, then zeros.
#[inline(always)]
pub(super) fn padded<S: Simd, T: Element>(simd: S, few: &[T]) -> Option<[T; LANES]> {
    // An empty slice points nowhere, where even a load of nothing is slow.
    if simd.level().as_avx512().is_none() || !(1..LANES).contains(&few.len()) {
        return None;
    }
    // SAFETY: the level has AVX-512, the mask names only the slice's bytes, and any bits are an element.
    Some(unsafe { transmute_copy(&_mm512_maskz_loadu_epi8((1 << size_of_val(few)) - 1, few.as_ptr().cast())) })
}

/// Writes the first values over up to 15 elements.
#[inline(always)]
pub(super) fn store_few<S: Simd, T: Element>(simd: S, values: [T; LANES], few: &mut [T]) -> Option<()> {
    if simd.level().as_avx512().is_none() || !(1..LANES).contains(&few.len()) {
        return None;
    }
    let (mask, start) = ((1_u64 << size_of_val(few)) - 1, few.as_mut_ptr().cast());
    // SAFETY: the level has AVX-512, the mask names only the slice's bytes, and the values fill the vector.
    unsafe {
        if T::IS_BF16 {
            _mm256_mask_storeu_epi8(start, mask as u32, transmute_copy(&values));
        } else {
            _mm512_mask_storeu_epi8(start, mask, transmute_copy(&values));
        }
    }
    Some(())
}

/// The nearest bf16 values.
#[inline(always)]
pub(super) fn narrow<S: Simd>(values: Floats<S>) -> Option<[bf16; LANES]> {
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn convert(values: __m512) -> __m256i {
        let result;
        // SAFETY: it touches these registers only, and the caller vouches for the instruction.
        unsafe {
            asm!("vcvtneps2bf16 {}, {}", lateout(ymm_reg) result, in(zmm_reg) values, options(pure, nomem, nostack, preserves_flags))
        };
        result
    }
    if !converts(values.simd) {
        return None;
    }
    // SAFETY: the processor has the instruction, and any bits are a value of these types.
    Some(unsafe { transmute::<__m256i, [bf16; LANES]>(convert(transmute::<[f32; LANES], __m512>(values.to_array()))) })
}

/// Words whose halves are the nearest bf16 values of `low` and `high`.
#[inline(always)]
pub(super) fn pair<S: Simd>(low: Floats<S>, high: Floats<S>) -> Option<Words<S>> {
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn convert([low, high, order]: [__m512i; 3]) -> __m512i {
        let halves;
        // SAFETY: it touches these registers only, and the caller vouches for the instruction.
        unsafe {
            asm!("vcvtne2ps2bf16 {}, {}, {}", lateout(zmm_reg) halves, in(zmm_reg) high, in(zmm_reg) low, options(pure, nomem, nostack, preserves_flags))
        };
        _mm512_permutexvar_epi16(order, halves)
    }
    let simd = low.simd;
    if !converts(simd) {
        return None;
    }
    let order = counting(simd, 0) | (counting(simd, LANES) << 16);
    let operands = [low.to_bits().to_array(), high.to_bits().to_array(), order.to_array()];
    // SAFETY: the processor has the instruction, and any bits are a value of these types.
    let words =
        unsafe { transmute::<__m512i, [u32; LANES]>(convert(transmute::<[[u32; LANES]; 3], [__m512i; 3]>(operands))) };
    Some(Words::load_array(simd, words))
}
