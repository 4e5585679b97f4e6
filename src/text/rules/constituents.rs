//! Constituent-based rules (CBR): four patterns that find a cause in a fixed place beside its cue.
//!
//! Labels are the Chinese Treebank's.

use super::Pattern;
use super::cues::takes_anyone;
use super::forest::{Forest, Place};
use super::post::{Lead, POINTERS, Post, trimmed};
use crate::data::Span;
use crate::text::tree::Node;

/// Verbs that only tie a feeling to the one who has it, and the parts that a parser may cut them into.
const LINKING_VERBS: [&str; 36] = [
    "感到",
    "感觉",
    "觉得",
    "感",
    "觉",
    "到",
    "深感",
    "倍感",
    "倍觉",
    "表示",
    "表达",
    "表现",
    "显得",
    "变得",
    "充满",
    "满是",
    "产生",
    "心生",
    "心怀",
    "陷入",
    "有",
    "有点",
    "有些",
    "会",
    "要",
    "能",
    "可以",
    "忍",
    "不住",
    "忍不住",
    "禁不住",
    "真",
    "真是",
    "好",
    "挺",
    "得",
];
/// What may stand between a cause and the end of its clause.
const CLOSINGS: [&str; 14] =
    ["后", "时", "之后", "以后", "之时", "的时候", "的那一刻", "那一刻", "了", "了吧", "啊", "呀", "吧", "来"];

/// One lead, with all that a pattern may look at.
pub(super) struct Sight<'a> {
    pub post: &'a Post<'a>,
    pub forest: &'a Forest,
    pub lead: &'a Lead,
}

impl Sight<'_> {
    pub fn cause(&self) -> Option<Span> {
        let cause = match self.lead.pattern() {
            Pattern::A => self.object_of_preposition(),
            Pattern::B => self.subject_of_causative(),
            Pattern::C => self.object_of_verb(),
            Pattern::D => self.phrase_after_cue(),
        }?;
        let is_sound = is_cause(cause) && !cause.span.overlaps(self.lead.emotion) && !self.is_pronoun(cause);
        (is_sound && self.is_whole(cause) && self.reaches_emotion(cause)).then_some(cause.span)
    }

    /// A. The cue is a P under a PP, or the 被 of a passive: its right sibling.
    fn object_of_preposition(&self) -> Option<&Node> {
        let (cue, word) = self.cue()?;
        let sibling = cue.right_siblings().next()?;
        if is(word, &["SB", "LB"]) {
            let agent = first_parts(sibling).find(|node| node.span.end <= self.lead.emotion.start)?;
            return (is(agent, &["NP"]) && self.shares_clause_with_emotion(agent)).then_some(agent);
        }
        (is(word, &["P", "CS"]) && is(cue.parent()?, &["PP"])).then(|| self.first_clause(sibling))?
    }

    /// B. The cue heads a VP that holds the emotion: the nearest left sibling, past punctuation and adverbs. If that
    /// is missing or a bare pronoun, the clause before.
    fn subject_of_causative(&self) -> Option<&Node> {
        let ((cue, word), clause) = (self.cue()?, self.post.clause(self.lead.cue));
        let phrase = cue.ancestors().find(|node| node.span.end >= self.lead.emotion.end)?;
        let describes_noun = cue.ancestors().any(|node| is(node, &["CP"]) && self.post.text[node.span.end - 1] == '的');
        (is_verb(word) && is(phrase, &["VP"]) && !describes_noun).then_some(())?;
        let sibling =
            cue.to_the_left().take_while(|node| node.span.start >= clause.start).find(|node| !self.is_adverbial(node));
        let clause_before = || self.forest.ending(self.post.clause_before(self.lead.cue)?).into_iter().next();
        sibling.filter(|node| !self.post.is_one_of(node.span, &POINTERS)).or_else(clause_before)
    }

    /// C. The cue is a verb in the emotion's clause or the one before: its first right sibling, past 了, 着 and 过,
    /// unless that holds the emotion.
    fn object_of_verb(&self) -> Option<&Node> {
        let (cue, word) = self.cue()?;
        let sibling = cue.right_siblings().find(|node| !self.post.is_one_of(node.span, &["了", "着", "过"]))?;
        is_verb(word).then(|| self.first_clause(sibling))?
    }

    /// D. The cue directly follows the emotion: the largest constituent that starts after it, within the clause.
    fn phrase_after_cue(&self) -> Option<&Node> {
        self.forest.starting(self.post.rest_after(self.lead.cue)?).into_iter().next()
    }

    /// The cue's node, or its last word's, and its first word. The tree must have it as whole words.
    fn cue(&self) -> Option<(Place<'_>, &Node)> {
        let Lead { cue, group, .. } = *self.lead;
        let (first, last) = (self.forest.word_at(cue.start)?, self.forest.word_at(cue.end - 1)?);
        let ends_word = last.node().span.end == cue.end || takes_anyone(self.post.text, cue, group);
        (first.node().span.start == cue.start && ends_word).then(|| (last.widest_in(cue), first.node()))
    }

    /// A sibling, or the first clause of one that has several, without a closing 后 or 时.
    fn first_clause<'a>(&self, sibling: &'a Node) -> Option<&'a Node> {
        let end = self.post.clause(sibling.span).end;
        first_parts(sibling).find(|node| node.span.end <= end && !is(node, &["LCP"]))
    }

    fn shares_clause_with_emotion(&self, node: &Node) -> bool {
        self.post.clause(node.span) == self.post.clause(self.lead.emotion)
    }

    /// Whether a cause in a clause of its own is all of that clause on its side of the cue. If a part is left over,
    /// the tree is more often wrong than right.
    fn is_whole(&self, cause: &Node) -> bool {
        let (clause, Span { start, end }) = (self.post.clause(cause.span), cause.span);
        if self.shares_clause_with_emotion(cause) && end <= self.lead.emotion.start {
            true
        } else if end <= self.lead.cue.start {
            let is_aside = |word: &Node| is(word, &["AD", "CC", "CS"]) || is(cause, &["NP", "IP"]) && !is_verb(word);
            self.forest.words_in(Span { end: start, ..clause }).all(|word| is_aside(word.node()))
        } else {
            let rest = trimmed(self.post.text, Span { start: end, end: clause.end.max(end) });
            rest.is_none_or(|rest| self.post.is_one_of(rest, &CLOSINGS))
        }
    }

    /// Whether the cue belongs to the emotion: no other action stands between, and the emotion describes no noun.
    fn reaches_emotion(&self, cause: &Node) -> bool {
        let Lead { emotion, cue, .. } = *self.lead;
        let Some(word) = self.forest.word_at(emotion.start).filter(|_| self.lead.cue_comes_first()) else {
            return true;
        };
        let describes = |node: &Node| is(node, &["CP", "DNP"]) && node.span.end == emotion.end + 1;
        let start = cause.span.end.max(cue.end).max(self.post.clause(emotion).start);
        let is_action = |word: &Node| {
            is(word, &["VV"]) && word.span.end <= emotion.start && !self.post.is_one_of(word.span, &LINKING_VERBS)
        };
        !word.ancestors().any(describes)
            && !self.forest.words_in(Span { start, end: emotion.start }).any(|word| is_action(word.node()))
    }

    /// Adverbs, and the conjunctions, copulas and modal verbs that stand among them.
    fn is_adverbial(&self, node: &Node) -> bool {
        is(node, &["AD", "ADVP", "CC", "CS", "MSP", "VC"])
            || node.is_word() && self.post.is_one_of(node.span, &LINKING_VERBS)
    }

    fn is_pronoun(&self, node: &Node) -> bool {
        let mut words = node.nodes().filter(|node| node.is_word());
        words.all(|word| is(word, &["PN"])) || self.post.is_one_of(node.span, &POINTERS)
    }
}

/// A node, its first child, that one's first child, and so on.
fn first_parts(node: &Node) -> impl Iterator<Item = &Node> {
    std::iter::successors(Some(node), |node| node.children.first())
}

fn is(node: &Node, labels: &[&str]) -> bool {
    labels.contains(&node.label.as_str())
}

fn is_cause(node: &Node) -> bool {
    is(node, &["IP", "VP", "NP"])
}

fn is_verb(word: &Node) -> bool {
    is(word, &["VV", "VA", "VE", "VC"])
}
