//! What becomes of a change, by where it is made.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use reins_model::canonical;
use reins_policy::{Policy, Zone};
use reins_supervisor::MountPlan;

/// Past this, a temporary file is taken for an older one, and saved.
const MAX_TEMPORARY_NAMES: usize = 200_000;

pub struct Locations {
    policy: Arc<Policy>,
    mounts: MountPlan,
    /// The names in scratch that the run has changed. Each also stands for what is beneath it.
    scratch: RwLock<HashMap<OsString, ScratchUse>>,
}

/// Why a name in scratch is known.
#[derive(Clone, Copy, PartialEq)]
pub enum ScratchUse {
    /// The run made it, so there is nothing to save.
    Temporary,
    /// It held something from before, so every change to it is saved, as in the workspace.
    Journalled,
}

impl Locations {
    pub fn new(policy: Arc<Policy>, mounts: MountPlan) -> Self {
        Self { policy, mounts, scratch: RwLock::default() }
    }

    /// Whether a change there matters after the run, and so is worth hashing.
    pub fn is_lasting(&self, path: &Path) -> bool {
        (!self.is_scratch(path) || self.scratch_use(path) == Some(ScratchUse::Journalled))
            && !canonical::is_within(path, "/proc")
            && !canonical::is_within(path, "/sys")
    }

    /// Whether a change there reaches the user's own files, and so must be saved for undo.
    pub fn is_journalled(&self, path: &Path) -> bool {
        self.is_lasting(path) && !self.mounts.is_private(path)
    }

    /// Whether it is in scratch, and the run has changed neither it nor a folder above it.
    pub fn is_untouched_scratch(&self, path: &Path) -> bool {
        self.is_scratch(path) && self.scratch_use(path).is_none()
    }

    pub fn scratch_use(&self, path: &Path) -> Option<ScratchUse> {
        let scratch = self.scratch.read();
        canonical::ancestors(path).find_map(|above| scratch.get(above.as_os_str()).copied())
    }

    pub fn set_scratch_use(&self, path: &Path, used: ScratchUse) {
        let mut scratch = self.scratch.write();
        if used == ScratchUse::Journalled || scratch.len() < MAX_TEMPORARY_NAMES {
            scratch.insert(path.into(), used);
        }
    }

    /// Forgets a temporary name that is free again.
    pub fn forget_temporary(&self, path: &Path) {
        let mut scratch = self.scratch.write();
        if scratch.get(path.as_os_str()) == Some(&ScratchUse::Temporary) {
            scratch.remove(path.as_os_str());
        }
    }

    fn is_scratch(&self, path: &Path) -> bool {
        self.policy.zone(path) == Zone::Scratch && !self.policy.is_agent_work(path)
    }

    /// Whether the run sees something else there than other programs do.
    pub fn is_private(&self, path: &Path) -> bool {
        self.mounts.is_private(path) || self.mounts.is_hidden(path)
    }

    /// Whether a change there goes to the run's stage.
    pub fn is_staged(&self, path: &Path) -> bool {
        self.mounts.is_staged(path)
    }

    pub fn has_stage(&self) -> bool {
        !self.mounts.staged.is_empty()
    }
}
