//! `xinhuo eval` on a parser.

use std::path::Path;

use xinhuo::data::ReadOptions;
use xinhuo::models::Parser;
use xinhuo::text::tree::read_trees;

use super::spans::table;
use crate::cli::Global;
use crate::cli::console::{Outcome, print, print_json, row_counter};

pub fn run(model: &Path, file: &Path, reading: &ReadOptions, global: &Global) -> Outcome {
    let trees = read_trees(file, reading)?;
    let parser = Parser::load(&global.open_device()?, model)?;
    let counter = row_counter(Some(trees.len()));
    let scores = parser.evaluate(&trees, |trees| counter.inc(trees as u64))?;
    drop(counter);
    if global.json {
        return print_json(&scores);
    }
    let totals = [("brackets", &scores.brackets), ("words", &scores.words), ("tagged words", &scores.tags)];
    let by_label = scores.labels.iter().map(|(label, scores)| (label.as_str(), scores));
    print(table(scores.rows, totals.into_iter().chain(by_label)))
}
