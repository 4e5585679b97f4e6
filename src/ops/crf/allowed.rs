//! Which transitions a tagging scheme permits.

use std::sync::Arc;

use super::MOST_TAGS;
use crate::Result;
use crate::error::ensure;

/// The transitions that a path may use. Clones are cheap.
///
/// ```
/// use xinhuo::ops::AllowedTransitions;
///
/// let (outside, inside) = (0, 2);
/// let bio = AllowedTransitions::from_fn(3, |from, to| to != Some(inside) || from.is_some_and(|tag| tag != outside))?;
/// assert!(!bio.allows(None, Some(inside)));
/// # Ok::<(), xinhuo::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedTransitions {
    tags: usize,
    /// Laid out as [`Crf::transitions`](super::Crf::transitions).
    flags: Arc<[bool]>,
}

impl AllowedTransitions {
    /// Those for which `allows(from, to)` holds. `None` is a sequence's start as `from`, and its end as `to`.
    pub fn from_fn(tags: usize, mut allows: impl FnMut(Option<u32>, Option<u32>) -> bool) -> Result<Self> {
        require_tag_count(tags)?;
        let tag = |index: usize| (index < tags).then_some(index as u32);
        let pairs = (0..(tags + 1).pow(2)).map(|at| (tag(at / (tags + 1)), tag(at % (tags + 1))));
        Ok(Self { tags, flags: pairs.map(|(from, to)| from.or(to).is_some() && allows(from, to)).collect() })
    }

    /// The number of tags.
    pub fn tags(&self) -> usize {
        self.tags
    }

    /// Whether `to` may follow `from`. A tag outside the set is allowed nowhere.
    pub fn allows(&self, from: Option<u32>, to: Option<u32>) -> bool {
        let index = |tag: Option<u32>| tag.map_or(self.tags, |tag| tag as usize);
        let is_known = from.into_iter().chain(to).all(|tag| (tag as usize) < self.tags);
        is_known && self.row(index(from))[index(to)]
    }

    pub(super) fn flags(&self) -> &[bool] {
        &self.flags
    }

    pub(super) fn row(&self, from: usize) -> &[bool] {
        &self.flags[from * (self.tags + 1)..][..=self.tags]
    }

    /// For each length from 0, whether it has a path. The list stops early once its last entry holds for ever.
    pub(super) fn lengths_with_paths(&self, longest: usize) -> Vec<bool> {
        let (mut has_path, mut reached) = (vec![true], self.row(self.tags).to_vec());
        while has_path.len() <= longest {
            let mut next = vec![false; self.tags + 1];
            for from in (0..self.tags).filter(|&from| reached[from]) {
                next.iter_mut().zip(self.row(from)).for_each(|(next, &allowed)| *next |= allowed);
            }
            has_path.push(next[self.tags]);
            if next == reached {
                break;
            }
            reached = next;
        }
        has_path
    }
}

pub(super) fn require_tag_count(tags: usize) -> Result<()> {
    ensure!((1..=MOST_TAGS).contains(&tags), "a CRF takes 1 to {MOST_TAGS} tags, not {tags}");
    Ok(())
}
