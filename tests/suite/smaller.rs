//! Faster prediction: int8, and distilled students.

use crate::support::{REVIEWS, Scratch, TEST_REVIEWS, TINY_CLASSIFIER, TINY_TAGGER, read_json};

#[test]
fn int8_answers_almost_as_f32_does_and_does_not_train() {
    let scratch = Scratch::new();
    let [exact, rounded] = ["f32", "int8"]
        .map(|precision| scratch.run(&["predict", TINY_CLASSIFIER, TEST_REVIEWS, "--precision", precision]).lines());
    assert_ne!(exact, rounded);
    for (exact, rounded) in exact.iter().zip(&rounded) {
        let [exact, rounded] = [exact, rounded].map(|line| line["scores"]["positive"].as_f64().unwrap());
        assert!((exact - rounded).abs() < 0.05, "{exact} became {rounded}");
    }
    scratch.train(REVIEWS, "model", &["--precision", "int8"]).assert_fails(&["int8 is for prediction"]);
    assert!(!scratch.path("model").exists());
}

#[test]
fn a_student_has_fewer_layers_learns_its_teachers_answers_and_resumes() {
    let scratch = Scratch::new();
    let distill = |out: &str, options: &[&str]| {
        let command = ["distill", TINY_CLASSIFIER, REVIEWS, "--out", out, "--json", "--device", "cpu"];
        scratch.run(&[&command, options].concat()).json()
    };
    let scores = |model: &str| {
        let lines = scratch.run(&["predict", model, REVIEWS]).lines();
        Vec::from_iter(lines.iter().map(|line| line["scores"]["positive"].as_f64().unwrap()))
    };
    let taught = scores(TINY_CLASSIFIER);
    let distance = |model| scores(model).iter().zip(&taught).map(|(a, b)| (a - b).abs()).sum::<f64>();

    distill("untrained", &["--epochs", "1", "--learning-rate", "0", "--head-learning-rate", "0"]);
    let summary = distill("student", &["--learning-rate", "3e-3"]);
    assert_eq!((&summary["held_out"], &summary["examples"]), (&6.into(), &114.into()));
    assert!(summary["agreement"].as_f64().unwrap() > 0.5 && summary["speed_up"].is_number(), "{summary}");
    assert_eq!(read_json(scratch.path("student/config.json"))["num_hidden_layers"], 1);
    assert!(distance("student") < 0.7 * distance("untrained"));

    assert_eq!(distill("resumed", &["--learning-rate", "3e-3", "--stop-after", "7"])["finished"], false);
    distill("resumed", &["--learning-rate", "3e-3", "--resume", "--threads", "3"]);
    assert!(scratch.read("resumed/model.safetensors") == scratch.read("student/model.safetensors"));
}

#[test]
fn only_a_bert_classifier_with_layers_to_spare_is_distilled() {
    let scratch = Scratch::new();
    scratch.run(&["distill", TINY_TAGGER, REVIEWS, "--out", "a"]).assert_fails(&["not a BERT classifier"]);
    let too_deep = scratch.run(&["distill", TINY_CLASSIFIER, REVIEWS, "--out", "b", "--layers", "2"]);
    too_deep.assert_fails(&["fewer than its teacher's 2"]);
}
