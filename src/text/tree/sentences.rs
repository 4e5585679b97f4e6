//! Cutting a post or a paragraph into the sentences that a parser reads.

use crate::data::Span;

/// A space after fewer characters than this parts words, not sentences.
const SHORTEST_SPACED_SENTENCE: usize = 5;
/// What a post sets off from its sentences: how it opens, what closes it, and its greatest length.
const ASIDES: [(&[char], &[char], usize); 4] =
    [(&['#'], &['#'], 64), (&['['], &[']'], 10), (&['【'], &['】'], 64), (&['/', '/', '@'], &[':', '：'], 36)];

/// Whether a sentence or one of its clauses ends with this mark.
pub(crate) fn ends_clause(letter: char) -> bool {
    "，,：:".contains(letter) || ends_sentence(letter)
}

fn ends_sentence(letter: char) -> bool {
    "。！？!?；;…～\n".contains(letter)
}

/// The sentences of a text, which hold all of it but spaces. Topics, emoticons and forwarding marks stand alone.
pub(crate) fn sentences(text: &[char]) -> Vec<Span> {
    let (mut cuts, mut place, mut unspaced) = (vec![0], 0, 0);
    while let Some(&letter) = text.get(place) {
        let rest = &text[place..];
        let is_ellipsis = |rest: &[char]| rest.starts_with(&['.', '.']);
        if let Some(length) = aside(rest) {
            cuts.extend([place, place + length]);
            place += length;
        } else if ends_sentence(letter) || is_ellipsis(rest) {
            place += rest.iter().take_while(|&&next| ends_sentence(next) || ".”’」』）)".contains(next)).count();
            cuts.push(place);
        } else if letter.is_whitespace() {
            let is_plain = |letter: char| !letter.is_ascii() && !ends_clause(letter) && letter != '、';
            let goes_on = rest.get(1).is_some_and(|&next| next.is_ascii_digit() || ends_clause(next));
            if unspaced >= SHORTEST_SPACED_SENTENCE && is_plain(text[place - 1]) && !goes_on {
                cuts.push(place);
            }
            place += 1;
        } else {
            (place, unspaced) = (place + 1, unspaced + 1);
            continue;
        }
        unspaced = 0;
    }
    cuts.push(text.len());
    let trimmed = |cut: &[usize]| {
        let mut letters = (cut[0]..cut[1]).filter(|&place| !text[place].is_whitespace());
        let start = letters.next()?;
        Some(Span { start, end: letters.next_back().unwrap_or(start) + 1 })
    };
    cuts.windows(2).filter_map(trimmed).collect()
}

/// The length of the aside that `text` starts with.
fn aside(text: &[char]) -> Option<usize> {
    ASIDES.iter().find_map(|&(opening, closings, longest)| {
        let inside = text.strip_prefix(opening)?.iter().take(longest).position(|letter| closings.contains(letter))?;
        Some(opening.len() + inside + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> String {
        let text = Vec::from_iter(text.chars());
        Vec::from_iter(sentences(&text).into_iter().map(|span| span.of(&text))).join("|")
    }

    #[test]
    fn posts_are_cut_at_stops_asides_and_long_runs() {
        assert_eq!(cut(" 他说：“好！”我们， 花了3.5元...走吧"), "他说：“好！”|我们， 花了3.5元...|走吧");
        assert_eq!(cut("#今日话题#真好[泪]//@某人:同意"), "#今日话题#|真好|[泪]|//@某人:|同意");
        assert_eq!(cut("今天不想出门 外面在下雨\n我 很 高兴"), "今天不想出门|外面在下雨|我 很 高兴");
        assert_eq!(cut(" \n"), "");
    }
}
