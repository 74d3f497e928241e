//! A set whose memory stays flat, however long the run.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};

const MAX_ITEMS: usize = 50_000;

/// Keeps only the hashes of its items, and takes no more once it is full.
#[derive(Default)]
pub struct BoundedSet(HashSet<u64>);

impl BoundedSet {
    /// Returns whether the item was added.
    pub fn add(&mut self, item: impl Hash) -> bool {
        !self.is_full() && self.0.insert(self.hash(item))
    }

    pub fn can_add(&self, item: impl Hash) -> bool {
        !self.is_full() && !self.0.contains(&self.hash(item))
    }

    /// Returns whether the item was there.
    pub fn remove(&mut self, item: impl Hash) -> bool {
        self.0.remove(&self.hash(item))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn is_full(&self) -> bool {
        self.0.len() >= MAX_ITEMS
    }

    fn hash(&self, item: impl Hash) -> u64 {
        self.0.hasher().hash_one(item)
    }
}
