//! A post's clauses, and the cues that stand where a pattern could use them.

use std::ops::RangeInclusive;

use super::Pattern;
use super::cues::{Cues, Group};
use crate::data::Span;
use crate::text::tree::{ends_clause, sentences};

/// The most characters between a cue and its emotion.
const FARTHEST_CUE: usize = 80;
/// The same for a causative, after which only the one who feels stands.
const LONGEST_FEELER: usize = 12;
/// After these, a text denies a feeling or its cue, or warns against it.
const DENIALS: [&str; 8] = ["不", "别", "没", "勿", "莫", "没有", "无需", "无须"];
/// What may stand between a denial and what it denies.
const AFTER_DENIAL: [&str; 14] =
    ["要", "用", "必", "会", "能", "是", "再", "太", "很", "过于", "怎么", "那么", "这么", "感到"];
/// Words that only end like a denial.
const NO_DENIALS: [&str; 11] =
    ["无不", "莫不", "不得不", "特别", "离别", "分别", "告别", "送别", "个别", "区别", "淹没"];
/// Words that stand for the clause before.
pub(super) const POINTERS: [&str; 12] =
    ["这", "那", "此", "这些", "这样", "这点", "这一点", "这一切", "这个", "这事", "此事", "此举"];

pub(super) struct Post<'a> {
    pub text: &'a [char],
    clauses: Vec<Clause>,
}

/// The words between two commas or stops.
struct Clause {
    span: Span,
    sentence: Span,
    /// Whether nothing stronger than a comma or a space stands before it.
    continues: bool,
    /// Whether it is an emoticon or the name of someone who is quoted.
    is_markup: bool,
}

/// An emotion and a cue that may lead to its cause.
#[derive(Clone, Copy)]
pub(super) struct Lead {
    pub emotion: Span,
    pub cue: Span,
    pub group: Group,
}

impl Lead {
    pub fn pattern(&self) -> Pattern {
        match self.group {
            Group::Preposition | Group::Conjunction => Pattern::A,
            Group::Causative => Pattern::B,
            Group::Thought | Group::Speech | Group::Perception => Pattern::C,
            Group::Other => Pattern::D,
        }
    }

    pub fn cue_comes_first(&self) -> bool {
        self.cue.start < self.emotion.start
    }

    fn distance(&self) -> usize {
        if self.cue_comes_first() { self.emotion.start - self.cue.end } else { self.cue.start - self.emotion.end }
    }
}

impl<'a> Post<'a> {
    pub fn new(text: &'a [char]) -> Self {
        let mut clauses: Vec<Clause> = Vec::new();
        for sentence in sentences(text) {
            let is_digit = |place: usize| text.get(place).is_some_and(char::is_ascii_digit);
            let is_mark =
                |&place: &usize| ends_clause(text[place]) && !(is_digit(place.wrapping_sub(1)) && is_digit(place + 1));
            let mut start = sentence.start;
            for end in sentence.range().filter(is_mark).chain([sentence.end]) {
                if let Some(span) = trimmed(text, Span { start: start.min(end), end }) {
                    let between = &text[clauses.last().map_or(0, |last| last.span.end)..span.start];
                    let continues = clauses.last().is_some_and(|last| last.sentence == sentence)
                        || !clauses.is_empty()
                            && between.iter().all(|&letter| letter != '\n' && letter.is_whitespace());
                    clauses.push(Clause { span, sentence, continues, is_markup: "[/".contains(text[sentence.start]) });
                }
                start = end + 1;
            }
        }
        Self { text, clauses }
    }

    fn index(&self, span: Span) -> usize {
        self.clauses.partition_point(|clause| clause.span.start <= span.start).saturating_sub(1)
    }

    /// The clause in which `span` starts.
    pub fn clause(&self, span: Span) -> Span {
        self.clauses.get(self.index(span)).map_or(span, |clause| clause.span)
    }

    /// The clause before that one, even in the sentence before.
    pub fn clause_before(&self, span: Span) -> Option<Span> {
        self.clauses.get(self.index(span).checked_sub(1)?).filter(|clause| !clause.is_markup).map(|clause| clause.span)
    }

    /// What follows a cue: the rest of its clause, or the next clause if it ends its own.
    pub fn rest_after(&self, cue: Span) -> Option<Span> {
        let next = || self.clauses.get(self.index(cue) + 1).filter(|next| next.continues).map(|next| next.span);
        trimmed(self.text, Span { start: cue.end, end: self.clause(cue).end.max(cue.end) }).or_else(next)
    }

    pub fn is_one_of(&self, span: Span, words: &[&str]) -> bool {
        words.iter().any(|word| word.chars().eq(self.text[span.range()].iter().copied()))
    }

    /// The cues that stand where their patterns need them, the nearest to the emotion first.
    pub fn leads(&self, emotion: Span, lexicon: &Cues, cues: &[(Span, Group)]) -> Vec<Lead> {
        if self.clauses.is_empty() || self.is_denied(emotion) {
            return Vec::new();
        }
        let near = &cues[cues.partition_point(|(cue, _)| cue.end + FARTHEST_CUE < emotion.start)..];
        let near = near.iter().take_while(|(cue, _)| cue.start <= emotion.end + FARTHEST_CUE);
        let near = near.filter(|(cue, _)| !cue.overlaps(emotion)).map(|&(cue, group)| Lead { emotion, cue, group });
        let mut leads = Vec::from_iter(near.filter(|lead| self.is_placed(lead) && !self.is_denied(lead.cue)));
        leads.sort_by_key(Lead::distance);
        let following = lexicon.following(self.text, emotion.end);
        following.map(|cue| Lead { emotion, cue, group: Group::Other }).into_iter().chain(leads).collect()
    }

    fn is_denied(&self, span: Span) -> bool {
        let word_before = |end: usize, words: &[&str]| {
            (1..=end.min(3)).map(|length| end - length).find(|&start| self.is_one_of(Span { start, end }, words))
        };
        let mut ends = std::iter::successors(Some(span.start), |&end| word_before(end, &AFTER_DENIAL)).take(4);
        ends.any(|end| word_before(end, &DENIALS).is_some() && word_before(end, &NO_DENIALS).is_none())
    }

    fn is_placed(&self, lead: &Lead) -> bool {
        let (own, cue) = (self.index(lead.emotion), self.index(lead.cue));
        let leads_up = cue == own && lead.cue_comes_first();
        let in_clause_before = cue + 1 == own && self.clauses[own].continues;
        let follows_after = |words: &[&str]| {
            let between = Span { start: lead.emotion.end, end: lead.cue.start };
            !lead.cue_comes_first()
                && trimmed(self.text, between).map_or(words.contains(&""), |between| self.is_one_of(between, words))
        };
        let explains = (cue == own || self.clauses[cue].continues)
            && follows_after(&["", "了", "是", "只", "就", "只是", "就是", "都是"]);
        // As in 惊讶地发现 and 高兴地说.
        let is_manner = cue == own && follows_after(&["地", "的"]);
        match lead.group {
            Group::Causative => leads_up && lead.distance() <= LONGEST_FEELER,
            Group::Speech => is_manner,
            Group::Thought | Group::Perception => leads_up || in_clause_before || is_manner,
            Group::Preposition => leads_up || in_clause_before,
            Group::Conjunction => leads_up || in_clause_before || explains,
            Group::Other => false,
        }
    }

    /// The sentences whose trees a pattern reads for this lead.
    pub fn sentences_of(&self, lead: &Lead) -> impl Iterator<Item = Span> {
        self.clauses[self.reach(lead)].iter().map(|clause| clause.sentence)
    }

    fn reach(&self, lead: &Lead) -> RangeInclusive<usize> {
        let cause =
            if lead.group == Group::Causative { self.clause_before(lead.cue) } else { self.rest_after(lead.cue) };
        let places = [lead.emotion, lead.cue, cause.unwrap_or(lead.cue)].map(|span| self.index(span));
        places[0].min(places[1]).min(places[2])..=places[0].max(places[1]).max(places[2])
    }

    /// A cause as it is written: with both halves of its quotes and brackets, and any percent sign.
    pub fn completed(&self, Span { mut start, mut end }: Span) -> Span {
        end += usize::from(self.text.get(end).is_some_and(|sign| "%％".contains(*sign)));
        for [opening, closing] in [['“', '”'], ['‘', '’'], ['「', '」'], ['《', '》'], ['（', '）'], ['(', ')']]
        {
            let mut marks = self.text[start..end].iter().filter(|&&mark| mark == opening || mark == closing);
            let (first, last) = (marks.clone().next(), marks.next_back());
            start -= usize::from(first == Some(&closing) && self.text[..start].last() == Some(&opening));
            end += usize::from(last == Some(&opening) && self.text.get(end) == Some(&closing));
        }
        Span { start, end }
    }
}

/// From the first letter or digit of a span to its last.
pub(super) fn trimmed(text: &[char], span: Span) -> Option<Span> {
    let mut letters = span.range().filter(|&place| text[place].is_alphanumeric());
    let start = letters.next()?;
    Some(Span { start, end: letters.next_back().unwrap_or(start) + 1 })
}
