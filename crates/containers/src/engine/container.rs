//! What is kept about each of the run's containers.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde_json::Value;

use crate::host::{Cover, CoverKind, SharedFiles};
use crate::offline::Reach;

pub struct Container {
    pub id: String,
    pub name: String,
    pub image: String,
    pub reach: Reach,
    pub binds: Vec<Bind>,
    pub ports: Ports,
    /// Under `--private-ports`: each of its ports, such as `80/tcp`, with the one that was asked for.
    pub private_ports: Vec<(String, u16)>,
    pub removes_itself: bool,
    /// Whether its binds are being guarded, as they are while it runs.
    pub is_sharing: AtomicBool,
    /// The files that its masks were mounted on when it started.
    pub masked: Mutex<Vec<(PathBuf, Option<FileId>)>>,
    /// The ports that its forwarder has now, as `inspect` gives them.
    pub forwarded: Mutex<Value>,
    /// Held while it is started, or found to have stopped.
    pub status: Mutex<Status>,
}

/// An inode's number and birth time. The number alone is soon used again.
pub type FileId = (u64, Option<SystemTime>);

/// A path of the host that a container has.
#[derive(Clone, Debug)]
pub struct Bind {
    /// Free of symlinks.
    pub source: PathBuf,
    pub is_writable: bool,
    /// `None` if a person has allowed it as it is.
    pub covers: Option<Vec<Cover>>,
}

#[derive(Clone, Debug)]
pub enum Ports {
    None,
    /// The engine publishes them.
    Direct,
    /// The host cannot reach the container, so a forwarder has these `PortBindings`.
    Forwarded(Value),
}

#[derive(Default)]
pub struct Status {
    /// The id of its forwarder.
    pub forwarder: Option<String>,
    /// The ports on loopback that lead the run to it, each with the real one.
    pub own_ports: Vec<(u16, u16)>,
    /// Whether a thread waits for it to stop.
    pub is_watched: bool,
    /// The `RestartPolicy` that reins carries out. The engine would mount the binds again
    /// unchecked, and could move the ports.
    pub restart_policy: Value,
    pub is_stopped_by_request: bool,
}

impl Container {
    /// Whether anything must be done when it starts or stops.
    pub fn is_followed(&self) -> bool {
        !self.binds.is_empty() || !matches!(self.ports, Ports::None)
    }

    fn covers(&self) -> impl Iterator<Item = &Cover> {
        self.binds.iter().flat_map(|bind| bind.covers.iter().flatten())
    }

    /// Each path of the host that the engine looks up to start it.
    pub fn mounted_paths(&self) -> Vec<&Path> {
        let sources = self.binds.iter().map(|bind| bind.source.as_path());
        sources.chain(self.covers().map(|cover| cover.path.as_path())).collect()
    }

    pub fn shared_files(&self) -> SharedFiles {
        let guarded = self.binds.iter().filter(|bind| bind.covers.is_some());
        let replaced = self.covers().filter(|cover| matches!(cover.kind, CoverKind::Replaced(_)));
        SharedFiles {
            name: self.name.clone(),
            sources: guarded.clone().map(|bind| bind.source.clone()).collect(),
            writable: guarded
                .filter(|bind| bind.is_writable)
                .map(|bind| bind.source.clone())
                .collect(),
            replaced: replaced.map(|cover| cover.path.clone()).collect(),
        }
    }

    /// Whether it could put a symlink on the way to `path`. It cannot rename its own mount points.
    pub fn could_redirect(&self, path: &Path) -> bool {
        self.binds.iter().filter(|bind| bind.is_writable).any(|bind| {
            let is_inside = |name: &&Path| name.starts_with(&bind.source) && *name != bind.source;
            let is_covered =
                |name: &Path| bind.covers.iter().flatten().any(|cover| cover.path == name);
            !path.ancestors().filter(is_inside).all(is_covered)
        })
    }
}
