//! Chooses the vector instructions at run time.

use std::fmt;
use std::str::FromStr;

use fearless_simd::Level;

use crate::{Error, Result};

const VARIABLE: &str = "XINHUO_CPU";

/// The vector instructions that the CPU kernels are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// What every processor of the architecture has: SSE2 on x86-64, NEON on AArch64.
    Portable,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 as in Ice Lake, Zen 4 and later, with BF16 where the processor has it.
    Avx512,
}

impl InstructionSet {
    const ALL: [Self; 3] = [Self::Avx512, Self::Avx2, Self::Portable];

    /// The sets that this processor can run, the best first.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|&set| SimdLevel::detect(set).is_some()).collect()
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        })
    }
}

impl FromStr for InstructionSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|set| set.to_string().eq_ignore_ascii_case(text));
        known.ok_or_else(|| Error::Invalid(format!("{VARIABLE} must be avx512, avx2 or portable, not '{text}'")))
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
pub(crate) type Baseline = fearless_simd::Neon;

/// Proof that the processor has an instruction set.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SimdLevel {
    Portable(Baseline),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
}

impl SimdLevel {
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn detect(set: InstructionSet) -> Option<Self> {
        super::avx512::detect_bf16();
        match set {
            InstructionSet::Portable => Level::new().as_sse2().map(Self::Portable),
            InstructionSet::Avx2 => Level::new().as_avx2().map(Self::Avx2),
            InstructionSet::Avx512 => Level::new().as_avx512().map(Self::Avx512),
        }
    }

    #[cfg(target_arch = "aarch64")]
    pub(crate) fn detect(set: InstructionSet) -> Option<Self> {
        Level::new().as_neon().filter(|_| set == InstructionSet::Portable).map(Self::Portable)
    }

    pub(super) fn choose(asked: Option<InstructionSet>) -> Result<Self> {
        let set = match (asked, std::env::var(VARIABLE)) {
            (Some(set), _) => set,
            (None, Ok(name)) if !name.is_empty() => name.parse()?,
            _ => InstructionSet::available()[0],
        };
        Self::detect(set).ok_or_else(|| Error::Device(format!("this processor lacks {set}; check {VARIABLE}")))
    }

    pub(crate) fn set(self) -> InstructionSet {
        match self {
            Self::Portable(_) => InstructionSet::Portable,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => InstructionSet::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => InstructionSet::Avx512,
        }
    }
}

/// Compiles `body` once for each instruction set and runs the one of `level`.
///
/// Only code that is inlined gets the instructions: each function that `body` calls with vectors must
/// be `#[inline(always)]`, and vectors must stay out of closures.
macro_rules! vectorize {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            $crate::device::cpu::SimdLevel::Portable($simd) => vectorize!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::device::cpu::SimdLevel::Avx2($simd) => vectorize!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::device::cpu::SimdLevel::Avx512($simd) => vectorize!(@with $simd, $body),
        }
    };
    (@with $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use vectorize;
