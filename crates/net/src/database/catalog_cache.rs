//! Remembers what catalogs have said, so that a statement by key costs no round trip.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sql::Name;

/// Someone outside the run may change a schema, and reins would not see that.
const LIFETIME: Duration = Duration::from_secs(60);
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DatabaseName {
    pub server: String,
    pub database: String,
}

/// A table as a session names it.
pub type TableName = (DatabaseName, Name);

/// Each entry has the time at which it expires.
pub struct CatalogCache<K, V>(HashMap<K, (Instant, Arc<V>)>);

impl<K, V> Default for CatalogCache<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V> CatalogCache<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let (expiry, value) = self.0.get(key)?;
        (Instant::now() < *expiry).then(|| value.clone())
    }

    /// For when the server cannot be asked again.
    pub fn get_even_if_expired(&self, key: &K) -> Option<Arc<V>> {
        self.0.get(key).map(|(_, value)| value.clone())
    }

    pub fn insert(&mut self, key: K, value: Arc<V>) {
        if self.0.len() >= MAX_ENTRIES {
            self.0.clear();
        }
        self.0.insert(key, (Instant::now() + LIFETIME, value));
    }

    pub fn expire_all(&mut self) {
        let now = Instant::now();
        self.0.values_mut().for_each(|(expiry, _)| *expiry = now);
    }
}
