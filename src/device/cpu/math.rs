//! Elementary functions, activations and dropout masks on vectors. NaN goes in and comes out as NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::vector::*;
use crate::device::Activation;
use crate::random::{COLUMN_MULTIPLIERS, DropoutMask};

/// Adding this to a small number rounds it to an integer, which is then in the sum's low bits.
pub(crate) const ROUNDING_BIAS: f32 = 12_582_912.0;

/// `coefficients[0] + coefficients[1] · x + …`
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Floats<S>, coefficients: [f32; N]) -> Floats<S> {
    let mut sum = splat(x.simd, coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[index]);
    }
    sum
}

/// `x`, but not below `floor`.
#[inline(always)]
pub(crate) fn at_least<S: Simd>(x: Floats<S>, floor: f32) -> Floats<S> {
    x.simd_lt(floor).select(splat(x.simd, floor), x)
}

/// `e^x` for `x` up to 88, within 3 units of the last place. It is 0 below -87.
#[inline(always)]
pub(crate) fn exp<S: Simd>(x: Floats<S>) -> Floats<S> {
    let biased = x.mul_add(LOG2_E, ROUNDING_BIAS + 127.0);
    let exponent = biased - (ROUNDING_BIAS + 127.0);
    // ln 2 in two parts; the first is so short that its product is exact.
    let rest = exponent.mul_add(2.121_944_4e-4, exponent.mul_add(-355.0 / 512.0, x));
    let power = polynomial(rest, [1.0, 0.999_999_7, 0.499_991_5, 0.166_676_36, 0.041_897_938, 0.008_290_313]);
    x.simd_lt(-87.0).select(splat(x.simd, 0.0), power * Floats::from_bits(biased.to_bits() << 23))
}

/// The natural logarithm of a finite `x`. It is -∞ below the smallest normal number.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: Floats<S>) -> Floats<S> {
    let exponent = (x.to_bits() - FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = Floats::from_bits(x.to_bits() - (exponent << 23).cast_unsigned());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = ratio * polynomial(ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let result = exponent.to_float::<Floats<S>>().mul_add(LN_2, series);
    x.simd_lt(f32::MIN_POSITIVE).select(splat(x.simd, f32::NEG_INFINITY), x.is_nan().select(x, result))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(x: Floats<S>) -> Floats<S> {
    splat(x.simd, 1.0) / (exp(-at_least(x, -87.0)) + 1.0)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(x: Floats<S>) -> Floats<S> {
    let decay = exp(x.abs() * -2.0);
    let far = ((-decay + 1.0) / (decay + 1.0)).copysign(x);
    // Near zero the difference above loses its digits.
    let near = x * polynomial(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    x.abs().simd_lt(0.25).select(near, far)
}

/// An activation's value and its slope.
#[inline(always)]
pub(crate) fn activate<S: Simd>(activation: Activation, x: Floats<S>) -> (Floats<S>, Floats<S>) {
    const PEAK_DENSITY: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
    let (zero, one) = (splat(x.simd, 0.0), splat(x.simd, 1.0));
    match activation {
        Activation::Identity => (x, one),
        Activation::Relu => (at_least(x, 0.0), x.simd_gt(0.0).select(one, zero)),
        Activation::Tanh => {
            let value = tanh(x);
            (value, one - value * value)
        }
        Activation::Gelu => {
            // The normal tail by Abramowitz and Stegun 26.2.17, within 7.5e-8.
            let density = exp(x * x * -0.5) * PEAK_DENSITY;
            let t = one / x.abs().mul_add(0.231_641_9, one);
            let tail = density * t * polynomial(t, [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_256, 1.330_274_4]);
            let below = x.simd_lt(0.0).select(tail, one - tail);
            (x * below, x.mul_add(density, below))
        }
        Activation::GeluTanh => {
            const LINEAR: f32 = 4.0 * PEAK_DENSITY;
            const CUBIC: f32 = 0.044_715 * LINEAR;
            gated(x, x * (x * x).mul_add(CUBIC, LINEAR), (x * x).mul_add(3.0 * CUBIC, LINEAR))
        }
        Activation::Silu => gated(x, x, one),
    }
}

/// The value and the slope of `x · sigmoid(inner)`.
#[inline(always)]
fn gated<S: Simd>(x: Floats<S>, inner: Floats<S>, inner_slope: Floats<S>) -> (Floats<S>, Floats<S>) {
    let gate = sigmoid(inner);
    (x * gate, (x * gate * (-gate + 1.0)).mul_add(inner_slope, gate))
}

/// A dropout mask with one of its rows in each lane.
#[derive(Clone, Copy)]
pub(crate) struct MaskRows<S: Simd> {
    low: Words<S>,
    high: Words<S>,
    threshold: u32,
    scale: f32,
}

impl<S: Simd> MaskRows<S> {
    /// The same row in every lane.
    #[inline(always)]
    pub(crate) fn one(simd: S, mask: &DropoutMask, row: usize) -> Self {
        let [low, high] = mask.row_words(row);
        Self {
            low: Words::splat(simd, low),
            high: Words::splat(simd, high),
            threshold: mask.threshold,
            scale: mask.scale,
        }
    }

    /// Row `first + lane` in each lane.
    #[inline(always)]
    pub(crate) fn consecutive(simd: S, mask: &DropoutMask, first: usize) -> Self {
        let (mut low, mut high) = ([0; LANES], [0; LANES]);
        if mask.is_active() {
            for lane in 0..LANES {
                [low[lane], high[lane]] = mask.row_words(first + lane);
            }
        }
        let (low, high) = (Words::load_array(simd, low), Words::load_array(simd, high));
        Self { low, high, threshold: mask.threshold, scale: mask.scale }
    }

    /// [`DropoutMask::factor`] of each lane's row and column.
    #[inline(always)]
    pub(crate) fn factors(&self, columns: Words<S>) -> Floats<S> {
        let simd = columns.simd;
        if self.threshold == 0 {
            return splat(simd, 1.0);
        }
        let mut bits = self.low + columns;
        bits = (bits ^ (bits >> 16)) * COLUMN_MULTIPLIERS[0];
        bits = (bits ^ (bits >> 15) ^ self.high) * COLUMN_MULTIPLIERS[1];
        bits.simd_lt(self.threshold).select(splat(simd, 0.0), splat(simd, self.scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::InstructionSet;
    use crate::device::cpu::{SimdLevel, vectorize};

    /// Each instruction set's `exp`, `ln`, `tanh` and `sigmoid` of `x`.
    fn results(x: f32) -> impl Iterator<Item = [f32; 4]> {
        InstructionSet::available().into_iter().filter_map(SimdLevel::detect).map(move |level| {
            vectorize!(level, simd => {
                let x = splat(simd, x);
                [exp(x)[0], ln(x)[0], tanh(x)[0], sigmoid(x)[0]]
            })
        })
    }

    #[test]
    fn functions_are_right_to_a_few_units_of_the_last_place() {
        let sizes = (0..20_000).map(|step| 1e-20 * 1.002_528_f32.powi(step)).filter(|size| *size < 87.0);
        for x in sizes.flat_map(|size| [size, -size]) {
            let wide = f64::from(x);
            let exact = [wide.exp(), wide.ln(), wide.tanh(), 1.0 / (1.0 + (-wide).exp())];
            for (got, want) in results(x).flat_map(|got| got.into_iter().zip(exact)).filter(|pair| !pair.1.is_nan()) {
                assert!(
                    (f64::from(got) / want - 1.0).abs() < 4.0 * f64::from(f32::EPSILON),
                    "at {x}: {got}, not {want}"
                );
            }
        }
    }

    #[test]
    fn limits_are_exact_and_nan_stays() {
        assert!(results(f32::NAN).flatten().all(f32::is_nan));
        assert!(results(0.0).all(|got| got == [1.0, f32::NEG_INFINITY, 0.0, 0.5]));
        assert!(results(f32::NEG_INFINITY).all(|got| got[0] == 0.0 && got[2] == -1.0 && got[3] < 1e-37));
        assert!(results(f32::INFINITY).all(|got| got[2..] == [1.0, 1.0]));
    }
}
