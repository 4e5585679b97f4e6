//! Scoring predicted trees against the right ones.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Node, Tree};
use crate::data::MatchScores;

/// How well a parser did. It finds the words itself, so everything is compared by characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TreeScores {
    /// How many sentences were scored.
    pub rows: usize,
    /// Of phrases, which are right if their label and both ends are. Punctuation at an end does not count.
    #[serde(flatten)]
    pub brackets: MatchScores,
    /// The same for each label.
    pub labels: BTreeMap<String, MatchScores>,
    /// Of the words' boundaries.
    pub words: MatchScores,
    /// Of the words with their parts of speech.
    pub tags: MatchScores,
}

impl TreeScores {
    /// Counts one more sentence. `predicted` are the trees of its text's pieces: one, unless it is very long.
    pub(crate) fn add(&mut self, right: &Tree, predicted: &[Node]) {
        let mut letters_before = vec![0];
        for letter in &right.text {
            letters_before.push(letters_before[letters_before.len() - 1] + usize::from(letter.is_alphanumeric()));
        }
        let nodes = [Vec::from_iter(right.root.nodes()), predicted.iter().flat_map(Node::nodes).collect()];
        let [right, predicted] = nodes.each_ref().map(|nodes| nodes.iter().filter(|node| node.is_word()));
        self.rows += 1;
        self.words.add(right.clone().map(|word| word.span), predicted.clone().map(|word| word.span));
        self.tags.add(right, predicted);

        let mut by_label = BTreeMap::<&str, [Vec<_>; 2]>::new();
        for (side, nodes) in nodes.iter().enumerate() {
            for phrase in nodes.iter().filter(|node| !node.is_word()) {
                let letters = letters_before[phrase.span.start]..letters_before[phrase.span.end];
                if !letters.is_empty() {
                    by_label.entry(&phrase.label).or_default()[side].push(letters);
                }
            }
        }
        for (label, [right, predicted]) in by_label {
            self.brackets.add(&right, &predicted);
            self.labels.entry(label.to_owned()).or_default().add(right, predicted);
        }
    }
}
