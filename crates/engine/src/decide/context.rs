//! What all the guards of a run share.

use std::sync::Arc;

use reins_audit::Log;
use reins_policy::Policy;
use reins_store::RunDir;
use reins_supervisor::Tree;

use super::decider::Decider;
use super::judge::Judge;
use crate::support::{Background, Locations, OpenFiles, Reporter, Shutdown};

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
}

impl RunContext {
    /// The caller for a request that no system call waits for.
    pub fn background(&self) -> Background<'_> {
        Background(&self.shutdown)
    }
}
