//! Runs that are stopped from outside.
#![cfg(unix)]

use std::process::{Child, Command};
use std::time::Duration;

use crate::support::*;

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", child.id())).status().unwrap().success());
}

#[test]
fn ctrl_c_saves_and_says_how_to_resume() {
    let scratch = Scratch::new();
    let endless = ["--epochs", "1000000", "--dev", TEST_REVIEWS];
    for (name, code) in [("INT", 130), ("TERM", 143)] {
        let start = ["train", "classifier", REVIEWS, "--base", TINY_BERT, "--out", name, "--json"];
        let mut child = scratch.command(&[&start[..], &endless].concat()).spawn().unwrap();
        while !scratch.path(name).join("unfinished/best.safetensors").exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        signal(&child, name);
        let stopped = child.wait_with_output().unwrap();
        let advice = String::from_utf8(stopped.stderr).unwrap();
        assert!(stopped.status.code() == Some(code) && advice.ends_with("again with --resume\n"), "{advice}");

        let steps = serde_json::from_slice::<serde_json::Value>(&stopped.stdout).unwrap()["steps"].as_u64().unwrap();
        let later = (steps + 2).to_string();
        let options = [&endless[..], &["--resume", "--stop-after", &later]].concat();
        let resumed = scratch.train(REVIEWS, name, &options);
        assert!(resumed.stderr.contains(&format!("resuming after step {steps}\n")), "{resumed:?}");
        let unbroken = scratch.train(REVIEWS, &format!("unbroken-{name}"), &options);
        assert_eq!(resumed.json()["loss"], unbroken.json()["loss"]);
    }
}

#[test]
fn a_full_disk_leaves_the_last_model_and_the_last_answers_whole() {
    let scratch = Scratch::new();
    scratch.copy_model(TINY_CLASSIFIER, "model");
    scratch.write("rows.txt", "好吃\n".repeat(100));
    let cases: [(&[&str], &str); 3] = [
        (
            &["train", "classifier", REVIEWS, "--base", TINY_BERT, "--epochs", "1", "--out", "model"],
            "model/model.safetensors",
        ),
        (&["predict", "model", REVIEWS, "--out", "out.csv"], "out.csv"),
        (&["predict", "model", "rows.txt", "--out", "out.xlsx"], "out.xlsx"),
    ];
    for (arguments, file) in cases {
        let before = if scratch.path(file).exists() { scratch.read(file) } else { b"mine".into() };
        scratch.write(file, &before);
        // With the signal ignored, a write past 12 KB fails as on a full disk.
        let script = "trap '' XFSZ; ulimit -f 24; exec \"$@\" --overwrite";
        let mut command = Command::new("sh");
        command.args(["-c", script, "sh", env!("CARGO_BIN_EXE_xinhuo")]).args(arguments).current_dir(scratch.path(""));
        let failed = command.output().unwrap();
        assert_eq!(failed.status.code(), Some(1), "{failed:?}");
        assert!(scratch.read(file) == before, "{file}");
    }
}
