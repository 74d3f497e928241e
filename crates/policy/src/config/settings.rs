//! The keys of a policy, other than its rules.

use std::num::NonZeroU32;
use std::path::PathBuf;

use reins_model::{Retention, Verdict};

use super::size::Size;
use crate::pattern::{Hosts, PathPattern};

/// Every key of a policy but its rules and filters, after all layers are applied.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder that the run may change freely.
    pub workspace: Option<PathBuf>,
    /// The write throttle.
    pub max_writes_per_minute: Option<NonZeroU32>,
    /// The byte throttle.
    pub max_bytes_per_minute: Option<Size>,
    /// Where each write to the workspace gets a line.
    pub log_file: Option<PathBuf>,
    /// Log everything and throttle nothing.
    pub audit_mode: bool,
    /// The disk guard's floor, if not the default. 0 turns the guard off.
    pub min_free_space: Option<Size>,
    /// Commit writes to `refs/reins/RUN`.
    pub git_commit: bool,
    /// Refuse to start where the kernel lacks a protection.
    pub require_protections: bool,
    /// The most that one run saves for undo.
    pub max_saved_size: Size,
    /// How long saved contents are kept.
    pub keep_saved_days: u32,
    /// Where else records go.
    pub export: Vec<String>,
    /// A shell command that is given each question.
    pub notify_command: Option<String>,
    /// Variables to pass on, though they hold secrets.
    pub env: Vec<String>,
    /// The files of request rules.
    pub request_rules: Vec<PathBuf>,
    /// Variables whose values are put into requests to these hosts, and never given to the run.
    pub credentials: Vec<(String, Hosts)>,
    /// Where the values of those come from that are not in reins's own environment.
    pub credential_sources: Vec<(String, CredentialSource)>,
    /// Whether downloads from the user's package registries pass without a question.
    pub registries: bool,
    /// As `--isolate`.
    pub isolate: bool,
    /// As `--vm`. Commands are then those of a guest.
    pub vm: bool,
    /// As `--private-ports`.
    pub private_ports: bool,
    pub(crate) throttle_exempt: Vec<PathPattern>,
    pub(crate) tunnel: Vec<Hosts>,
    pub(crate) thresholds: Thresholds,
}

/// Where a credential's value is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CredentialSource {
    /// What this shell command prints.
    Command(String),
    /// The setting of the same name in this file.
    File(PathBuf),
}

impl Default for Settings {
    fn default() -> Self {
        let retention = Retention::default();
        Self {
            workspace: None,
            max_writes_per_minute: None,
            max_bytes_per_minute: None,
            log_file: None,
            audit_mode: false,
            min_free_space: None,
            git_commit: false,
            require_protections: false,
            max_saved_size: Size(retention.max_saved_size),
            keep_saved_days: retention.keep_saved_days,
            export: Vec::new(),
            notify_command: None,
            env: Vec::new(),
            request_rules: Vec::new(),
            credentials: Vec::new(),
            credential_sources: Vec::new(),
            registries: true,
            isolate: false,
            vm: false,
            private_ports: false,
            throttle_exempt: Vec::new(),
            tunnel: Vec::new(),
            thresholds: Thresholds { ask: 3.0, deny: 8.0 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub ask: f64,
    pub deny: f64,
}

impl Thresholds {
    pub fn verdict(self, score: f64) -> Verdict {
        if score > self.deny {
            Verdict::Deny
        } else if score >= self.ask {
            Verdict::Ask
        } else {
            Verdict::Allow
        }
    }
}
