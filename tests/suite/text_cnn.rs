//! The TextCNN baseline: against PyTorch's `Conv1d` in `tests/fixtures/text_cnn.py`, and from the command line.

use xinhuo::models::{Network, TextCnn, TextCnnConfig};
use xinhuo::nn::{TensorFile, Weights};
use xinhuo::text::Window;
use xinhuo::train::accumulate_cross_entropy;
use xinhuo::{Device, Precision};

use crate::support::*;

#[test]
fn scores_loss_and_gradients_match_pytorch() {
    let device = Device::cpu(Precision::F32).unwrap();
    let (file, expected) =
        (TensorFile::open(&fixture("text_cnn.safetensors")).unwrap(), read_json(fixture("text_cnn.json")));
    let config = TextCnnConfig { embedding_size: 5, filters: 3, ..TextCnnConfig::new(23) };
    let network = TextCnn::new(&config, 3, &mut Weights::from_file(&device, &file)).unwrap();
    let ids: Vec<Vec<u32>> = serde_json::from_value(expected["ids"].clone()).unwrap();
    let windows = Vec::from_iter(ids.into_iter().map(|ids| vec![Window::from(ids)]));
    assert_close("scores", &network.probabilities(&windows).unwrap().concat(), &numbers(&expected["scores"]), 1e-6);

    let targets = numbers(&expected["targets"]).into_iter().map(|class| class as usize);
    let texts = Vec::from_iter(windows.iter().map(Vec::as_slice).zip(targets));
    for token_budget in [usize::MAX, 20] {
        let parts = accumulate_cross_entropy(&network, &texts, token_budget, None).unwrap();
        let loss = parts.iter().flat_map(|part| part.values().unwrap().into_owned()).sum();
        assert_close("loss", &[loss], &[expected["loss"].as_f64().unwrap() as f32], 1e-6);
        assert_eq!(network.parameters().iter().count(), 15);
        for named in network.parameters().iter() {
            let (ours, theirs) = (
                named.parameter.take_gradient().unwrap(),
                file.read(&device, &named.layout.under("gradient")).unwrap(),
            );
            assert_close(&named.layout.names[0], &ours.values().unwrap(), &theirs.values().unwrap(), 1e-6);
        }
    }
}

#[test]
fn it_trains_with_no_base_resumes_exactly_and_predicts() {
    let scratch = Scratch::new();
    let train = |out, more: &[&str]| {
        let options = ["--method", "textcnn", "--epochs", "6", "--learning-rate", "2e-3", "--json", "--out", out];
        scratch.run(&[&["train", "classifier", REVIEWS], &options[..], more].concat()).json()
    };
    train("whole", &[]);
    assert_eq!(train("parts", &["--stop-after", "5"])["finished"], false);
    train("parts", &["--resume"]);
    for file in ["model.safetensors", "tokenizer.json", "config.json", "report.html", "README.md"] {
        assert!(scratch.read(&format!("whole/{file}")) == scratch.read(&format!("parts/{file}")), "{file}");
    }
    assert!(String::from_utf8(scratch.read("whole/README.md")).unwrap().contains(r#""learning_rate": "2e-3""#));
    assert!(scratch.run(&["eval", "whole", REVIEWS, "--json"]).json()["accuracy"].as_f64().unwrap() > 0.9);

    let long = "味道很好".repeat(700);
    let together = scratch.run(&["predict", "whole", "--text", "", "--text", &long, "--text", "太难吃了 OK😀"]).lines();
    let alone = scratch.run(&["predict", "whole", "--text", "太难吃了 ok😀"]).json();
    assert_eq!((together.len(), &together[2]["scores"]), (3, &alone["scores"]));
    scratch.run(&["embed", "whole", "--text", "好"]).assert_fails(&["textcnn", "only BERT"]);
    scratch.edit_json("whole/config.json", |config| config["widths"] = serde_json::json!([0]));
    scratch.run(&["predict", "whole", "--text", "好"]).assert_fails(&["at least 1"]);
}
