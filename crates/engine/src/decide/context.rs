//! What all the guards of a run share.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_audit::Log;
use reins_policy::Policy;
use reins_secrets::Meant;
use reins_store::RunDir;
use reins_supervisor::Tree;

use super::decider::Decider;
use super::judge::Judge;
use crate::support::{Background, Caller, Locations, OpenFiles, OrWarn, Reporter, Shutdown};

pub struct RunContext {
    pub dir: RunDir,
    pub policy: Arc<Policy>,
    pub judge: Judge,
    pub decider: Decider,
    pub log: Arc<Log>,
    pub reporter: Arc<Reporter>,
    pub locations: Locations,
    pub tree: Arc<Tree>,
    pub open_files: Arc<OpenFiles>,
    pub shutdown: Arc<Shutdown>,
    /// The files that diffs have been told to mask.
    pub masked_in_diffs: Mutex<HashSet<PathBuf>>,
}

impl RunContext {
    /// Lets later commands know that the file holds secrets.
    pub fn note_masked(&self, path: &Path, meant: Meant) {
        if self.masked_in_diffs.lock().insert(path.to_owned()) {
            let noted = self.dir.note_masked(path, meant);
            noted.or_warn(&self.reporter, "keep a masked file's secrets out of diffs");
        }
    }

    /// Tells the user which port to open for one that is private to the run.
    pub fn announce_private_port(&self, asked: u16, real: u16, caller: &dyn Caller) {
        self.dir.add_port(asked, real).or_warn(&self.reporter, "note a private port");
        let line =
            format!("port {asked} is private to this run; from outside, open localhost:{real}");
        self.reporter.announce(caller, line);
    }

    /// The caller for a request that no system call waits for.
    pub fn background(&self) -> Background<'_> {
        Background(&self.shutdown)
    }
}
