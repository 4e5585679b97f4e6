//! Constituency trees: reading them, printing them and scoring them.

mod conllu;
mod penn;
mod project;
mod read;
mod score;
mod sentences;

use std::fmt;

pub use read::{read_trees, trees_in};
pub use score::TreeScores;
pub(crate) use sentences::{ends_clause, sentences};

use super::is_chinese;
use crate::data::Span;

/// The most levels in a tree that is read. A long sentence has about 30.
pub const DEPTH_LIMIT: usize = 1000;

/// A phrase, or a word with its part of speech.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// Such as `NP`, or `NN` for a word.
    pub label: String,
    /// Its characters.
    pub span: Span,
    /// Its parts, in order. A word has none.
    pub children: Vec<Node>,
}

impl Node {
    pub(crate) fn word(label: &str, span: Span) -> Self {
        Self { label: label.to_owned(), span, children: Vec::new() }
    }

    /// A phrase needs at least one child.
    pub(crate) fn phrase(label: &str, children: Vec<Self>) -> Self {
        let span = Span { start: children[0].span.start, end: children[children.len() - 1].span.end };
        Self { label: label.to_owned(), span, children }
    }

    /// Whether it has no parts.
    pub fn is_word(&self) -> bool {
        self.children.is_empty()
    }

    /// It and everything under it, each phrase before its parts.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || waiting.pop().inspect(|node| waiting.extend(node.children.iter().rev())))
    }

    /// The same tree in another text, where each word lies at `place` of its span here.
    pub(crate) fn moved(&self, place: &impl Fn(Span) -> Span) -> Self {
        if self.is_word() {
            return Self::word(&self.label, place(self.span));
        }
        Self::phrase(&self.label, self.children.iter().map(|child| child.moved(place)).collect())
    }
}

/// A sentence with its structure. It prints as Penn brackets on one line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tree {
    text: Vec<char>,
    root: Node,
}

impl Tree {
    /// One tree for a text with these sentences: several go under a `TOP`.
    pub(crate) fn of_sentences(text: Vec<char>, mut sentences: Vec<Node>) -> Option<Self> {
        let root = if sentences.len() > 1 { Node::phrase("TOP", sentences) } else { sentences.pop()? };
        Some(Self { text, root })
    }

    /// The characters that the nodes' spans count.
    pub fn text(&self) -> &[char] {
        &self.text
    }

    /// The node that covers all the words.
    pub fn root(&self) -> &Node {
        &self.root
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        penn::write(&self.root, &self.text, out)
    }
}

/// Adds a word to a text as it would be written: with a space only between two words in an alphabet.
fn append_word(text: &mut Vec<char>, word: &str) -> Option<Span> {
    let mut letters = word.chars().filter(|letter| !letter.is_whitespace()).peekable();
    let is_alphabet = |letter: &char| letter.is_alphanumeric() && !is_chinese(*letter);
    if is_alphabet(letters.peek()?) && text.last().is_some_and(is_alphabet) {
        text.push(' ');
    }
    let start = text.len();
    text.extend(letters);
    Some(Span { start, end: text.len() })
}
