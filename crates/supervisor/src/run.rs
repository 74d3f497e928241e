//! What all the calls of one run share.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Uid, geteuid};

use crate::backend::Transport;
use crate::calls::{IpcObjects, Terminals};
use crate::change::Changes;
use crate::resolve::DeepFiles;
use crate::sockets::{Listeners, Lookups, Sinks};
use crate::table::Traps;
use crate::{Overseer, Tree};

pub struct Run {
    pub this: Weak<Self>,
    pub overseer: Arc<dyn Overseer>,
    pub tree: Arc<Tree>,
    pub traps: Traps,
    pub transport: Arc<dyn Transport>,
    /// The root of the run's own mounts, if it has any.
    pub view: Option<OwnedFd>,
    /// `/proc` and `/proc/self/fd`, which saves looking them up on every call.
    pub proc: OwnedFd,
    pub own_descriptors: OwnedFd,
    proc_mounts: Vec<PathBuf>,
    pub user: Uid,
    pub changes: Changes,
    /// Counts `execve` calls, after which what is known about a caller may be out of date.
    pub execs: AtomicU64,
    /// Set for good once some process may have other credentials than the supervisor.
    pub credentials_may_differ: AtomicBool,
    /// Set for good once some process may have another root directory.
    pub roots_may_differ: AtomicBool,
    pub deep_files: DeepFiles,
    pub terminals: Terminals,
    pub listeners: Listeners,
    pub sinks: Sinks,
    pub lookups: Lookups,
    pub ipc_objects: IpcObjects,
}

impl Run {
    pub fn new(
        overseer: Arc<dyn Overseer>,
        tree: Arc<Tree>,
        traps: Traps,
        terminals: Terminals,
        transport: Arc<dyn Transport>,
        view: Option<OwnedFd>,
    ) -> std::io::Result<Arc<Self>> {
        let pin = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let (proc, own_descriptors) = (pin("/proc")?, pin("/proc/self/fd")?);
        let mounts = std::fs::read("/proc/self/mounts")?;
        let mounts = String::from_utf8_lossy(&mounts);
        let proc_mounts =
            mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, place, "proc", ..] if !place.starts_with("/proc/") => {
                    Some(place.replace(r"\040", " ").into())
                }
                _ => None,
            });
        let proc_mounts = proc_mounts.chain(["/proc".into()]).collect();
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            overseer,
            tree,
            traps,
            transport,
            view,
            proc,
            own_descriptors,
            proc_mounts,
            user: geteuid(),
            changes: Changes::new(),
            execs: AtomicU64::new(0),
            credentials_may_differ: AtomicBool::new(false),
            roots_may_differ: AtomicBool::new(false),
            deep_files: DeepFiles::default(),
            terminals,
            listeners: Listeners::default(),
            sinks: Sinks::default(),
            lookups: Lookups::default(),
            ipc_objects: IpcObjects::default(),
        }))
    }

    /// The rest of `path`, if it is in a mount of procfs.
    pub fn within_proc<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.proc_mounts.iter().find_map(|mount| path.strip_prefix(mount).ok())
    }

    /// The process whose `/proc` entry `path` is, and the entry's first name.
    pub fn process_entry<'a>(&self, path: &'a Path) -> Option<(i32, &'a str)> {
        let mut names =
            self.within_proc(path)?.iter().map(|name| name.to_str().unwrap_or_default());
        let pid = names.next()?.parse().ok()?;
        let entry = match names.next() {
            Some("task") => names.nth(1),
            other => other,
        };
        Some((pid, entry.unwrap_or_default()))
    }
}
