//! The database servers that a run has started or used.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use reins_model::ProcessId;

use crate::command::Command;

#[derive(Default)]
pub struct OwnServers {
    /// Where the run's database servers listen. Any other listener may be a tunnel to someone else's.
    pub addresses: HashSet<String>,
    /// The servers outside the run to which a statement has been judged.
    pub inspected: HashSet<String>,
    pub deferred: Vec<Arc<Deferred>>,
}

/// A destructive command that is running, and has not been judged as one.
pub struct Deferred {
    pub process: ProcessId,
    pub program: PathBuf,
    pub named: PathBuf,
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
}

impl Deferred {
    pub fn command(&self) -> Command<'_> {
        let mut command = Command::new(&self.program, &self.named, None, &self.argv, &self.cwd);
        command.is_running = true;
        command
    }
}

impl OwnServers {
    pub fn exist(&self) -> bool {
        !self.addresses.is_empty() || !self.inspected.is_empty()
    }
}
