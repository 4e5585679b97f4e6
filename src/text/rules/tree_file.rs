//! Trees that another run or another parser made, found again in the posts by their words.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;

use super::forest::without_punctuation;
use crate::Result;
use crate::data::{ReadOptions, Span};
use crate::text::narrow;
use crate::text::tree::{Node, read_trees};

/// Trees by their letters and digits, which is what their spans count here. So a tree is found whatever its order in
/// the file, and whatever its tool did to spaces and punctuation.
pub struct TreeFile(BTreeMap<Vec<char>, Node>);

impl TreeFile {
    /// Reads Penn brackets, CoNLL-U, or what `predict` printed with a parser. A tree may be of a sentence or a post.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let mut trees = BTreeMap::new();
        for tree in read_trees(path, options)? {
            let (letters, places) = letters(tree.text());
            let rank = |place: usize| places.partition_point(|&letter| letter < place);
            if let Some(root) = without_punctuation(tree.root(), tree.text()) {
                trees
                    .entry(letters)
                    .or_insert(root.moved(&|span| Span { start: rank(span.start), end: rank(span.end) }));
            }
        }
        Ok(Self(trees))
    }

    /// The trees of a text's parts, from the left and longest first. Each starts and ends at punctuation or a space.
    pub fn find(&self, text: &[char]) -> Vec<Node> {
        let (letters, places) = letters(text);
        let is_break = |letter: usize| letter == 0 || letter == places.len() || places[letter] > places[letter - 1] + 1;
        let (mut roots, mut start) = (Vec::new(), 0);
        while start < letters.len() {
            let found = is_break(start).then(|| self.longest(&letters[start..], |length| is_break(start + length)));
            let Some(root) = found.flatten() else {
                start += 1;
                continue;
            };
            roots.push(
                root.moved(&|span| Span { start: places[start + span.start], end: places[start + span.end - 1] + 1 }),
            );
            start += root.span.end;
        }
        roots
    }

    /// The longest tree that `letters` start with, of those whose length `fits`.
    fn longest(&self, mut letters: &[char], fits: impl Fn(usize) -> bool) -> Option<&Node> {
        loop {
            // Every key that they start with is a prefix of the last key up to them.
            let (key, root) = self.0.range::<[char], _>((Bound::Unbounded, Bound::Included(letters))).next_back()?;
            let shared = key.iter().zip(letters).take_while(|(left, right)| left == right).count();
            if shared == key.len() && fits(shared) {
                return Some(root);
            }
            letters = &letters[..shared.min(key.len() - 1)];
        }
    }
}

/// A text's letters and digits in their plain forms, and where each is.
fn letters(text: &[char]) -> (Vec<char>, Vec<usize>) {
    let letters = text.iter().zip(0..).filter(|(letter, _)| letter.is_alphanumeric());
    letters.map(|(&letter, place)| (narrow(letter).to_ascii_lowercase(), place)).unzip()
}
