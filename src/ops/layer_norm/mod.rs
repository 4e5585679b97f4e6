//! Dropout, a residual and layer normalisation in one pass.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::random::DropoutMask;
use crate::{DataType, Result, Tape, Tensor};

/// The settings of [`layer_norm`].
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    /// The gain, one row.
    pub weight: &'a Tensor,
    /// The shift, one row.
    pub bias: &'a Tensor,
    /// Added to the variance.
    pub epsilon: f32,
    /// Applied to the input alone.
    pub dropout: DropoutMask,
    /// Added to the input after dropout.
    pub residual: Option<&'a Tensor>,
}

/// Normalises each row of `dropout(input) + residual`, then applies the weight and the bias. All are f32.
pub fn layer_norm(tape: &mut Tape, input: &Tensor, settings: LayerNorm) -> Result<Tensor> {
    let (LayerNorm { weight, bias, epsilon, dropout, residual }, device) = (settings, input.device());
    input.require_f32("the input of a layer norm")?;
    weight.require("the weight of a layer norm", device, (1, input.columns()))?;
    bias.require("the bias of a layer norm", device, (1, input.columns()))?;
    residual.map_or(Ok(()), |residual| residual.require("a residual", device, input.shape()))?;
    ensure!(input.columns() > 0 && epsilon > 0.0, "a layer norm needs a column and an epsilon above 0");

    let inputs = [input, weight, bias].into_iter().chain(residual);
    let mut output = input.unwritten_like()?;
    let mut saved = tape.tracks(inputs.clone()).then(|| Saved::like(input)).transpose()?;
    let bytes = input.bytes() * (2 + usize::from(residual.is_some()));
    let work = Work::forward("layer-norm", 8 * input.count(), bytes);
    dispatch!(device, work, forward(input, settings, &mut output, saved.as_mut()))?;
    let Some(saved) = saved else { return Ok(output) };

    let [input_target, residual_target] = [Some(input), residual].map(|tensor| tensor?.gradient().cloned());
    let (weight, bias) = (weight.clone(), bias.clone());
    Ok(tape.record(inputs, output, move |gradient| {
        let mut gradients = Gradients {
            sum: gradient.unwritten_like()?,
            dropped: dropout.is_active().then(|| gradient.unwritten_like()).transpose()?,
            weight: weight.unwritten_like()?,
            bias: bias.unwritten_like()?,
        };
        let work = Work::backward(
            "layer-norm",
            11 * gradient.count(),
            gradient.bytes() * (3 + usize::from(dropout.is_active())),
        );
        dispatch!(gradient.device(), work, backward(&gradient, &saved, &weight, &dropout, &mut gradients))?;
        weight.add_gradient(gradients.weight)?;
        bias.add_gradient(gradients.bias)?;
        input_target.map_or(Ok(()), |target| target.add(gradients.dropped.unwrap_or_else(|| gradients.sum.clone())))?;
        residual_target.map_or(Ok(()), |target| target.add(gradients.sum))
    }))
}

struct Saved {
    /// The rows with mean 0 and variance 1.
    normalised: Tensor,
    /// One column: `1 / sqrt(variance + epsilon)`.
    inverse_deviations: Tensor,
}

impl Saved {
    fn like(input: &Tensor) -> Result<Self> {
        let inverse_deviations = Tensor::unwritten(input.device(), input.rows(), 1, DataType::F32)?;
        Ok(Self { normalised: input.unwritten_like()?, inverse_deviations })
    }
}

struct Gradients {
    /// Of `dropout(input) + residual`.
    sum: Tensor,
    /// Of the input, where dropout makes that differ.
    dropped: Option<Tensor>,
    weight: Tensor,
    bias: Tensor,
}
