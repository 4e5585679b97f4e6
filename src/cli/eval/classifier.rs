//! `xinhuo eval` on a classifier.

use std::iter::once;
use std::path::Path;

use xinhuo::data::{Evaluation, ReadOptions, read_labelled};
use xinhuo::models::TextClassifier;

use crate::cli::Global;
use crate::cli::console::{Outcome, columns, print, print_json, row_counter};

/// A wider confusion matrix fits no screen, and is left to `--json`.
const MOST_CLASSES_SHOWN: usize = 30;

pub fn run(model: &Path, file: &Path, reading: &ReadOptions, global: &Global) -> Outcome {
    let labelled = read_labelled(file, reading)?;
    let classifier = TextClassifier::load(&global.open_device()?, model)?;
    let counter = row_counter(Some(labelled.rows().len()));
    let scores = classifier.evaluate_with_progress(&labelled, |rows| counter.inc(rows as u64))?;
    drop(counter);
    if global.json { print_json(&scores) } else { print(report(&scores)) }
}

fn report(scores: &Evaluation) -> String {
    let share = |value: f64| format!("{value:.4}");
    let totals =
        [("rows", scores.rows.to_string()), ("accuracy", share(scores.accuracy)), ("macro-F1", share(scores.macro_f1))];
    let totals = totals.map(|(name, value)| vec![name.to_owned(), value]);

    let mut by_class = vec![["class", "precision", "recall", "F1", "rows"].map(String::from).to_vec()];
    let labels = scores.classes.iter().map(|class| class.label.clone());
    let mut confusion = vec![once("right \\ predicted".to_owned()).chain(labels).collect()];
    for (class, counts) in scores.classes.iter().zip(&scores.confusion) {
        let cells = [class.precision, class.recall, class.f1].map(share);
        by_class.push(once(class.label.clone()).chain(cells).chain([class.support.to_string()]).collect());
        if scores.classes.len() <= MOST_CLASSES_SHOWN {
            confusion.push(once(class.label.clone()).chain(counts.iter().map(usize::to_string)).collect());
        }
    }
    let confusion = if confusion.len() > 1 { columns(&confusion) } else { "--json gives the confusion matrix".into() };
    [columns(&totals), columns(&by_class), confusion].join("\n\n")
}
