//! Reading a text that is longer than a model's positions in overlapping windows.

use std::ops::Range;

/// One sequence as a model reads it, special tokens included.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Window {
    /// Token ids.
    pub ids: Vec<u32>,
    /// For each token, 0 in the text and 1 in its pair.
    pub segments: Vec<u32>,
}

impl From<Vec<u32>> for Window {
    /// A sequence of one segment.
    fn from(ids: Vec<u32>) -> Self {
        Self { segments: vec![0; ids.len()], ids }
    }
}

impl Window {
    /// The share of each of a text's windows in its mean, by their tokens.
    pub(crate) fn shares(windows: &[Self]) -> impl Iterator<Item = f32> {
        let tokens: usize = windows.iter().map(|window| window.ids.len()).sum();
        windows.iter().map(move |window| window.ids.len() as f32 / tokens as f32)
    }

    /// Splits a sequence into windows of at most `limit` tokens. `text` and `pair` are where its two segments lie;
    /// the special tokens around them go into every window.
    pub(super) fn split(self, text: Range<usize>, pair: Range<usize>, limit: usize) -> Vec<Self> {
        if self.ids.len() <= limit {
            return vec![self];
        }
        let room = limit - (self.ids.len() - text.len() - pair.len());
        let pair_room = pair.len().min((room / 2).max(room.saturating_sub(text.len())));
        let (text_parts, pair_parts) = (cover(&text, room - pair_room), cover(&pair, pair_room));
        // Two long segments advance side by side: every pairing would take quadratic time.
        let count = text_parts.len().max(pair_parts.len());
        let window = |index: usize| {
            let part = |parts: &[Range<usize>]| parts[index * parts.len() / count].clone();
            let kept =
                [0..text.start, part(&text_parts), text.end..pair.start, part(&pair_parts), pair.end..self.ids.len()];
            let pick = |values: &[u32]| kept.iter().flat_map(|range| &values[range.clone()]).copied().collect();
            Self { ids: pick(&self.ids), segments: pick(&self.segments) }
        };
        (0..count).map(window).collect()
    }
}

/// A window, and which of its text's tokens it holds.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PlacedWindow {
    /// The text's tokens start at its second place, after `[CLS]`.
    pub window: Window,
    /// Their places in the text.
    pub tokens: Range<usize>,
    /// Those that it answers for, being further from its edge than from any other window's. Each token has one owner.
    pub owned: Range<usize>,
}

impl PlacedWindow {
    pub(super) fn all(ids: &[u32], pair: &[u32], [start, end]: [u32; 2], room: usize) -> Vec<Self> {
        let parts = cover(&(0..ids.len()), room);
        let border = |index: usize| match index {
            0 => 0,
            _ => parts.get(index).map_or(ids.len(), |next| (parts[index - 1].end + next.start) / 2),
        };
        let place = |(index, tokens): (usize, &Range<usize>)| {
            let mut window = Window::from([&[start], &ids[tokens.clone()], &[end]].concat());
            if !pair.is_empty() {
                window.ids.extend(pair.iter().chain([&end]));
                window.segments.resize(window.ids.len(), 1);
            }
            Self { window, tokens: tokens.clone(), owned: border(index)..border(index + 1) }
        };
        parts.iter().enumerate().map(place).collect()
    }

    /// The place in the window of the text's token at `place`.
    pub fn row(&self, place: usize) -> usize {
        1 + place - self.tokens.start
    }
}

/// The fewest equal ranges of at most `room` that cover `whole`, each overlapping the next by an eighth of `room`.
fn cover(whole: &Range<usize>, room: usize) -> Vec<Range<usize>> {
    if whole.len() <= room {
        return vec![whole.clone()];
    }
    let overlap = room / 8;
    let fresh = whole.len() - overlap;
    let count = fresh.div_ceil(room - overlap);
    let start = |index: usize| whole.start + index * fresh / count;
    (0..count).map(|index| start(index)..start(index + 1) + overlap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_hold_every_token_within_the_limit() {
        for (text, pair) in (0..90).flat_map(|text| [0, 1, 7, 30, 95].map(|pair| (text, pair))) {
            let total = text + pair + 3;
            let whole = Window::from(Vec::from_iter(0..total as u32));
            let windows = whole.split(1..1 + text, 2 + text..total - 1, 24);
            let mut seen = vec![0; total];
            for window in &windows {
                assert!(window.ids.len() <= 24 && window.ids.is_sorted());
                window.ids.iter().for_each(|&id| seen[id as usize] += 1);
            }
            assert!(!seen.contains(&0), "{text} and {pair}");
            assert_eq!([seen[0], seen[1 + text], seen[total - 1]], [windows.len(); 3]);
        }
    }

    #[test]
    fn neighbours_overlap_and_a_small_excess_costs_little() {
        assert_eq!(cover(&(1..512), 510), [1..288, 225..512]);
    }
}
