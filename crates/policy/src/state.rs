//! What a run has done so far. Filters read it; only [`Policy::observe`] changes it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reins_model::{Action, Change, Endpoint, Evidence, Peer, ProcessId};

use crate::command::{Command, caller_names};
use crate::filters::delegating_programs;
use crate::own_servers::OwnServers;
use crate::secret_files::{MAX_CONFIG_BYTES, OwnSecrets};
use crate::secrets::Watchlist;
use crate::{Judgement, Policy, Zone};

/// Bounds each set, so that memory stays flat however long the run.
const MAX_REMEMBERED: usize = 20_000;
const MAX_APPROVALS: usize = 256;

#[derive(Default)]
pub struct State {
    pub secrets_read: Watchlist,
    pub has_read_a_secret: bool,
    /// The files that the run has been given a masked copy or a draft of.
    pub masked_files: HashSet<PathBuf>,
    /// Each with the hash of its content. This is only a cache, which judging may add to.
    pub settings_without_token: HashSet<(PathBuf, [u8; 32])>,
    tainted_processes: HashSet<ProcessId>,
    pub tainted_files: HashSet<PathBuf>,
    pub own_secrets: OwnSecrets,
    pub own_servers: OwnServers,
    /// What the run made in hidden and state folders. Under a new state folder, only that is listed.
    pub made_outside: HashSet<PathBuf>,
    /// The working trees in the workspace whose `.git` directory the run made.
    new_repositories: HashSet<PathBuf>,
    reached: HashSet<String>,
    pub refused_destinations: HashSet<String>,
    /// The programs that a person let start, so that their next step is not asked about again.
    approved: Vec<Approval>,
    pub allowed_actions: u64,
    pub has_changed_outside: bool,
    pub outside_changes: Rate,
    pub connections: Rate,
    pub bytes_sent: Rate,
}

struct Approval {
    process: ProcessId,
    program: String,
    arguments: Vec<String>,
    is_wrapped: bool,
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

    fn add(&mut self, amount: f64, now: Duration) {
        *self = Self { level: self.per_minute(now) + amount, at: now };
    }
}

pub fn insert_bounded<T: std::hash::Hash + Eq>(set: &mut HashSet<T>, item: T) {
    if set.len() < MAX_REMEMBERED {
        set.insert(item);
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

impl Policy {
    /// Reports what came of a judged action.
    pub fn observe(
        &self,
        action: &Action<'_>,
        judgement: &Judgement,
        allowed: bool,
        evidence: &dyn Evidence,
    ) {
        if allowed {
            self.observe_servers(action, judgement, evidence);
        }
        match (*action, allowed) {
            (Action::Connect { to, peer: Peer::Outside }, false) => {
                insert_bounded(&mut self.state.write().refused_destinations, to.to_string());
            }
            (Action::Connect { to, peer: Peer::Outside }, true) => {
                let mut state = self.state.write();
                insert_bounded(&mut state.reached, to.to_string());
                state.connections.add(1.0, evidence.elapsed());
            }
            (_, false) => {}
            (Action::Read { path }, _) if judgement.recorded => self.observe_read(path, evidence),
            (Action::Exec { program, named, argv, cwd }, _)
                if judgement.score >= self.settings.thresholds.ask =>
            {
                self.observe_approval(&Command::new(program, named, None, argv, cwd), evidence);
            }
            _ => self.observe_change(action, evidence),
        }
    }

    /// Reports bytes that left in an inspected request.
    pub fn observe_sent(&self, bytes: u64, now: Duration) {
        self.state.write().bytes_sent.add(bytes as f64, now);
    }

    fn observe_read(&self, path: &Path, evidence: &dyn Evidence) {
        let is_derived = self.state.read().tainted_files.contains(path)
            || self.canary_files.iter().any(|file| file == path);
        if !is_derived && self.unseen_secret(path, evidence).is_none() {
            return;
        }
        // A tool that uses its own credential is not stealing it.
        let owners = self.layout.store(path).map_or("", |mark| mark.owners);
        if !owners.is_empty()
            && caller_names(evidence)
                .iter()
                .any(|name| owners.split(' ').any(|owner| owner == name))
        {
            return;
        }
        let content = if is_derived { None } else { evidence.content(path, MAX_CONFIG_BYTES) };
        let content = content.unwrap_or_default();
        let mut values = self.secrets.values_in(&String::from_utf8_lossy(&content));
        values.extend(self.secret_readings(path, &content));
        let reader = evidence.lineage().first().copied();
        let outputs = evidence.outputs();
        let mut state = self.state.write();
        state.has_read_a_secret = true;
        state.secrets_read.add(values);
        for output in outputs {
            insert_bounded(&mut state.tainted_files, output);
        }
        if let Some(reader) = reader {
            insert_bounded(&mut state.tainted_processes, reader);
        }
    }

    fn observe_approval(&self, command: &Command<'_>, evidence: &dyn Evidence) {
        let Some(&process) = evidence.lineage().first() else { return };
        let delegates = delegating_programs();
        let mut state = self.state.write();
        for (program, arguments) in command.invocations() {
            let is_wrapped = arguments.len() < command.arguments.len();
            if is_wrapped || delegates.contains(&program) {
                let arguments = arguments.iter().map(|word| word.to_string()).collect();
                state.approved.push(Approval {
                    process,
                    program: program.to_owned(),
                    arguments,
                    is_wrapped,
                });
            }
        }
        let excess = state.approved.len().saturating_sub(MAX_APPROVALS);
        state.approved.drain(..excess);
    }

    fn observe_change(&self, action: &Action<'_>, evidence: &dyn Evidence) {
        if matches!(action, Action::Read { .. }) {
            return;
        }
        let Some(path) = action.path() else { return };
        self.observe_secret_file(action, path, evidence);
        self.observe_new_name(action, path);
        let writes_bytes =
            matches!(action, Action::Write { change: Change::Create | Change::Content, .. });
        let by_tainted =
            writes_bytes && !path.starts_with("/dev") && self.state.read().is_tainted(evidence);
        let from_secret = action.source().is_some_and(|from| self.is_secret_file(from, evidence));
        let mut state = self.state.write();
        state.allowed_actions += 1;
        if self.zone(path) == Zone::Outside {
            state.has_changed_outside = true;
            state.outside_changes.add(1.0, evidence.elapsed());
        }
        if by_tainted
            || from_secret
            || action.source().is_some_and(|from| state.tainted_files.contains(from))
        {
            insert_bounded(&mut state.tainted_files, path.to_owned());
        }
    }

    fn is_below_workspace(&self, folder: &Path) -> bool {
        self.settings
            .workspace
            .as_deref()
            .is_some_and(|workspace| folder != workspace && folder.starts_with(workspace))
    }

    fn observe_new_name(&self, action: &Action<'_>, path: &Path) {
        let is_new = match action {
            Action::Write { change, .. } => matches!(
                change,
                Change::Create | Change::CreateDirectory | Change::CreateSymlink { .. }
            ),
            Action::Delete { .. } => false,
            _ => true,
        };
        if self.zone(path) != Zone::Outside {
            // Making the workspace's own `.git` anew must not free the scripts that it has.
            if matches!(action, Action::Write { change: Change::CreateDirectory, .. })
                && path.ends_with(".git")
                && let Some(top) = path.parent()
                && self.is_below_workspace(top)
            {
                insert_bounded(&mut self.state.write().new_repositories, top.to_owned());
            }
            return;
        }
        let is_tools =
            self.layout.state_folders.get(path).is_some() || self.is_hidden_in_home(path);
        if is_new && is_tools && !self.has_made(path) {
            insert_bounded(&mut self.state.write().made_outside, path.to_owned());
        } else if matches!(action, Action::Delete { .. }) {
            self.state.write().made_outside.remove(path);
        }
    }
}
