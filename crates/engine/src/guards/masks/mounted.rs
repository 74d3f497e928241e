//! Masks under `--isolate`. Where it is safe, a read-only copy is mounted over the file, so that
//! reads need no trap.

use std::path::{Path, PathBuf};

use reins_git::Git;
use reins_net::Network;
use reins_policy::{Masking, Policy, Zone};
use reins_supervisor::MountPlan;
use reins_supervisor::evidence::Files;

use crate::decide::{MaskedCopy, RunContext};
use crate::support::{Environment, describe, programs};

/// How a run gets its masked copies.
pub enum MaskMode {
    /// Reads are trapped, and each copy is made when it is asked for. These are the run's variables.
    Trapped(Environment),
    /// These copies were made at the start, and there are no others.
    Mounted(Vec<MountedCopy>),
}

pub struct MountedCopy {
    path: PathBuf,
    masked: MaskedCopy,
}

impl MaskMode {
    /// Mounts a copy over each covered file that has one, or else traps reads.
    pub fn for_isolation(
        policy: &Policy,
        mounts: &mut MountPlan,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Self {
        let copies = uncover_maskable(policy, mounts, environment);
        if !copies.iter().all(|copy| copy.can_be_read_only(policy)) {
            return Self::Trapped(environment.clone());
        }
        for copy in &copies {
            mounts.replaced.push((copy.path.clone(), copy.masked.content.clone()));
        }
        if let Some(copy) = copies.iter().find(|copy| policy.zone(&copy.path) == Zone::Workspace) {
            warnings.push(format!(
                "{} is a read-only masked copy; `--mask read:PATH` lets the run edit it, and \
                 `--allow read:PATH` gives the real one",
                describe::path(policy, &copy.path)
            ));
        }
        Self::Mounted(copies)
    }

    /// For an isolated run whose reads must be trapped in any case.
    pub fn trapped(policy: &Policy, mounts: &mut MountPlan, environment: &Environment) -> Self {
        uncover_maskable(policy, mounts, environment);
        Self::Trapped(environment.clone())
    }

    pub fn traps_reads(&self) -> bool {
        matches!(self, Self::Trapped(_))
    }
}

/// Takes the files that have a masked copy out of those that `mounts` covers.
fn uncover_maskable(
    policy: &Policy,
    mounts: &mut MountPlan,
    environment: &Environment,
) -> Vec<MountedCopy> {
    let copy_of = |path: &PathBuf| MountedCopy::new(policy, path, environment);
    let copies: Vec<_> = mounts.covered.iter().filter_map(copy_of).collect();
    mounts.covered.retain(|path| copies.iter().all(|copy| copy.path != *path));
    copies
}

impl MountedCopy {
    fn new(policy: &Policy, path: &Path, environment: &Environment) -> Option<Self> {
        let masked = MaskedCopy::of(policy, path, environment, &Files)?;
        Some(Self { path: path.to_owned(), masked })
    }

    /// A mounted copy cannot be edited, and git would commit its placeholders.
    fn can_be_read_only(&self, policy: &Policy) -> bool {
        match (policy.zone(&self.path), self.masked.masking) {
            (Zone::Outside, Masking::Applied | Masking::Suggested) => true,
            (Zone::Workspace, Masking::Suggested) => is_ignored_by_git(policy, &self.path),
            _ => false,
        }
    }

    /// Makes its placeholders real on the wire, and keeps its secrets out of diffs.
    pub fn activate(&self, run: &RunContext, network: &Network) {
        network.add_credentials(&self.path, self.masked.mask.credentials());
        run.note_masked(&self.path, run.policy.meant(&self.path));
    }
}

/// False for a tracked file, whatever the patterns say.
fn is_ignored_by_git(policy: &Policy, path: &Path) -> bool {
    let git = programs::trusted_program(policy, "git").map(Git);
    git.is_some_and(|git| git.ignored([path]).contains(path))
}
