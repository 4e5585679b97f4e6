//! BERT's masked-language head, whose decoder is the table of token embeddings.

use super::{Batch, Bert};
use crate::nn::{LayerNorm, Linear, Parameters, Start, TensorFile, Weights};
use crate::{Parameter, Result, Tape, Tensor, ops};

const MODULE: &str = "cls.predictions";

/// Predicts hidden tokens from BERT's last layer.
pub struct MaskedLanguageHead {
    transform: Linear,
    activation: ops::Activation,
    norm: LayerNorm,
    bias: Parameter,
    parameters: Parameters,
}

impl MaskedLanguageHead {
    /// The head that was trained with `bert`, or `None` if its file has none.
    pub fn read(bert: &Bert, file: &TensorFile) -> Result<Option<Self>> {
        let dense = format!("{MODULE}.transform.dense");
        if !file.has(&format!("{dense}.weight")) || !file.has(&format!("{MODULE}.bias")) {
            return Ok(None);
        }
        let (config, weights) = (bert.config(), &mut Weights::from_file(bert.device(), file));
        let (width, unused) = (config.hidden_size, Start::Constant(0.0));
        let norm = format!("{MODULE}.transform.LayerNorm");
        Ok(Some(Self {
            transform: Linear::new(weights, &[dense], width, width, unused)?,
            activation: config.hidden_act.parse()?,
            norm: LayerNorm::new(weights, norm, width, config.layer_norm_eps as f32)?,
            bias: weights.parameter(&[MODULE.into()], "bias", &[config.vocab_size], unused)?,
            parameters: weights.take(),
        }))
    }

    /// Its own parameters, without the embeddings.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// `scale` times the summed cross-entropy of the true tokens. `hidden` has each one's row in the batch and its id;
    /// no other row goes through the head.
    pub fn loss(
        &self,
        tape: &mut Tape,
        bert: &Bert,
        batch: &Batch,
        hidden: &[(u32, u32)],
        scale: f32,
    ) -> Result<Tensor> {
        let (rows, ids): (Vec<u32>, Vec<u32>) = hidden.iter().copied().unzip();
        let last_layer = bert.forward(tape, batch)?;
        let chosen = ops::embedding(tape, &[(&last_layer, &rows)])?;
        let transformed =
            self.transform.forward(tape, &chosen, ops::Linear { activation: self.activation, narrow: false })?;
        let normalised = self.norm.forward(tape, &transformed, 0.0, None)?;
        let settings = ops::SoftmaxKl { scale, ..Default::default() };
        ops::linear_loss(tape, &normalised, &bert.token_embeddings(), Some(&self.bias.tensor()), &ids, settings)
    }
}
