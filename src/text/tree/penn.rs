//! Penn brackets, as treebanks and parsers write them.

use std::fmt;

use super::{DEPTH_LIMIT, Node, Tree, append_word};
use crate::data::Span;
use crate::error::shortened;

const ESCAPES: [(&str, &str); 2] = [("(", "-LRB-"), (")", "-RRB-")];
/// The labels of the bracket that some tools put around every tree.
const WRAPPERS: [&str; 3] = ["", "TOP", "ROOT"];
/// The tag of a word that is understood but not written.
const EMPTY_ELEMENT: &str = "-NONE-";

/// Reads a line at a time, since a tree may take many lines and a line may hold many trees.
#[derive(Default)]
pub(super) struct Reader {
    open: Vec<Open>,
    text: Vec<char>,
}

#[derive(Default)]
struct Open {
    label: Option<String>,
    word: Option<String>,
    children: Vec<Node>,
}

impl Reader {
    pub fn is_inside_tree(&self) -> bool {
        !self.open.is_empty()
    }

    /// The trees that this line completes.
    pub fn read(&mut self, line: &str) -> Result<Vec<Tree>, String> {
        let (mut trees, mut rest) = (Vec::new(), line.trim());
        while !rest.is_empty() {
            let wants_word = self.open.last().is_some_and(|open| {
                open.label.as_ref().is_some_and(|label| !label.is_empty())
                    && open.word.is_none()
                    && open.children.is_empty()
            });
            // Some tools leave a bracket that is a word unescaped: `(PU ()` and `(PU ))`.
            let is_word = wants_word && self.open.last().is_some_and(|open| open.label.as_deref() == Some("PU"));
            let is_word = is_word && (rest.starts_with("()") || rest.starts_with("))"));
            let length = rest.find(['(', ')', ' ', '\t']).unwrap_or(rest.len()).max(1);
            match &rest[..length] {
                "(" if !is_word => self.begin()?,
                ")" if !is_word => trees.extend(self.end()?),
                atom => self.take(atom)?,
            }
            rest = rest[length..].trim_start_matches([' ', '\t']);
        }
        Ok(trees)
    }

    fn begin(&mut self) -> Result<(), String> {
        if self.open.len() == DEPTH_LIMIT {
            return Err(format!("the tree has more than {DEPTH_LIMIT} levels, which is the limit"));
        }
        if let Some(parent) = self.open.last_mut() {
            parent.label.get_or_insert_default();
            if let Some(word) = &parent.word {
                return Err(untagged(word));
            }
        }
        self.open.push(Open::default());
        Ok(())
    }

    fn take(&mut self, atom: &str) -> Result<(), String> {
        match self.open.last_mut() {
            Some(Open { label: Some(_), word: word @ None, children }) if children.is_empty() => {
                *word =
                    Some(ESCAPES.iter().fold(atom.to_owned(), |word, (plain, escaped)| word.replace(escaped, plain)));
            }
            _ if atom.trim().is_empty() => {}
            Some(Open { label: label @ None, .. }) => *label = Some(category(atom.trim()).to_owned()),
            Some(_) => return Err(untagged(atom)),
            None => return Err(format!("{:?} is outside the brackets of any tree", shortened(atom))),
        }
        Ok(())
    }

    fn end(&mut self) -> Result<Vec<Tree>, String> {
        let Open { label, word, children } = self.open.pop().ok_or("a `)` closes nothing")?;
        let label = label.unwrap_or_default();
        let nodes = match word.filter(|_| label != EMPTY_ELEMENT) {
            Some(word) => Vec::from_iter(append_word(&mut self.text, &word).map(|span| Node::word(&label, span))),
            None if children.is_empty() || label.is_empty() => children,
            None if self.open.is_empty() && WRAPPERS.contains(&label.as_str()) => children,
            None => vec![Node::phrase(&label, children)],
        };
        if let Some(parent) = self.open.last_mut() {
            parent.children.extend(nodes);
            return Ok(Vec::new());
        }
        let text = std::mem::take(&mut self.text);
        // A wrapper holds sentences, or else the parts of one.
        let is_one = nodes.len() > 1 && nodes.iter().any(Node::is_word);
        let sentences = if is_one { vec![Node::phrase("IP", nodes)] } else { nodes };
        let own_tree = |root: &Node| {
            let shift = root.span.start;
            let place = |span: Span| Span { start: span.start - shift, end: span.end - shift };
            Tree { text: text[root.span.range()].to_vec(), root: root.moved(&place) }
        };
        Ok(sentences.iter().map(own_tree).collect())
    }
}

fn untagged(word: &str) -> String {
    format!("the word {:?} needs a tag and brackets of its own, as in (NN 医生)", shortened(word))
}

/// A label without its function tags and indices: `NP` for `NP-SBJ=2`.
fn category(label: &str) -> &str {
    label.split(['-', '=']).next().filter(|category| !category.is_empty()).unwrap_or(label)
}

pub(super) fn write(node: &Node, text: &[char], out: &mut fmt::Formatter) -> fmt::Result {
    write!(out, "({}", node.label)?;
    if node.is_word() {
        write!(
            out,
            " {}",
            ESCAPES.iter().fold(node.span.of(text), |word, (plain, escaped)| word.replace(plain, escaped))
        )?;
    }
    node.children.iter().try_for_each(|child| out.write_str(" ").and_then(|()| write(child, text, out)))?;
    out.write_str(")")
}
