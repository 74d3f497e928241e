//! Remembers the unique keys of tables, so that a statement by key costs no round trip.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sql::{Name, TableKeys};

/// Someone outside the run may change a table, and reins would not see that.
const LIFETIME: Duration = Duration::from_secs(60);
const MAX_TABLES: usize = 10_000;

/// A table as a session names it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub server: String,
    pub database: String,
    pub name: Name,
}

#[derive(Default)]
pub struct KeyCache(HashMap<TableName, (Instant, Arc<TableKeys>)>);

impl KeyCache {
    pub fn get(&self, table: &TableName) -> Option<Arc<TableKeys>> {
        let (read_at, keys) = self.0.get(table)?;
        (read_at.elapsed() < LIFETIME).then(|| keys.clone())
    }

    pub fn insert(&mut self, table: TableName, keys: Arc<TableKeys>) {
        if self.0.len() >= MAX_TABLES {
            self.clear();
        }
        self.0.insert(table, (Instant::now(), keys));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
