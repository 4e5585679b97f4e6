//! What a user can choose about a device.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::InstructionSet;
use crate::error::ensure;
use crate::{Error, Result};

/// How to open a [`Device`](super::Device). The default is the fastest choice that the machine has.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// Which device.
    pub kind: DeviceKind,
    /// The precision of matrix products; `None` takes the fastest 16-bit form that the hardware has.
    pub precision: Option<Precision>,
    /// CPU threads; `None` takes every core.
    pub threads: Option<usize>,
    /// The CPU's instruction set; `None` takes the one in `XINHUO_CPU`, or else the best.
    pub instruction_set: Option<InstructionSet>,
    /// Fills each new tensor with NaN, so that a check sees any element that a kernel leaves out. On a GPU
    /// each is also an allocation of its own, so that a sanitizer sees any overrun.
    pub poison: bool,
    /// A folder whose `.cu` and `.cuh` files replace the built-in ones; `None` takes any in `XINHUO_KERNELS`.
    pub kernels: Option<PathBuf>,
}

/// Which device to compute on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceKind {
    /// A usable GPU if there is one, or else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The CUDA GPU with this number.
    Cuda(usize),
}

impl FromStr for DeviceKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            _ => text.strip_prefix("cuda:").and_then(|number| number.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| Error::Invalid(format!("unknown device '{text}': use auto, cpu, cuda or cuda:N")))
    }
}

/// How the operands of matrix products are rounded. Weights, sums and results are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Not at all.
    F32,
    /// To bfloat16.
    Bf16,
    /// To integers within ±2,047, with one scale for each block of at most 512 summed elements.
    Int16,
    /// On the CPU: linear layers multiply in int16, and all else is as in bf16. It is the fastest form on AMD's Zen 5.
    Mixed,
    /// For prediction on the CPU: a linear layer's operands become 8-bit integers, after a rotation that spreads
    /// their outliers. All else is as at the default precision.
    Int8,
}

impl Precision {
    /// Every precision.
    pub const ALL: [Self; 5] = [Self::F32, Self::Bf16, Self::Int16, Self::Mixed, Self::Int8];

    /// The bytes of one rounded value.
    pub fn operand_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 | Self::Int16 | Self::Mixed => 2,
            Self::Int8 => 1,
        }
    }

    /// An error unless models can be trained in it.
    pub fn check_for_training(self) -> Result<()> {
        ensure!(self != Self::Int8, "int8 is for prediction; train at another --precision");
        Ok(())
    }

    /// Whether a GPU computes in it.
    pub fn suits_gpu(self) -> bool {
        matches!(self, Self::F32 | Self::Bf16)
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Int16 => "int16",
            Self::Mixed => "mixed",
            Self::Int8 => "int8",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|precision| precision.to_string() == text);
        known.ok_or_else(|| Error::Invalid(format!("unknown precision '{text}': use f32, bf16, int16, mixed or int8")))
    }
}
