//! One step of AdamW with gradient clipping, as PyTorch defines both.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Pass, Work, dispatch};
use crate::error::ensure;
use crate::{Device, Result, Tensor};

/// The settings that all tensors of a step share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The decay of the gradient's mean.
    pub beta1: f64,
    /// The decay of the gradient's mean square.
    pub beta2: f64,
    /// Added to the root of the mean square.
    pub epsilon: f32,
    /// Gradients are scaled down until their joint norm is at most this. Infinity turns that off.
    pub max_norm: f32,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, max_norm: 1.0 }
    }
}

/// One tensor's part in a step. All four are f32 and of one shape.
pub struct Update<'a> {
    /// The weights.
    pub value: &'a mut Tensor,
    /// Their gradient.
    pub gradient: &'a Tensor,
    /// The running mean of the gradient; zeros before the first step.
    pub mean: &'a mut Tensor,
    /// The running mean of its square; zeros before the first step.
    pub square: &'a mut Tensor,
    /// The learning rate.
    pub learning_rate: f32,
    /// The decoupled weight decay.
    pub weight_decay: f32,
    /// How many steps the tensor has taken, this one included.
    pub step: u64,
}

/// What is added to the norm before clipping divides by it.
const NORM_EPSILON: f32 = 1e-6;
/// Smaller moments become 0. Those of unused rows decay for ever, and subnormal numbers are slow.
const SMALLEST_MOMENT: f32 = 1e-36;

/// Updates the tensors in place, and returns the gradients' norm before clipping. If that is not finite, nothing
/// changes. A GPU is waited for until the norm is known, and makes the update while the host goes on.
pub fn adamw(device: &Device, updates: &mut [Update], settings: AdamW) -> Result<f32> {
    let betas = [settings.beta1, settings.beta2];
    ensure!(betas.iter().all(|beta| (0.0..1.0).contains(beta)), "AdamW's betas must be at least 0 and below 1");
    ensure!(settings.epsilon > 0.0 && settings.max_norm > 0.0, "AdamW's epsilon and clipping norm must be above 0");
    for Update { value, gradient, mean, square, step, .. } in updates.iter_mut() {
        ensure!(*step > 0, "AdamW's steps count from 1");
        gradient.require("a gradient", device, value.shape())?;
        for tensor in [value, mean, square] {
            tensor.require("a weight or its moment", device, gradient.shape())?;
            tensor.make_writable()?;
        }
    }
    let count: usize = updates.iter().map(|update| update.value.count()).sum();
    let work = Work { op: "adamw", pass: Pass::Update, flops: 16 * count, bytes: 28 * count };
    dispatch!(device, work, step(updates, settings))
}

impl AdamW {
    /// What gradients of this joint norm are multiplied by.
    fn clip(&self, norm: f32) -> f32 {
        (self.max_norm / (norm + NORM_EPSILON)).min(1.0)
    }
}

/// A tensor's constants: `value = value · keep − rate · mean / (sqrt(square) · root_factor + epsilon)`.
#[derive(Clone, Copy)]
struct Factors {
    keep: f32,
    rate: f32,
    root_factor: f32,
}

impl Update<'_> {
    fn factors(&self, settings: AdamW) -> Factors {
        let correction = |beta: f64| 1.0 - libm::pow(beta, self.step as f64);
        Factors {
            keep: 1.0 - self.learning_rate * self.weight_decay,
            rate: (f64::from(self.learning_rate) / correction(settings.beta1)) as f32,
            root_factor: correction(settings.beta2).sqrt().recip() as f32,
        }
    }
}
