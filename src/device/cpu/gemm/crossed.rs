//! Winograd's inner product (1968), which trades multiplications for additions:
//!
//! `a₁·b₁ + a₂·b₂ = (a₁ + b₂)·(a₂ + b₁) − a₁·a₂ − b₁·b₂`
//!
//! The last two terms belong to one operand each, so packing sums them once, into the line that a tile's sums start at.
//! In integers that wrap this is exact, and the result has the bytes of the plain product.
//!
//! Zen 5 has four vector pipes, of which two multiply. Of every three lines the first is multiplied plainly and the other
//! two are crossed. That fills all four pipes, and does three lines in the time of two.

use fearless_simd::i16x32;

use crate::device::cpu::memory::Line;
use crate::device::cpu::vector::*;

/// Only AMD has SSE4a, and it has VP2INTERSECT from Zen 5 on. Intel's cores add on the ports that multiply.
#[cfg(target_arch = "x86_64")]
pub(super) fn pays() -> bool {
    is_x86_feature_detected!("sse4a") && is_x86_feature_detected!("avx512vp2intersect")
}

/// The two factors that stand for two lines of each operand.
#[inline(always)]
pub(super) fn factors<S: Simd>(left: [Words<S>; 2], right: [Words<S>; 2]) -> [Words<S>; 2] {
    [(halves(left[0]) + halves(right[1])).bitcast(), (halves(left[1]) + halves(right[0])).bitcast()]
}

/// What each lane's sums start at, for a block with these values.
#[inline(always)]
pub(super) fn start<S: Simd>(simd: S, values: &[Line]) -> Line {
    let mut sums = Words::splat(simd, 0);
    for [_, first, second] in values.as_chunks().0 {
        sums -= halves(first.words(simd)).pairwise_dot_product(halves(second.words(simd))).cast_unsigned();
    }
    Line(sums.to_array())
}

#[inline(always)]
fn halves<S: Simd>(words: Words<S>) -> i16x32<S> {
    words.bitcast()
}
