//! A CRF's tags by number, and which may follow which.

use std::ops::Range;

use crate::Result;
use crate::data::{Place, Tag};
use crate::ops::AllowedTransitions;

/// Tag 0 is outside every span. Then come each label's tags, in the order of `places`.
#[derive(Clone, Copy)]
pub(crate) struct TagSet {
    labels: usize,
    places: &'static [Place],
}

impl TagSet {
    pub const OUTSIDE: u32 = 0;

    pub fn bio(labels: usize) -> Self {
        Self { labels, places: &[Place::Begin, Place::Inside] }
    }

    pub fn bioes(labels: usize) -> Self {
        Self { labels, places: &[Place::Begin, Place::Inside, Place::End, Place::Single] }
    }

    pub fn count(self) -> usize {
        1 + self.labels * self.places.len()
    }

    pub fn tag(self, number: u32) -> Tag<usize> {
        let index = (number as usize).checked_sub(1)?;
        Some((self.places[index % self.places.len()], index / self.places.len()))
    }

    pub fn marks_ends(self) -> bool {
        self.places.contains(&Place::End)
    }

    /// The tag of the unit `at` in a span of these `units`.
    pub fn number(self, label: usize, units: &Range<usize>, at: usize) -> u32 {
        let place = match (at == units.start, self.marks_ends() && at + 1 == units.end) {
            (true, false) => Place::Begin,
            (false, false) => Place::Inside,
            (false, true) => Place::End,
            (true, true) => Place::Single,
        };
        (1 + label * self.places.len() + place as usize) as u32
    }

    /// Only an open span can go on, and where ends are marked, it must.
    pub fn allowed(self) -> Result<AllowedTransitions> {
        AllowedTransitions::from_fn(self.count(), |from, to| {
            let [from, to] = [from, to].map(|number| self.tag(number?));
            let open = from.filter(|(place, _)| !place.closes()).map(|(_, label)| label);
            match to {
                Some((place, label)) if !place.opens() => open == Some(label),
                _ => open.is_none() || !self.marks_ends(),
            }
        })
    }
}
