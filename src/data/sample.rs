//! A bounded sample of a stream.

use std::collections::BTreeMap;

use crate::random::Key;

/// The items with the lowest keys, one for each key. With keys made from the items, it is blind to order and repeats.
pub(super) struct Sample<T> {
    items: BTreeMap<u64, T>,
    limit: usize,
}

impl<T> Sample<T> {
    pub fn new(limit: usize) -> Self {
        Self { items: BTreeMap::new(), limit }
    }

    pub fn offer(&mut self, key: Key, item: impl FnOnce() -> T) {
        if self.items.len() < self.limit || self.items.last_key_value().is_some_and(|(last, _)| key.bits() < *last) {
            self.items.entry(key.bits()).or_insert_with(item);
            if self.items.len() > self.limit {
                self.items.pop_last();
            }
        }
    }

    pub fn into_items(self) -> Vec<T> {
        self.items.into_values().collect()
    }
}
