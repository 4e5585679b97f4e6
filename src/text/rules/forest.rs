//! Finding one's way in the trees of a post. They have no punctuation: the post's clauses stand for it.

use super::post::trimmed;
use crate::data::Span;
use crate::text::tree::Node;

pub(super) struct Forest(Vec<Node>);

/// A node, as the path down to it.
#[derive(Clone)]
pub(super) struct Place<'a>(Vec<&'a Node>);

impl Forest {
    pub fn new(text: &[char], roots: &[Node]) -> Self {
        Self(roots.iter().filter_map(|root| without_punctuation(root, text)).collect())
    }

    /// The word that holds this character.
    pub fn word_at(&self, letter: usize) -> Option<Place<'_>> {
        let holder = |nodes| {
            let nodes: &[Node] = nodes;
            nodes.get(nodes.partition_point(|node| node.span.end <= letter)).filter(|node| node.span.start <= letter)
        };
        let path = Vec::from_iter(std::iter::successors(holder(&self.0), |node| holder(&node.children)));
        path.last()?.is_word().then_some(Place(path))
    }

    /// The words of a span, from its first.
    pub fn words_in(&self, span: Span) -> impl Iterator<Item = Place<'_>> {
        span.range().filter_map(|letter| self.word_at(letter).filter(|word| word.node().span.start == letter))
    }

    /// The nodes that start where `within` does and lie in it, the largest first.
    pub fn starting(&self, within: Span) -> Vec<&Node> {
        let path = self.word_at(within.start).map(|place| place.0).unwrap_or_default();
        path.into_iter().filter(|node| node.span.start == within.start && node.span.end <= within.end).collect()
    }

    /// The nodes that end where `within` does and lie in it, the largest first.
    pub fn ending(&self, within: Span) -> Vec<&Node> {
        let path = self.word_at(within.end - 1).map(|place| place.0).unwrap_or_default();
        path.into_iter().filter(|node| node.span.end == within.end && node.span.start >= within.start).collect()
    }
}

impl<'a> Place<'a> {
    pub fn node(&self) -> &'a Node {
        self.0[self.0.len() - 1]
    }

    /// The highest node above it that lies in `span`, or else itself.
    pub fn widest_in(mut self, span: Span) -> Self {
        let is_inside = |node: &Node| span.start <= node.span.start && node.span.end <= span.end;
        self.0.truncate(self.0.len() - self.ancestors().take_while(|node| is_inside(node)).count());
        self
    }

    /// The nodes above it, the nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = &'a Node> {
        self.0.iter().rev().skip(1).copied()
    }

    pub fn parent(&self) -> Option<&'a Node> {
        self.ancestors().next()
    }

    /// Its siblings that come after it.
    pub fn right_siblings(&self) -> impl Iterator<Item = &'a Node> {
        let end = self.node().span.end;
        self.parent().into_iter().flat_map(|parent| &parent.children).filter(move |node| node.span.start >= end)
    }

    /// Its left siblings and then those of each node above it, the nearest first.
    pub fn to_the_left(&self) -> impl Iterator<Item = &'a Node> {
        let start = self.node().span.start;
        self.ancestors().flat_map(|parent| parent.children.iter().rev()).filter(move |node| node.span.end <= start)
    }
}

pub(super) fn without_punctuation(node: &Node, text: &[char]) -> Option<Node> {
    if node.is_word() {
        return trimmed(text, node.span).map(|span| Node::word(&node.label, span));
    }
    let children = Vec::from_iter(node.children.iter().filter_map(|child| without_punctuation(child, text)));
    (!children.is_empty()).then(|| Node::phrase(&node.label, children))
}
