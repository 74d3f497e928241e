//! What a run has done so far. Filters read it, and `Policy::observe` adds to it.

mod bounded;
pub mod files;
pub mod servers;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reins_model::{Endpoint, Evidence, ProcessId};
use reins_secrets::Watchlist;

pub use self::bounded::insert_bounded;
use self::files::{Contents, OwnSecrets};
use self::servers::OwnServers;
use crate::config::mark::Mark;

#[derive(Default)]
pub struct State {
    pub secrets_read: Watchlist,
    pub has_read_a_secret: bool,
    /// Whether one of those was no private key.
    pub has_read_a_token: bool,
    /// The files that the run has been given a masked copy or a draft of.
    pub masked_files: HashSet<PathBuf>,
    /// Each with the hash of its content. This is only a cache, which judging may add to.
    pub settings_without_token: HashSet<(PathBuf, [u8; 32])>,
    pub tainted_processes: HashSet<ProcessId>,
    pub tainted_files: HashSet<PathBuf>,
    pub own_secrets: OwnSecrets,
    pub own_servers: OwnServers,
    pub contents: Contents,
    /// The files in which a token or a key has been found, though their names say nothing.
    pub found_secrets: foldhash::HashSet<PathBuf>,
    /// The files that are copies of secret files, or that symlinks with such names lead to.
    pub linked_secrets: foldhash::HashMap<PathBuf, Mark>,
    /// Whether the agent has been given a prompt, or has run a command for its model.
    pub has_begun_work: bool,
    /// The hosts of the pages that the model has asked its agent for.
    pub fetched_hosts: HashSet<String>,
    /// What the run made in hidden and state folders. Under a new state folder, only that is listed.
    pub made_outside: HashSet<PathBuf>,
    /// The files that others than the agent made in its folders, and so may read.
    pub made_in_agent_state: HashSet<PathBuf>,
    /// The working trees in the workspace whose `.git` directory the run made.
    pub new_repositories: HashSet<PathBuf>,
    pub reached: HashSet<String>,
    pub refused_destinations: HashSet<String>,
    /// The programs that a person let start, so that their next step is not asked about again.
    pub approved: Vec<Approval>,
    pub allowed_actions: u64,
    pub has_changed_outside: bool,
    pub outside_changes: Rate,
    pub connections: Rate,
    pub bytes_sent: Rate,
}

pub struct Approval {
    pub process: ProcessId,
    pub program: String,
    pub arguments: Vec<String>,
    pub is_wrapped: bool,
}

/// A count in which each event fades over about a minute.
#[derive(Default)]
pub struct Rate {
    level: f64,
    at: Duration,
}

impl Rate {
    pub fn per_minute(&self, now: Duration) -> f64 {
        self.level * (-now.saturating_sub(self.at).as_secs_f64() / 60.0).exp()
    }

    pub fn add(&mut self, amount: f64, now: Duration) {
        *self = Self { level: self.per_minute(now) + amount, at: now };
    }
}

impl State {
    pub fn is_tainted(&self, evidence: &dyn Evidence) -> bool {
        !self.tainted_processes.is_empty()
            && evidence.lineage().iter().any(|id| self.tainted_processes.contains(id))
    }

    pub fn has_reached(&self, to: &Endpoint<'_>) -> bool {
        self.reached.contains(&to.to_string())
    }

    pub fn is_in_new_repository(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.new_repositories.contains(above))
    }

    /// Whether a person let a wrapper above the caller start this very command.
    pub fn was_approved(
        &self,
        program: &str,
        arguments: &[impl AsRef<str>],
        evidence: &dyn Evidence,
    ) -> bool {
        self.is_under_approval(evidence, |approval| {
            approval.is_wrapped
                && approval.program == program
                && approval.arguments.iter().eq(arguments.iter().map(AsRef::as_ref))
        })
    }

    /// Whether the caller is, or was started by, an allowed run of one of these programs.
    pub fn is_approved_tool(&self, programs: &str, evidence: &dyn Evidence) -> bool {
        self.is_under_approval(evidence, |approval| {
            programs.split(' ').any(|program| program == approval.program)
        })
    }

    fn is_under_approval(&self, evidence: &dyn Evidence, fits: impl Fn(&Approval) -> bool) -> bool {
        let fitting: Vec<_> = self.approved.iter().filter(|approval| fits(approval)).collect();
        if fitting.is_empty() {
            return false;
        }
        let lineage = evidence.lineage();
        fitting.iter().any(|approval| lineage.contains(&approval.process))
    }
}
