//! What is kept about each of the run's containers.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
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
    /// That of its image, if the request named one.
    pub platform: String,
    pub reach: Reach,
    pub binds: Vec<Bind>,
    /// The names of all that it has.
    pub volumes: Vec<String>,
    /// Those of them that it can write to, and that stay when the run ends.
    pub lasting_volumes: Vec<String>,
    pub ports: Ports,
    /// Under `--private-ports`: each of its ports, such as `80/tcp`, with the one that was asked for.
    pub private_ports: Vec<(String, u16)>,
    pub removes_itself: bool,
    /// Whether its binds are being guarded, as they are while it runs.
    pub is_sharing: AtomicBool,
    /// Whether it has been started or copied to, so that its files may differ from its image's.
    pub has_been_mounted: AtomicBool,
    /// Whether it may have written to its volumes since that was last recorded.
    pub may_have_written: AtomicBool,
    /// The files that its masks were mounted on when it started.
    pub masked: Mutex<Vec<(PathBuf, Option<FileId>)>>,
    /// The ports that its forwarder has now, as `inspect` gives them.
    pub forwarded: Mutex<Value>,
    /// Held while it is started, or found to have stopped.
    pub status: Mutex<Status>,
}

/// An inode's number and birth time. The number alone is soon used again.
pub type FileId = (u64, Option<SystemTime>);

pub fn file_id(path: &Path) -> Option<FileId> {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.created().ok()))
}

/// A path of the host that a container has.
#[derive(Clone, Debug)]
pub struct Bind {
    /// Free of symlinks.
    pub source: PathBuf,
    /// Where the container has it.
    pub target: PathBuf,
    pub is_writable: bool,
    /// `None` if a person has allowed it as it is.
    pub covers: Option<Vec<Cover>>,
}

impl Bind {
    /// The covers that are mounts of their own, each with its path in the container.
    pub fn covers_inside(&self) -> impl Iterator<Item = (&Cover, PathBuf)> {
        let inside = self.covers.iter().flatten().filter(|cover| cover.path != self.source);
        inside.filter_map(|cover| {
            Some((cover, self.target.join(cover.path.strip_prefix(&self.source).ok()?)))
        })
    }

    pub fn has_covers_inside(&self) -> bool {
        self.covers_inside().next().is_some()
    }

    /// The targets of its mounts that have a cover beneath them: its own, and some of its covers'.
    pub fn covered_targets(&self) -> Vec<PathBuf> {
        let places = Vec::from_iter(self.covers_inside().map(|(_, place)| place));
        let above =
            HashSet::<_>::from_iter(places.iter().flat_map(|place| place.ancestors().skip(1)));
        let targets = places.iter().chain([&self.target]);
        targets.filter(|target| above.contains(target.as_path())).cloned().collect()
    }

    /// Whether it is guarded, and the container has the source itself and no replacement.
    fn has_real_source(&self) -> bool {
        let replaces_it = |cover: &Cover| {
            cover.path == self.source && matches!(cover.kind, CoverKind::Replaced(_))
        };
        self.covers.as_ref().is_some_and(|covers| !covers.iter().any(replaces_it))
    }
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

impl Status {
    pub fn restarts_after_failure(&self) -> bool {
        let name = self.restart_policy["Name"].as_str();
        matches!(name, Some("always" | "unless-stopped" | "on-failure"))
    }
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

    /// Those in which it must not find a secret.
    pub fn guarded_sources(&self) -> impl Iterator<Item = &Path> {
        self.binds.iter().filter(|bind| bind.has_real_source()).map(|bind| bind.source.as_path())
    }

    /// Whether it sees the real file through a guarded bind. A mask follows a file that is renamed,
    /// and goes with one that is removed or replaced.
    pub fn can_read(&self, path: &Path) -> bool {
        let has_one_name = path.symlink_metadata().is_ok_and(|metadata| metadata.nlink() == 1);
        let own_id = file_id(path).filter(|_| has_one_name);
        let hides_it = |(masked, id): &(PathBuf, Option<FileId>)| {
            path.starts_with(masked) && file_id(masked) == *id || own_id.is_some() && own_id == *id
        };
        self.guarded_sources().any(|source| path.starts_with(source))
            && !self.masked.lock().iter().any(hides_it)
    }

    pub fn can_write(&self, path: &Path) -> bool {
        self.binds.iter().any(|bind| bind.is_writable && path.starts_with(&bind.source))
    }

    pub fn had_mask_on(&self, path: &Path) -> bool {
        self.masked.lock().iter().any(|(masked, _)| path.starts_with(masked))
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
