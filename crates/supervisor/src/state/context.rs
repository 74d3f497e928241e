//! The whole of that state, which each call borrows.

use std::collections::{HashSet, VecDeque};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use reins_model::canonical;
use reins_sys::ipc::Kind;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Uid, geteuid};

use super::changes::Changes;
use super::deep_files::DeepFiles;
use super::listeners::Listeners;
use super::private_ports::PrivatePorts;
use super::system_links::SystemLinks;
use super::terminals::Terminals;
use super::traps::Traps;
use super::udp_holds::UdpHolds;
use crate::backend::Backend;
use crate::mount_table;
use crate::tree::Tree;

pub struct Context {
    pub tree: Arc<Tree>,
    pub traps: Traps,
    pub backend: Arc<dyn Backend>,
    /// The root of the run's own mounts, if it has any.
    pub root: Option<OwnedFd>,
    /// `/proc` and `/proc/self/fd`, which saves looking them up on every call.
    pub proc: OwnedFd,
    pub own_descriptors: OwnedFd,
    proc_mounts: Vec<PathBuf>,
    pub user: Uid,
    pub changes: Changes,
    /// Counts `execve` calls, after which what is known about a caller may be out of date.
    pub execs: AtomicU64,
    /// Set for good once some process may have other ids or capabilities than the supervisor.
    pub identities_may_differ: AtomicBool,
    /// Set for good once some process may have another root directory.
    pub roots_may_differ: AtomicBool,
    /// Set for good before the first shell joins the run.
    pub has_shells: AtomicBool,
    pub umasks: Umasks,
    pub system_links: SystemLinks,
    pub deep_files: DeepFiles,
    pub terminals: Terminals,
    pub listeners: Listeners,
    pub private_ports: PrivatePorts,
    pub udp_holds: UdpHolds,
    /// The inodes of the UDP sockets that were pointed at the resolver, each with the nameserver that
    /// it asked for. musl and c-ares drop a reply that seems to come from anywhere else.
    pub nameservers: Mutex<VecDeque<(u64, Vec<u8>)>>,
    /// The System V objects that the run made.
    pub ipc_objects: Mutex<HashSet<(Kind, i32)>>,
}

impl Context {
    pub fn new(
        tree: Arc<Tree>,
        traps: Traps,
        terminals: Terminals,
        backend: Arc<dyn Backend>,
        root: Option<OwnedFd>,
    ) -> std::io::Result<Arc<Self>> {
        let pin = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let proc = pin("/proc")?;
        let own_descriptors = pin("/proc/self/fd")?;
        let proc_mounts = find_proc_mounts()?;
        let system_links = SystemLinks::find(root.as_ref());
        Ok(Arc::new(Self {
            tree,
            traps,
            backend,
            root,
            proc,
            own_descriptors,
            proc_mounts,
            user: geteuid(),
            changes: Changes::new(),
            execs: AtomicU64::new(0),
            identities_may_differ: AtomicBool::new(false),
            roots_may_differ: AtomicBool::new(false),
            has_shells: AtomicBool::new(false),
            umasks: Umasks::default(),
            system_links,
            deep_files: DeepFiles::default(),
            terminals,
            listeners: Listeners::default(),
            private_ports: PrivatePorts::default(),
            udp_holds: UdpHolds::default(),
            nameservers: Mutex::default(),
            ipc_objects: Mutex::default(),
        }))
    }

    /// The rest of `path`, if it is in a mount of procfs.
    pub fn within_proc<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mount = self.proc_mounts.iter().find(|mount| canonical::is_within(path, mount))?;
        path.strip_prefix(mount).ok()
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

/// Every place where procfs is mounted.
fn find_proc_mounts() -> std::io::Result<Vec<PathBuf>> {
    let mut mounts = mount_table::read()?;
    mounts.retain(|mount| {
        mount.fs_vfstype == "proc" && !Path::new(&mount.fs_file).starts_with("/proc")
    });
    Ok(mounts.into_iter().map(|mount| mount.fs_file.into()).chain(["/proc".into()]).collect())
}

#[derive(Default)]
pub struct Umasks {
    /// How many `umask` calls there have been.
    pub calls: AtomicU64,
    /// What the latest of them asked for, by process, newest first.
    pub requests: Mutex<VecDeque<(i32, Mode)>>,
}
