//! Which Redis keys are the run's own.

use std::collections::HashMap;
use std::hash::RandomState;

use super::scripts::Scripts;

const MAX_KEYS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Run,
    User,
}

/// Who made each key that the run has written, by a hash of its database and name.
#[derive(Default)]
pub struct Keys {
    pub owners: HashMap<u64, Owner>,
    pub hasher: RandomState,
    pub scripts: Scripts,
}

impl Keys {
    pub fn note(&mut self, key: u64, owner: Owner) {
        if self.owners.len() < MAX_KEYS {
            self.owners.entry(key).or_insert(owner);
        }
    }
}
