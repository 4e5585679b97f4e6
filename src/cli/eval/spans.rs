//! `xinhuo eval` on a tagger or a cause model.

use std::iter::once;
use std::path::Path;

use xinhuo::data::{CauseScores, MatchScores, ReadOptions, read_causes, read_tagged};
use xinhuo::models::{CauseFinder, Tagger};

use crate::cli::Global;
use crate::cli::console::{Outcome, columns, print, print_json, row_counter};

pub fn tagger(model: &Path, file: &Path, reading: &ReadOptions, global: &Global) -> Outcome {
    global.warn_of_unused(&["text_column", "label_column"], "on tagged text");
    let tagged = read_tagged(file, reading)?;
    let tagger = Tagger::load(&global.open_device()?, model)?;
    tagger.warn_of_unknown_labels(&tagged);
    let counter = row_counter(Some(tagged.texts().len()));
    let scores = tagger.evaluate(&tagged, |rows| counter.inc(rows as u64))?;
    drop(counter);
    let by_label = scores.labels.iter().map(|(label, scores)| (label.as_str(), scores));
    if global.json {
        print_json(&scores)
    } else {
        print(table(scores.rows, once(("all", &scores.all)).chain(by_label)))
    }
}

pub fn cause_finder(model: &Path, file: &Path, reading: &ReadOptions, global: &Global) -> Outcome {
    let rows = read_causes(file, reading)?;
    let finder = CauseFinder::load(&global.open_device()?, model)?;
    let counter = row_counter(Some(rows.len()));
    let scores = finder.evaluate(&rows, |rows| counter.inc(rows as u64))?;
    drop(counter);
    report_causes(&scores, global)
}

pub fn report_causes(scores: &CauseScores, global: &Global) -> Outcome {
    let rows = [("exact spans", &scores.exact), ("characters", &scores.overlap)];
    if global.json { print_json(scores) } else { print(table(scores.rows, rows)) }
}

pub fn table<'a>(rows: usize, scores: impl IntoIterator<Item = (&'a str, &'a MatchScores)>) -> String {
    let header = ["", "precision", "recall", "F1", "in the file", "predicted"].map(String::from).to_vec();
    let row = |(name, scores): (&str, &MatchScores)| {
        let shares = [scores.precision, scores.recall, scores.f1].map(|share| format!("{share:.4}"));
        once(name.to_owned()).chain(shares).chain([scores.support, scores.predicted].map(|n| n.to_string())).collect()
    };
    format!("rows  {rows}\n\n{}", columns(&Vec::from_iter(once(header).chain(scores.into_iter().map(row)))))
}
