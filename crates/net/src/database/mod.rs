//! What statements and commands do to a database, and whose data that is. No I/O with servers.

pub mod catalog_cache;
pub mod counted;
pub mod judge;
pub mod keys;
pub mod ownership;
mod protocol;
pub mod scripts;
pub mod socket;
pub mod sql;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use self::catalog_cache::{CatalogCache, DatabaseName, TableName};
use self::keys::Keys;
use self::ownership::Created;
pub use self::protocol::DatabaseProtocol;
use self::sql::{SideEffects, TableKeys};

/// What a run has learnt about its database servers.
#[derive(Default)]
pub struct Servers {
    pub created: Mutex<HashMap<String, Arc<Mutex<Created>>>>,
    pub keys: Mutex<HashMap<String, Arc<Mutex<Keys>>>>,
    pub table_keys: Mutex<CatalogCache<TableName, TableKeys>>,
    pub side_effects: Mutex<CatalogCache<DatabaseName, SideEffects>>,
    /// The programs that could not talk to a server through reins's TLS, each with that server.
    pub uninspectable: Mutex<HashSet<(PathBuf, String)>>,
    /// Whether each TLS server on this machine that was asked answered as Redis does.
    pub speaks_redis: Mutex<HashMap<String, bool>>,
    pub sockets: socket::Sockets,
}
