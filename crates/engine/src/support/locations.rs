//! What becomes of a change, by where it is made.

use std::path::Path;
use std::sync::Arc;

use reins_policy::{Policy, Zone};
use reins_supervisor::MountPlan;

pub struct Locations {
    policy: Arc<Policy>,
    mounts: MountPlan,
}

impl Locations {
    pub fn new(policy: Arc<Policy>, mounts: MountPlan) -> Self {
        Self { policy, mounts }
    }

    /// Whether a change there matters after the run, and so is worth hashing.
    pub fn is_lasting(&self, path: &Path) -> bool {
        (self.policy.zone(path) != Zone::Scratch || self.policy.is_agent_work(path))
            && !path.starts_with("/proc")
            && !path.starts_with("/sys")
    }

    /// Whether a change there reaches the user's own files, and so must be saved for undo.
    pub fn is_journalled(&self, path: &Path) -> bool {
        self.is_lasting(path) && !self.mounts.is_private(path)
    }

    /// Whether a change there goes to the run's stage.
    pub fn is_staged(&self, path: &Path) -> bool {
        self.mounts.is_staged(path)
    }

    pub fn has_stage(&self) -> bool {
        !self.mounts.staged.is_empty()
    }
}
