//! `xinhuo augment`, offline.

use serde_json::{Value, json};
use xinhuo::data::{ReadOptions, Row, Table};

use crate::support::*;

pub fn rows(scratch: &Scratch, name: &str) -> Vec<Row> {
    Table::open(scratch.path(name), &ReadOptions::default()).unwrap().map(Result::unwrap).collect()
}

#[test]
fn both_formats_give_back_the_texts_and_no_cell_is_a_formula() {
    let scratch = Scratch::new();
    let texts = ["=1+1 味道很好", "@店家 送餐太慢，\"饭\"都凉了\n差评", "'-_- 一般", "好;=2", "", "+1"];
    let mut lines = Vec::from_iter(texts.map(|text| json!({"评论": text, "label": -1})));
    lines[2]["=late"] = "=cmd".into();
    lines[3]["text_pair"] = "-第二段".into();
    scratch.write("in.json", Value::from(lines).to_string());
    for out in ["out.csv", "new/out.jsonl"] {
        assert_eq!(scratch.run(&["augment", "in.json", "--out", out, "--json"]).json(), json!({"rows": 6}));
    }
    let (csv, lines) = (rows(&scratch, "out.csv"), rows(&scratch, "new/out.jsonl"));
    for ((csv, line), text) in csv.iter().zip(&lines).zip(texts) {
        assert_eq!((csv.text.as_str(), line.text.as_str(), csv.label.as_deref()), (text, text, Some("-1")));
        assert_eq!((&csv.input["weak"], &csv.input["strong"]), (&line.input["weak"], &line.input["strong"]));
        assert_eq!(csv.text_pair, line.text_pair);
    }
    assert_eq!((csv.len(), &csv[2].input["=late"]), (6, &json!("=cmd")));
    assert_ne!(csv[1].input["weak"], texts[1]);

    let bytes = scratch.read("out.csv");
    assert!(bytes.starts_with("\u{feff}\"text\",\"weak\",\"strong\",\"label\"".as_bytes()));
    for record in csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]).records() {
        let record = record.unwrap();
        assert!(record.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@']) || cell.len() == 2), "{record:?}");
    }
}

#[test]
fn a_seed_fixes_the_file_and_train_accepts_it() {
    let scratch = Scratch::new();
    for (out, seed, threads) in [("a.csv", "1", "1"), ("b.csv", "1", "3"), ("c.csv", "2", "1")] {
        scratch.run(&["augment", REVIEWS, "--out", out, "--seed", seed, "--threads", threads, "--json"]).json();
    }
    assert!(scratch.read("a.csv") == scratch.read("b.csv") && scratch.read("a.csv") != scratch.read("c.csv"));
    let summary = scratch
        .train("a.csv", "model", &["--unlabelled", "a.csv", "--epochs=1", "--mlm-epochs=0", "--supervised-share=0"])
        .json();
    assert_eq!(summary["finished"], true);
}

#[test]
fn the_users_synonyms_and_versions_are_used() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "text,Strong\n包子,\n饺子,水饺\n");
    scratch.write("synonyms.txt", "包子 馒头\n");
    scratch.run(&["augment", "in.csv", "--out", "out.jsonl", "--synonyms", "synonyms.txt", "--json"]).json();
    let rows = rows(&scratch, "out.jsonl");
    assert!(rows[0].input["weak"].as_str().unwrap().starts_with("馒头"));
    assert_eq!(json!(rows[1].input), json!({"weak": "饺子", "strong": "水饺"}));
}

#[test]
fn nothing_is_overwritten_unasked_or_by_a_failed_run() {
    let scratch = Scratch::new();
    scratch.write("out.csv", "mine");
    scratch.write("bad.csv", "text,id\n好,1\n坏\n");
    scratch.write("empty.csv", "text\n");
    scratch.run(&["augment", REVIEWS, "--out", "out.csv"]).assert_fails(&["out.csv", "--overwrite"]);
    scratch.run(&["augment", "bad.csv", "--out", "out.csv", "--overwrite"]).assert_fails(&["bad.csv", "row 3"]);
    scratch.run(&["augment", "empty.csv", "--out", "out.csv", "--overwrite"]).assert_fails(&["no row has a text"]);
    scratch.run(&["augment", REVIEWS, "--out", "out.doc"]).assert_fails(&[".csv or .jsonl"]);
    assert_eq!((scratch.read("out.csv"), scratch.path("").read_dir().unwrap().count()), (b"mine".to_vec(), 3));
    scratch.run(&["augment", REVIEWS, "--out", "out.csv", "--overwrite", "--json"]).json();
    assert_eq!(rows(&scratch, "out.csv").len(), 120);
    assert_eq!(scratch.run(&["augment", REVIEWS, "--out", "new.csv", "--translate-model", "any"]).code, Some(2));
}
