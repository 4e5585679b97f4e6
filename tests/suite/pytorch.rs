//! The tiny BERT against what PyTorch and transformers computed in `tests/fixtures/tiny_bert.py`.

use serde_json::Value;
use xinhuo::data::Row;
use xinhuo::models::{Bert, BertConfig, Classifier, Embedder};
use xinhuo::nn::{TensorFile, Weights};
use xinhuo::optim::{AdamW, Group};
use xinhuo::text::Window;
use xinhuo::train::accumulate_cross_entropy;
use xinhuo::{Device, Precision, Tensor, ops};

use crate::support::*;

/// The classifier that PyTorch trained, at its starting weights.
pub struct Trial {
    device: Device,
    pub classifier: Classifier,
    expected: TensorFile,
    pub steps: Vec<Value>,
}

impl Trial {
    pub fn new() -> Self {
        Self::on(Device::cpu(Precision::F32).unwrap())
    }

    pub fn on(device: Device) -> Self {
        let expected = TensorFile::open(&fixture("tiny_bert.safetensors")).unwrap();
        let mut weights = Weights::from_file(&device, &expected);
        let bert = Bert::new(&BertConfig::load(TINY_BERT).unwrap(), &mut weights).unwrap();
        let classifier = Classifier::new(bert, 11, 3, &mut weights).unwrap();
        let steps = read_json(fixture("tiny_bert.json"))["steps"].as_array().unwrap().clone();
        Self { device, classifier, expected, steps }
    }

    pub fn optimizer(&self) -> AdamW {
        let groups = [
            Group { parameters: self.classifier.bert().parameters(), learning_rate: 1e-3, weight_decay: 0.1 },
            Group { parameters: self.classifier.head_parameters(), learning_rate: 1e-2, weight_decay: 0.1 },
        ];
        AdamW::new(&self.device, &groups, ops::AdamW { epsilon: 1e-6, ..Default::default() }).unwrap()
    }

    /// Runs a step's batch forward and backward, and checks its loss.
    pub fn accumulate(&self, step: usize, token_budget: usize) {
        let batch = &self.steps[step];
        let ids: Vec<Vec<u32>> = serde_json::from_value(batch["ids"].clone()).unwrap();
        let targets: Vec<usize> = serde_json::from_value(batch["targets"].clone()).unwrap();
        let windows = Vec::from_iter(ids.into_iter().map(Window::from));
        let texts = Vec::from_iter(windows.chunks(1).zip(targets));
        let parts = accumulate_cross_entropy(&self.classifier, &texts, token_budget, None).unwrap();
        let loss = parts.iter().flat_map(|part| part.values().unwrap().into_owned()).sum();
        assert_close("loss", &[loss], &[batch["loss"].as_f64().unwrap() as f32], 1e-5);
    }

    /// A whole step, with a check of the gradient's norm.
    pub fn step(&self, step: usize, optimizer: &mut AdamW) {
        let expected = |name: &str| self.steps[step][name].as_f64().unwrap() as f32;
        self.accumulate(step, usize::MAX);
        let norm = optimizer.step(expected("rate_factor")).unwrap();
        assert_close("gradient norm", &[norm], &[expected("gradient_norm")], 1e-4);
    }

    pub fn assert_gradients(&self, step: usize) {
        self.assert_all(&format!("gradient{step}"), 5e-6, |parameter| parameter.take_gradient().unwrap());
    }

    pub fn assert_all(&self, stage: &str, tolerance: f32, ours: impl Fn(&xinhuo::Parameter) -> Tensor) {
        let parameters = self.classifier.parameters();
        assert_eq!(parameters.iter().map(|named| named.layout.names.len()).sum::<usize>(), 41);
        for named in parameters.iter() {
            let layout = named.layout.under(stage);
            let expected = self.expected.read(&self.device, &layout).unwrap();
            let ours = ours(&named.parameter);
            assert_close(&layout.names[0], &ours.values().unwrap(), &expected.values().unwrap(), tolerance);
        }
    }
}

#[test]
fn ids_and_embeddings_match_transformers() {
    let embedder = Embedder::load(&Device::cpu(Precision::F32).unwrap(), TINY_BERT).unwrap();
    for case in read_json(fixture("tiny_bert.json"))["embeddings"].as_array().unwrap() {
        let (text, pair) = (case["text"].as_str().unwrap(), case["pair"].as_str());
        assert_eq!(Value::from(embedder.tokenizer().encode(text, pair).unwrap().remove(0).ids), case["ids"], "{text}");
        let ours = embedder.embed(&[Row { text_pair: pair.map(String::from), ..text.into() }]).unwrap();
        assert_close(text, &ours[0], &numbers(&case["embedding"]), 1e-5);
    }
}

#[test]
fn weights_match_after_three_adamw_steps() {
    let trial = Trial::new();
    let mut optimizer = trial.optimizer();
    (0..3).for_each(|step| trial.step(step, &mut optimizer));
    trial.assert_all("end", 1e-5, xinhuo::Parameter::tensor);
}

#[test]
fn a_batch_split_by_the_token_budget_has_the_whole_batchs_gradient() {
    let trial = Trial::new();
    trial.accumulate(0, 7);
    trial.assert_gradients(0);
}
