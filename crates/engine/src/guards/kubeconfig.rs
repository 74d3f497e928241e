//! Node's Kubernetes client rejects a name that two kubeconfigs define, where kubectl takes the
//! first. So once it has read the one that reins adds, it gets the user's without those entries.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_net::Network;
use reins_supervisor::{Call, Permit, Pinned};
use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::io::Result;

use crate::support::memory_file;

const RUNTIMES: [&str; 4] = ["node", "nodejs", "bun", "deno"];
const MAX_READERS: usize = 64;

pub struct Kubeconfigs {
    network: Arc<Network>,
    /// The latest such processes to have read the added file.
    readers: Mutex<VecDeque<i32>>,
}

impl Kubeconfigs {
    pub fn new(network: Arc<Network>) -> Self {
        Self { network, readers: Mutex::default() }
    }

    pub fn before_read(&self, path: &Path, call: &Call<'_>) {
        if self.network.is_stand_in(path)
            && RUNTIMES.iter().any(|name| call.program_path().ends_with(name))
        {
            let mut readers = self.readers.lock();
            readers.push_front(call.pid());
            readers.truncate(MAX_READERS);
        }
    }

    /// Whether the caller is to get this file without the repeated entries.
    pub fn covers(&self, path: &Path, call: &Call<'_>) -> bool {
        let readers = self.readers.lock();
        !readers.is_empty()
            && readers.contains(&call.pid())
            && self.network.is_behind_stand_in(path)
    }

    /// Leaves the entries out of what `inner` gives, be that the real file or its masked copy.
    pub fn wrap<'a>(&'a self, inner: Box<dyn Permit + 'a>, file: &'a Pinned) -> impl Permit + 'a {
        WithoutRepeats { inner, file, network: &self.network }
    }
}

struct WithoutRepeats<'a> {
    inner: Box<dyn Permit + 'a>,
    file: &'a Pinned,
    network: &'a Network,
}

impl WithoutRepeats<'_> {
    fn shortened(&self, source: &impl AsFd) -> io::Result<File> {
        let content = std::fs::read(fd_path(source))?;
        let shortened = self.network.without_repeated_entries(&content);
        memory_file(&shortened.ok_or(io::ErrorKind::InvalidData)?, source)
    }
}

impl Permit for WithoutRepeats<'_> {
    fn still_holds(&self) -> bool {
        self.inner.still_holds()
    }

    fn begin(&mut self) -> Result<()> {
        self.inner.begin()
    }

    fn end(&mut self, outcome: Result<()>) {
        self.inner.end(outcome);
    }

    fn masked_copy(&mut self) -> Option<OwnedFd> {
        let masked = self.inner.masked_copy();
        let source = masked.as_ref().map_or(self.file.file.as_fd(), AsFd::as_fd);
        self.shortened(&source).log_error("shorten a kubeconfig").map(OwnedFd::from).or(masked)
    }
}
