//! Scoring a file of rule labels against people's.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::data::{CauseRow, CauseScores, MatchScores};

/// How well labelled rows agree with the right ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RuleScores {
    /// Of all the right rows.
    #[serde(flatten)]
    pub all: CauseScores,
    /// Of exact spans, in the rows that each pattern labelled.
    pub patterns: BTreeMap<String, MatchScores>,
    /// The right rows that have no labelled row. Their causes count as missed.
    pub missing: usize,
}

impl RuleScores {
    /// Rows pair by their text and their emotion. A labelled row that pairs with none is left out.
    pub fn new(right: &[CauseRow], labelled: &[CauseRow]) -> Self {
        let labelled: HashMap<_, _> = labelled.iter().map(|row| ((&row.text, row.emotion), row)).collect();
        let mut scores = Self::default();
        for row in right {
            let found = labelled.get(&(&row.text, row.emotion));
            scores.missing += usize::from(found.is_none());
            scores.all.add(&row.causes, found.map_or(&[], |found| &found.causes));
            if let Some(CauseRow { pattern: Some(pattern), causes, .. }) = found {
                scores.patterns.entry(pattern.clone()).or_default().add(&row.causes, causes);
            }
        }
        scores
    }
}
