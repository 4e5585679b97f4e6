//! SA-MLA's losses and the masked-language loss against what PyTorch computed in `tests/fixtures/sa_mla.py`.

use serde::de::DeserializeOwned;
use serde_json::Value;
use xinhuo::models::{Bert, BertConfig, Classifier, MaskedLanguageHead};
use xinhuo::nn::{Parameters, TensorFile, Weights};
use xinhuo::text::Window;
use xinhuo::train::*;
use xinhuo::{Device, Precision, Tensor};

use crate::support::*;

/// Whole batches, and batches split into several passes.
const TOKEN_BUDGETS: [usize; 2] = [usize::MAX, 12];

struct Trial {
    classifier: Classifier,
    tensors: TensorFile,
    expected: Value,
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

fn windows(ids: &Value) -> Vec<Window> {
    parse::<Vec<Vec<u32>>>(ids).into_iter().map(Window::from).collect()
}

fn total(parts: &[Tensor]) -> f32 {
    parts.iter().flat_map(|part| part.values().unwrap().into_owned()).sum()
}

impl Trial {
    fn new() -> Self {
        let device = Device::cpu(Precision::F32).unwrap();
        let tensors = TensorFile::open(&fixture("sa_mla.safetensors")).unwrap();
        let mut weights = Weights::from_file(&device, &tensors);
        let bert = Bert::new(&BertConfig::load(TINY_BERT).unwrap(), &mut weights).unwrap();
        let classifier = Classifier::new(bert, 11, 3, &mut weights).unwrap();
        Self { classifier, tensors, expected: read_json(fixture("sa_mla.json")) }
    }

    fn versions(&self) -> Vec<Versions> {
        let [original, weak, strong] = ["original", "weak", "strong"].map(|name| windows(&self.expected[name]));
        let versions = original.into_iter().zip(weak).zip(strong);
        versions.map(|((original, weak), strong)| Versions { original, weak, strong }).collect()
    }

    fn assert_gradients(&self, case: &str, parameters: &Parameters) {
        for named in parameters.iter() {
            let (layout, ours) = (named.layout.under(case), named.parameter.take_gradient().unwrap());
            let expected = self.tensors.read(ours.device(), &layout).unwrap();
            assert_close(&layout.names[0], &ours.values().unwrap(), &expected.values().unwrap(), 2e-5);
        }
    }
}

#[test]
fn each_loss_and_its_gradient_match_also_when_no_text_passes() {
    let trial = Trial::new();
    let (Trial { classifier, expected, .. }, versions) = (&trial, trial.versions());
    let labelled = windows(&expected["labelled"]);
    let labelled = Vec::from_iter(labelled.chunks(1).zip(parse::<Vec<usize>>(&expected["targets"])));
    let cases = expected["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 4);
    for (case, budget) in cases.iter().flat_map(|case| TOKEN_BUDGETS.map(|budget| (case, budget))) {
        let (name, [pseudo_label_weight, consistency_weight]) =
            (case["name"].as_str().unwrap(), parse(&case["weights"]));
        let (threshold, temperature) = (parse(&case["threshold"]), parse(&expected["temperature"]));
        let loss = UnlabelledLoss { threshold, pseudo_label_weight, consistency_weight, temperature };
        let labelled = if case["with_labels"] == true { &labelled[..] } else { &[] };

        let labelled_loss = accumulate_cross_entropy(classifier, labelled, budget, None).unwrap();
        let outcome = accumulate_unlabelled(classifier, &versions, loss, None, budget, None).unwrap();
        let losses = [&labelled_loss, &outcome.pseudo_label_loss, &outcome.consistency_loss].map(|parts| total(parts));
        assert_close(name, &losses, &numbers(&case["losses"]), 1e-5);
        trial.assert_gradients(name, &classifier.parameters());
        if pseudo_label_weight > 0.0 {
            let passed = [0, 1, 2].map(|class| outcome.pseudo_labels.passed.get(&class).copied().unwrap_or(0));
            assert_eq!((outcome.pseudo_labels.texts, passed), (versions.len(), parse(&case["passed"])), "{name}");
        }
    }
}

#[test]
fn the_pseudo_label_loss_alone_has_no_gradient_when_no_text_passes() {
    let trial = Trial::new();
    let loss = UnlabelledLoss { threshold: 0.999, consistency_weight: 0.0, ..Default::default() };
    let outcome = accumulate_unlabelled(&trial.classifier, &trial.versions(), loss, None, usize::MAX, None).unwrap();
    assert_eq!((total(&outcome.pseudo_label_loss), outcome.pseudo_labels.share()), (0.0, 0.0));
    for named in trial.classifier.parameters().iter() {
        assert!(named.parameter.take_gradient().unwrap().values().unwrap().iter().all(|&value| value == 0.0));
    }
}

#[test]
fn the_masked_language_loss_and_its_gradient_match_with_the_decoder_tied() {
    let trial = Trial::new();
    let (bert, expected) = (trial.classifier.bert(), &trial.expected["masked"]);
    let head = MaskedLanguageHead::read(bert, &trial.tensors).unwrap().unwrap();
    let texts = windows(&expected["ids"]).into_iter().zip(parse::<Vec<_>>(&expected["answers"]));
    let texts = Vec::from_iter(texts.map(|(window, answers)| MaskedWindow { window, answers }));
    for budget in TOKEN_BUDGETS {
        let loss = accumulate_masked_language(bert, &head, &texts, budget, None).unwrap();
        assert_close("loss", &[total(&loss)], &[parse(&expected["loss"])], 1e-5);
        trial.assert_gradients("masked", &bert.parameters().and(head.parameters()));
    }
}

#[test]
fn alignment_moves_pseudo_labels_towards_the_shares_however_the_step_is_split() {
    let trial = Trial::new();
    let loss = UnlabelledLoss { threshold: 0.0, ..Default::default() };
    let run = |shares: Option<&[f32]>, budget| {
        let outcome = accumulate_unlabelled(&trial.classifier, &trial.versions(), loss, shares, budget, None).unwrap();
        (outcome.pseudo_labels.passed[&2], total(&outcome.consistency_loss))
    };
    let (plain, [whole, split]) =
        (run(None, usize::MAX), TOKEN_BUDGETS.map(|budget| run(Some(&[0.01, 0.01, 0.98]), budget)));
    assert!(whole.0 > plain.0 && whole.0 == split.0 && (whole.1 - plain.1).abs() > 1e-3, "{plain:?}, {whole:?}");
    assert_close("consistency", &[split.1], &[whole.1], 1e-5);
}
