//! Tells which Unix sockets lead to a database.
//!
//! Other sockets must not pass through the proxy, which would lose the descriptors and credentials
//! that they carry. So this has to be known before any byte is sent.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use parking_lot::Mutex;

/// How the names of servers' processes start.
const REDIS_SERVERS: [&str; 4] = ["redis-server", "valkey-server", "keydb-server", "dragonfly"];
const SQL_SERVERS: [&str; 5] = ["postgres", "pgbouncer", "mysqld", "mariadbd", "proxysql"];
/// These give away a server whose process is out of sight, as in a container.
const NAME_HINTS: [&str; 5] = [".s.pgsql.", "mysql", "mariadb", "redis", "valkey"];
const MAX_REMEMBERED: usize = 1000;

/// A socket file's device, inode and time of creation.
type SocketId = (u64, u64, i64, i64);

/// Whether each socket that has been seen leads to a database.
#[derive(Default)]
pub struct Sockets(Mutex<HashMap<SocketId, bool>>);

impl Sockets {
    /// A first test, which connects to nothing. `pinned` leads to the socket at `path`.
    pub fn may_be_database(&self, path: &Path, pinned: &Path) -> bool {
        if has_database_name(path) {
            return true;
        }
        let Ok(metadata) = pinned.metadata() else { return false };
        if let Some(known) = self.0.lock().get(&id(&metadata)) {
            return *known;
        }
        let is_possible = is_running(is_server, Some(metadata.uid()));
        if !is_possible {
            self.remember(&metadata, false);
        }
        is_possible
    }

    /// Connects, and returns the connection if a database took it.
    pub fn connect(&self, path: &Path, pinned: &Path) -> io::Result<Option<UnixStream>> {
        let server = UnixStream::connect(pinned)?;
        if has_database_name(path) {
            return Ok(Some(server));
        }
        let peer = rustix::net::sockopt::socket_peercred(&server).ok();
        let name = peer.and_then(|peer| process_name(format!("/proc/{}", peer.pid).as_ref()));
        let is_database = name.is_some_and(|name| is_server(&name));
        self.remember(&pinned.metadata()?, is_database);
        Ok(is_database.then_some(server))
    }

    fn remember(&self, metadata: &std::fs::Metadata, is_database: bool) {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(id(metadata), is_database);
    }
}

fn id(metadata: &std::fs::Metadata) -> SocketId {
    (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// Looks at the socket's name and its folder's.
fn has_database_name(path: &Path) -> bool {
    path.iter().rev().take(2).any(|name| {
        let name = name.to_string_lossy().to_ascii_lowercase();
        NAME_HINTS.iter().any(|hint| name.starts_with(hint))
    })
}

fn is_server(name: &str) -> bool {
    is_redis_server(name) || SQL_SERVERS.iter().any(|server| name.starts_with(server))
}

pub fn is_redis_server(name: &str) -> bool {
    REDIS_SERVERS.iter().any(|server| name.starts_with(server))
}

fn process_name(folder: &Path) -> Option<String> {
    std::fs::read_to_string(folder.join("comm")).ok()
}

/// Whether some process, of `owner` if one is given, has a name that is wanted.
pub fn is_running(is_wanted: fn(&str) -> bool, owner: Option<u32>) -> bool {
    let Ok(processes) = std::fs::read_dir("/proc") else { return false };
    processes.flatten().any(|process| {
        let is_owners = |uid| process.metadata().is_ok_and(|metadata| metadata.uid() == uid);
        owner.is_none_or(is_owners)
            && process_name(&process.path()).is_some_and(|name| is_wanted(&name))
    })
}
