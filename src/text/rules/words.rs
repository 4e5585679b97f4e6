//! Word-based rules (WBR): the same cues, on word order and punctuation alone.

use super::Pattern;
use super::post::{Lead, POINTERS, Post, trimmed};
use crate::data::Span;

pub(super) fn cause(post: &Post, lead: &Lead) -> Option<Span> {
    if lead.pattern() == Pattern::B {
        let before = trimmed(post.text, Span { start: post.clause(lead.cue).start, end: lead.cue.start });
        return before.filter(|&words| !post.is_one_of(words, &POINTERS)).or_else(|| post.clause_before(lead.cue));
    }
    let rest = post.rest_after(lead.cue)?;
    let end = if rest.overlaps(lead.emotion) { lead.emotion.start } else { rest.end };
    trimmed(post.text, Span { end, ..rest })
}
