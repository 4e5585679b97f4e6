//! Stretches of a text, and scoring predicted ones against the right ones.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A stretch of a text in Unicode code points, end exclusive. In JSON it is `[start, end]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[usize; 2]", into = "[usize; 2]")]
pub struct Span {
    /// Its first character.
    pub start: usize,
    /// The character after its last.
    pub end: usize,
}

impl From<[usize; 2]> for Span {
    fn from([start, end]: [usize; 2]) -> Self {
        Self { start, end }
    }
}

impl From<Span> for [usize; 2] {
    fn from(span: Span) -> Self {
        [span.start, span.end]
    }
}

impl From<Range<usize>> for Span {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end }
    }
}

impl Span {
    /// The places of its characters.
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether the two have a character in common.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }

    /// Its part of a text.
    pub fn of(self, text: &[char]) -> String {
        text[self.range()].iter().collect()
    }
}

/// Micro-averaged scores of predicted items, from 0 to 1. A share of nothing is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct MatchScores {
    /// The share of the predicted items that are right.
    pub precision: f64,
    /// The share of the right items that were predicted.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// How many right items there are.
    pub support: usize,
    /// How many were predicted.
    pub predicted: usize,
    /// How many are both.
    pub correct: usize,
}

impl MatchScores {
    /// Counts one more row. An item that it lists twice counts once.
    pub fn add<T: Eq + Hash>(&mut self, right: impl IntoIterator<Item = T>, predicted: impl IntoIterator<Item = T>) {
        let (right, predicted): (HashSet<T>, HashSet<T>) =
            (right.into_iter().collect(), predicted.into_iter().collect());
        self.support += right.len();
        self.predicted += predicted.len();
        self.correct += right.intersection(&predicted).count();
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        self.precision = share(self.correct, self.predicted);
        self.recall = share(self.correct, self.support);
        self.f1 = share(2 * self.correct, self.support + self.predicted);
    }
}
