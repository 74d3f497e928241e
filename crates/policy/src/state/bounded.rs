//! Keeps memory flat however long the run.

use std::collections::HashSet;

const MAX_REMEMBERED: usize = 20_000;

pub fn insert_bounded<T: std::hash::Hash + Eq>(set: &mut HashSet<T>, item: T) {
    if set.len() < MAX_REMEMBERED {
        set.insert(item);
    }
}
