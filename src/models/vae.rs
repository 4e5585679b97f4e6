//! A classifier q(y | x), an encoder q(z | x, y) and a decoder p(x | y, z), which share their word vectors.

use std::iter::{once, repeat_n};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::bi_lstm::table;
use super::config::{Head, write_config};
use super::{Batch, BiLstm, BiLstmConfig, Network};
use crate::error::ensure;
use crate::nn::{Lstm, Parameters, Start, Weights};
use crate::text::{END, UNKNOWN};
use crate::{Device, Parameter, Result, Sequences, Tape, Tensor, ops};

/// The sizes of a [`Vae`]. The encoder and the decoder have as many units as one direction of the classifier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VaeConfig {
    /// The classifier's, which are all that prediction needs.
    #[serde(flatten)]
    pub classifier: BiLstmConfig,
    /// The dimensions of z.
    pub latent_size: usize,
    /// The decoder predicts the words with ids below this, and the unknown word in place of any other.
    pub decoder_vocab_size: usize,
    /// The share of words that training hides from the decoder, so that it must use y and z.
    pub decoder_word_dropout: f64,
}

impl VaeConfig {
    /// The `model_type` in its `config.json`.
    pub(super) const MODEL_TYPE: &str = "vae";
}

/// A semi-supervised variational autoencoder. As a [`Network`] it is its classifier.
pub struct Vae {
    config: VaeConfig,
    classes: usize,
    pub(crate) classifier: BiLstm,
    encoder: Lstm,
    mean: Conditioned,
    log_variance: Conditioned,
    first_cell: Conditioned,
    /// Added to the word's vector at every step of the decoder.
    step_label: Parameter,
    decoder: Lstm,
    output_weight: Parameter,
    pub(crate) output_bias: Parameter,
    parameters: Parameters,
}

/// A layer that is linear in its input joined with a one-hot label.
struct Conditioned {
    weight: Parameter,
    label: Parameter,
}

impl Conditioned {
    fn new(weights: &mut Weights, module: &str, [inputs, classes, outputs]: [usize; 3]) -> Result<Self> {
        let start = Start::for_inputs(inputs);
        let mut field = |name, shape: [usize; 2], start| weights.parameter(&[module.to_owned()], name, &shape, start);
        let weight = field("weight", [outputs, inputs], start)?;
        Ok(Self { weight, label: field("label", [classes, outputs], Start::Constant(0.0))? })
    }

    /// Row `i` of the result is for row `rows[i]` of the input and for `classes[i]`.
    fn forward(&self, tape: &mut Tape, input: &Tensor, rows: &[u32], classes: &[u32]) -> Result<Tensor> {
        let projected = ops::linear(tape, input, &self.weight.tensor(), None, Default::default())?;
        ops::embedding(tape, &[(&projected, rows), (&self.label.tensor(), classes)])
    }
}

/// A text of a batch under one class.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub text: usize,
    pub class: usize,
    /// Its share of the loss.
    pub weight: f32,
}

/// What the encoder and the decoder make of some readings.
pub(crate) struct Reconstruction {
    /// The weighted sum of −log p(x | y, z).
    pub total: Tensor,
    /// Each reading's part of `total`.
    pub parts: Vec<f32>,
    /// A row for each reading, with KL(q(z | x, y) ‖ p(z)) in each dimension. It has no weight.
    pub divergences: Tensor,
}

impl Vae {
    /// Takes its parameters from `weights`.
    pub fn new(config: &VaeConfig, classes: usize, weights: &mut Weights) -> Result<Self> {
        let classifier = BiLstm::new(&config.classifier, classes, weights)?;
        let BiLstmConfig { vocab_size, embedding_size, hidden_size, .. } = config.classifier;
        let &VaeConfig { latent_size, decoder_vocab_size: words, .. } = config;
        ensure!((1..1 << 24).contains(&latent_size), "the latent size must be at least 1 and below 2^24");
        ensure!((3..=vocab_size).contains(&words), "the decoder must have from 3 to {vocab_size} words, not {words}");
        let (output, start) = (["decoder.output".to_owned()], Start::for_inputs(hidden_size));
        Ok(Self {
            config: config.clone(),
            classes,
            encoder: Lstm::new(weights, &["encoder.lstm"], embedding_size, hidden_size)?,
            mean: Conditioned::new(weights, "encoder.mean", [hidden_size, classes, latent_size])?,
            log_variance: Conditioned::new(weights, "encoder.log_variance", [hidden_size, classes, latent_size])?,
            first_cell: Conditioned::new(weights, "decoder.first_cell", [latent_size, classes, hidden_size])?,
            step_label: table(weights, "decoder.label", classes, embedding_size)?,
            decoder: Lstm::new(weights, &["decoder.lstm"], embedding_size, hidden_size)?,
            output_weight: weights.parameter(&output, "weight", &[words, hidden_size], start)?,
            output_bias: weights.parameter(&output, "bias", &[words], Start::Constant(0.0))?,
            parameters: classifier.parameters().and(&weights.take()),
            classifier,
        })
    }

    /// Its sizes.
    pub fn config(&self) -> &VaeConfig {
        &self.config
    }

    pub(crate) fn classes(&self) -> usize {
        self.classes
    }

    /// What the decoder should predict for a word.
    pub(crate) fn target(&self, id: u32) -> u32 {
        if (id as usize) < self.config.decoder_vocab_size { id } else { UNKNOWN }
    }

    /// Encodes each text once, and decodes each reading. `noise` has a row of ε for each text. The readings of a text
    /// share that and their dropout, so that they differ only in their class.
    pub(crate) fn reconstruct(
        &self,
        tape: &mut Tape,
        batch: &Batch,
        readings: &[Reading],
        noise: &Tensor,
    ) -> Result<Reconstruction> {
        let texts = Vec::from_iter(readings.iter().map(|reading| reading.text as u32));
        let classes = Vec::from_iter(readings.iter().map(|reading| reading.class as u32));
        let words = self.classifier.embed(tape, &batch.ids, 0.0)?;
        let summaries = self.encoder.forward(tape, &words, &batch.sequences, [None; 2])?.last_hidden;
        let mean = self.mean.forward(tape, &summaries, &texts, &classes)?;
        let log_variance = self.log_variance.forward(tape, &summaries, &texts, &classes)?;
        let noise = ops::embedding(tape, &[(noise, &texts)])?;
        let [latent, divergences] = ops::gaussian(tape, &mean, &log_variance, &noise)?;

        let spans = Vec::from_iter(batch.sequences.ranges());
        let previous =
            spans.iter().flat_map(|span| once(END).chain(batch.ids[span.clone()].iter().copied()).take(span.len()));
        let previous = self.classifier.embed(tape, &Vec::from_iter(previous), self.config.decoder_word_dropout)?;
        let sequences = Sequences::from_lengths(readings.iter().map(|reading| spans[reading.text].len()))?;
        let rows =
            Vec::from_iter(readings.iter().flat_map(|reading| spans[reading.text].clone()).map(|row| row as u32));
        let first_cell = self.first_cell(tape, &latent, &classes)?;
        let hidden = self.decode(tape, (&previous, &rows), &sequences, &classes, [None, Some(&first_cell)])?.hidden;

        let targets = Vec::from_iter(rows.iter().map(|&row| self.target(batch.ids[row as usize])));
        let weights = for_each_token(&sequences, readings.iter().map(|reading| reading.weight));
        let (weight, bias) = (self.output_weight.tensor(), self.output_bias.tensor());
        let settings = ops::SoftmaxKl { weights: Some(&weights), ..Default::default() };
        let (total, losses) = ops::linear_loss_by_row(tape, &hidden, &weight, Some(&bias), &targets, settings)?;
        let parts = sequences.ranges().map(|span| losses[span].iter().sum()).collect();
        Ok(Reconstruction { total, parts, divergences })
    }

    /// The decoder's cell state before its first step, for each row of z and its class.
    pub(super) fn first_cell(&self, tape: &mut Tape, latent: &Tensor, classes: &[u32]) -> Result<Tensor> {
        self.first_cell.forward(tape, latent, &Vec::from_iter(0..classes.len() as u32), classes)
    }

    /// Runs the decoder over some `rows` of word vectors, with a class for each sequence.
    pub(super) fn decode(
        &self,
        tape: &mut Tape,
        (words, rows): (&Tensor, &[u32]),
        sequences: &Sequences,
        classes: &[u32],
        first: [Option<&Tensor>; 2],
    ) -> Result<ops::LstmOutput> {
        let classes = for_each_token(sequences, classes.iter().copied());
        let inputs = ops::embedding(tape, &[(words, rows), (&self.step_label.tensor(), &classes)])?;
        self.decoder.forward(tape, &inputs, sequences, first)
    }

    /// The logits of the next word, for each of the decoder's hidden states.
    pub(super) fn word_logits(&self, tape: &mut Tape, hidden: &Tensor) -> Result<Tensor> {
        ops::linear(tape, hidden, &self.output_weight.tensor(), Some(&self.output_bias.tensor()), Default::default())
    }
}

/// Each sequence's value, once for each of its tokens.
fn for_each_token<T: Clone>(sequences: &Sequences, values: impl Iterator<Item = T>) -> Vec<T> {
    sequences.ranges().zip(values).flat_map(|(span, value)| repeat_n(value, span.len())).collect()
}

impl Network for Vae {
    fn device(&self) -> &Device {
        self.classifier.device()
    }

    fn parameters(&self) -> Parameters {
        self.parameters.clone()
    }

    fn logits(&self, tape: &mut Tape, batch: &Batch) -> Result<Tensor> {
        self.classifier.logits(tape, batch)
    }

    fn save_config(&self, folder: &Path, labels: &[String]) -> Result<()> {
        let head = Head::Classifier { labels: labels.to_vec(), head_width: 0 };
        write_config(folder, json!(self.config), VaeConfig::MODEL_TYPE, &head)
    }
}
