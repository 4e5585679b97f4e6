//! Turning a dependency tree into constituents. `docs/parse.md` states the rules.
//!
//! Every phrase is made from a stretch of neighbouring words, so crossing dependencies need no special care.

mod tags;

use std::ops::Range;

use super::conllu::Word;
use super::{Node, Tree, append_word, ends_clause};

/// The most phrases inside one another. It keeps the recursion's stack small.
const NESTING_LIMIT: usize = 200;

/// A word that is no punctuation.
struct Entry {
    node: Node,
    head: Option<usize>,
    relation: String,
    after_comma: bool,
}

/// Neighbouring words, and the one that the others depend on.
#[derive(Clone)]
struct Group {
    words: Range<usize>,
    head: usize,
}

pub(super) fn tree(words: Vec<Word>) -> Result<Option<Tree>, String> {
    let (mut text, mut entries, mut marks, mut places) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut after_comma = false;
    for (index, word) in words.iter().enumerate() {
        let node = append_word(&mut text, &word.form).map(|span| Node::word(tags::tag(&words, index), span));
        places.push(node.as_ref().filter(|node| node.label != "PU").map(|_| entries.len()));
        match node {
            Some(node) if node.label == "PU" => {
                after_comma |= word.form.contains(ends_clause);
                marks.push(node);
            }
            Some(node) => {
                let after_comma = std::mem::take(&mut after_comma);
                entries.push(Entry { node, head: Some(index), relation: word.relation.clone(), after_comma });
            }
            None => {}
        }
    }
    for entry in &mut entries {
        let Some(mut index) = entry.head else { continue };
        // Version 2 hangs a conjunction on the conjunct after it, and version 1 on the first.
        if let Some(head) = words[index].head.filter(|&head| entry.relation == "cc" && words[head].relation == "conj") {
            index = if head > index { head } else { index };
        }
        entry.head = std::iter::successors(words[index].head, |&head| words[head].head).find_map(|head| places[head]);
    }
    let projector = Projector { entries: &entries, depth: 0 };
    let mut parts = projector.phrases(&projector.groups(0..entries.len()))?;
    let is_one = parts.len() == 1;
    let mut root = match parts.pop_if(|only| is_one && !only.is_word()) {
        Some(root) => root,
        None if parts.is_empty() && marks.is_empty() => return Ok(None),
        None => Node { label: "IP".into(), span: Default::default(), children: parts },
    };
    marks.into_iter().for_each(|mark| insert(&mut root, mark));
    root.span = (0..text.len()).into();
    Ok(Some(Tree { text, root }))
}

/// Puts a punctuation mark into the smallest phrase that has words on both its sides.
fn insert(phrase: &mut Node, mark: Node) {
    let place = phrase.children.partition_point(|child| child.span.end <= mark.span.start);
    match phrase.children.get_mut(place) {
        Some(child) if child.span.start < mark.span.start => insert(child, mark),
        _ => phrase.children.insert(place, mark),
    }
}

#[derive(Clone, Copy)]
struct Projector<'a> {
    entries: &'a [Entry],
    depth: usize,
}

impl Projector<'_> {
    fn tag(&self, group: &Group) -> &str {
        &self.entries[group.head].node.label
    }

    /// Whether the group's relation to its head is one of these, or a subtype of one.
    fn has_role(&self, group: &Group, roles: &[&str]) -> bool {
        roles.iter().any(|role| self.entries[group.head].relation.starts_with(role))
    }

    fn is_lone(&self, group: &Group, tag: &str) -> bool {
        group.words.len() == 1 && self.tag(group) == tag
    }

    /// Splits words into the largest groups.
    fn groups(&self, words: Range<usize>) -> Vec<Group> {
        let mut tops = vec![None; words.len()];
        for word in words.clone() {
            let mut path = vec![word];
            let top = loop {
                let last = path[path.len() - 1];
                match (tops[last - words.start], self.entries[last].head.filter(|head| words.contains(head))) {
                    (None, Some(head)) => path.push(head),
                    (known, _) => break known.or(Some(last)),
                }
            };
            path.into_iter().for_each(|word| tops[word - words.start] = top);
        }
        let (mut groups, mut start) = (Vec::new(), words.start);
        for run in tops.chunk_by(|left, right| left == right) {
            let words = start..start + run.len();
            start = words.end;
            match run[0].filter(|head| words.contains(head)) {
                Some(head) => groups.push(Group { words, head }),
                None => groups.extend(self.groups(words)),
            }
        }
        groups
    }

    fn phrases(&self, groups: &[Group]) -> Result<Vec<Node>, String> {
        groups.iter().map(|group| self.phrase(group)).collect()
    }

    fn phrase(&self, group: &Group) -> Result<Node, String> {
        if self.depth == NESTING_LIMIT {
            return Err(format!("the sentence before this row nests more than {NESTING_LIMIT} phrases, the limit"));
        }
        let (before, after) =
            (self.groups(group.words.start..group.head), self.groups(group.head + 1..group.words.end));
        let own = Group { words: group.head..group.head + 1, head: group.head };
        Self { depth: self.depth + 1, ..*self }.arrange(group, before.len(), &[before, vec![own], after].concat())
    }

    /// The phrase of a group whose `parts` are its head, at `place`, and the groups that depend on it.
    fn arrange(&self, group: &Group, place: usize, parts: &[Group]) -> Result<Node, String> {
        let Group { words, head } = group.clone();
        let (first, last) = (&parts[0], &parts[parts.len() - 1]);
        let word = |group: &Group| self.entries[group.head].node.clone();
        if parts.len() == 1 {
            return Ok(self.single(group));
        }
        let ends_with = |tag| last.head != head && self.is_lone(last, tag);
        let starts_with_preposition = self.is_lone(first, "P") && (place == 0 || self.entries[head].head.is_some());
        if ends_with("DEG") || ends_with("LC") && !starts_with_preposition {
            let rest = self.complement(&Group { words: words.start..words.end - 1, head })?;
            let label = match rest.label.as_str() {
                _ if ends_with("LC") => "LCP",
                "IP" | "VP" => "CP",
                _ => "DNP",
            };
            return Ok(Node::phrase(label, vec![rest, word(last)]));
        }
        if starts_with_preposition && !self.has_role(first, &["aux"]) {
            let rest = match place {
                0 => self.phrases(&parts[1..])?,
                _ => vec![self.complement(&Group { words: words.start + 1..words.end, head })?],
            };
            return Ok(Node::phrase("PP", [vec![word(first)], rest].concat()));
        }
        if let Some(chain) = self.chain(place, parts)? {
            return Ok(chain);
        }
        if self.is_predicate(group, &parts[..place]) {
            return self.clause(group, place, parts);
        }
        self.modified(group, place, parts)
    }

    /// A word alone. A noun or a predicate is a phrase of its own.
    fn single(&self, group: &Group) -> Node {
        let word = self.entries[group.head].node.clone();
        match word.label.as_str() {
            "NN" | "NR" | "PN" | "M" | "CD" | "FW" => Node::phrase("NP", vec![word]),
            "VV" | "VA" | "VC" if !self.has_role(group, &["aux", "cop", "mark", "compound"]) => {
                Node::phrase("VP", vec![word])
            }
            _ => word,
        }
    }

    /// What a preposition or particle takes, which is a phrase even if it is one word.
    fn complement(&self, group: &Group) -> Result<Node, String> {
        let node = self.phrase(group)?;
        Ok(if node.is_word() { Node::phrase(modifier_label(&node.label), vec![node]) } else { node })
    }

    fn is_predicate(&self, group: &Group, before: &[Group]) -> bool {
        let is_verb = matches!(self.tag(group), "VV" | "VA" | "VC");
        is_verb || before.iter().any(|part| self.has_role(part, &["nsubj", "csubj", "cop"]))
    }

    /// Clauses between commas, side by side in one IP, whichever of them the treebank made the head. Each keeps the
    /// words that stand in it, such as a subject that it shares with the others.
    fn chain(&self, place: usize, parts: &[Group]) -> Result<Option<Node>, String> {
        let is_complement =
            |part: &Group| part.head > parts[place].head && self.has_role(part, &["ccomp", "obj", "dobj"]);
        let stretches = parts.chunk_by(|_, next| !self.entries[next.words.start].after_comma || is_complement(next));
        if stretches.clone().count() == 1 {
            return Ok(None);
        }
        let (mut children, mut has_clause) = (Vec::new(), false);
        for stretch in stretches {
            let is_clause = |part: &&Group| {
                let is_wrapped = self.entries[part.words.start].node.label == "P" && part.words.len() > 1
                    || matches!(self.entries[part.words.end - 1].node.label.as_str(), "LC" | "DEG");
                let before = self.groups(part.words.start..part.head);
                self.is_predicate(part, &before) && !is_wrapped && !self.has_role(part, &["aux", "cop"])
            };
            let main = stretch.iter().find(|part| part.head == parts[place].head);
            let words = stretch[0].words.start..stretch[stretch.len() - 1].words.end;
            let nodes = match main.or_else(|| stretch.iter().rfind(is_clause)) {
                Some(main) => vec![self.phrase(&Group { words, head: main.head })?],
                None => self.phrases(stretch)?,
            };
            for node in nodes {
                has_clause |= matches!(node.label.as_str(), "IP" | "VP");
                let starts_clause = |child: &Node| {
                    self.entries[self.entries.partition_point(|entry| entry.node.span < (child.span.start..0).into())]
                        .after_comma
                };
                let is_chain = node.label == "IP" && node.children[1..].iter().any(starts_clause);
                children.extend(if is_chain { node.children } else { vec![node] });
            }
        }
        Ok(Some(Node::phrase(if has_clause { "IP" } else { "NP" }, children)))
    }

    /// A predicate and its dependents are a VP, and with their subject an IP.
    fn clause(&self, group: &Group, place: usize, parts: &[Group]) -> Result<Node, String> {
        let from = |part: usize| Group { words: parts[part].words.start..group.words.end, head: group.head };
        let before = &parts[..place];
        if let Some(subject) = before.iter().rposition(|part| self.has_role(part, &["nsubj", "csubj"])) {
            let predicate = self.complement(&from(subject + 1))?;
            let is_verbal = matches!(predicate.label.as_str(), "VP" | "PP");
            let predicate = if is_verbal { predicate } else { Node::phrase("VP", vec![predicate]) };
            return Ok(Node::phrase("IP", [self.paired(&before[..=subject])?, vec![predicate]].concat()));
        }
        let takes_rest =
            |part: &Group| self.has_role(part, &["cop"]) || self.has_role(part, &["aux"]) && self.tag(part) == "VV";
        let children = match before.iter().position(takes_rest) {
            Some(verb) => [self.paired(&before[..=verb])?, vec![self.complement(&from(verb + 1))?]].concat(),
            None => {
                let verb = self.entries[group.head].node.clone();
                [self.paired(before)?, vec![verb], self.paired(&parts[place + 1..])?].concat()
            }
        };
        Ok(Node::phrase("VP", children))
    }

    /// The phrases of a predicate's dependents. A preposition that hangs on the predicate takes the phrase after it.
    fn paired(&self, parts: &[Group]) -> Result<Vec<Node>, String> {
        let mut nodes: Vec<Node> = Vec::new();
        for node in self.phrases(parts)? {
            let preposition = nodes.pop_if(|last| last.label == "P" && !node.is_word());
            nodes.push(match preposition {
                Some(preposition) => Node::phrase("PP", vec![preposition, node]),
                None => node,
            });
        }
        Ok(nodes)
    }

    /// A noun, or another word that is no predicate, with its modifiers. Those of one word get no bracket.
    fn modified(&self, group: &Group, place: usize, parts: &[Group]) -> Result<Node, String> {
        let label = modifier_label(self.tag(group));
        // Versions 1 and 2 disagree on which of two names for one thing is the head.
        if let Some(other) = parts.iter().position(|part| part.head != group.head && self.has_role(part, &["appos"])) {
            let (own, others) =
                if other < place { (other + 1..parts.len(), 0..other + 1) } else { (0..other, other..parts.len()) };
            let words = parts[own.start].words.start..parts[own.end - 1].words.end;
            let mut children = self.phrases(&parts[others])?;
            children.insert(
                if other < place { children.len() } else { 0 },
                self.phrase(&Group { words, head: group.head })?,
            );
            return Ok(Node::phrase(label, children));
        }
        let bare = |part: &Group| match part.words.len() {
            1 => Ok(self.entries[part.head].node.clone()),
            _ => self.phrase(part),
        };
        Ok(Node::phrase(label, parts.iter().map(bare).collect::<Result<_, _>>()?))
    }
}

fn modifier_label(tag: &str) -> &'static str {
    match tag {
        "JJ" => "ADJP",
        "AD" => "ADVP",
        "VV" | "VA" | "VC" => "VP",
        _ => "NP",
    }
}
