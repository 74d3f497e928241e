//! Adds what came of each action to the run's state.

use std::path::Path;
use std::time::Duration;

use reins_model::{Action, Change, Evidence, Peer, Role, canonical};

use super::judgement::Judgement;
use super::secret_files::MAX_CONFIG_BYTES;
use crate::command::{Command, caller_names, delegating_programs};
use crate::state::{Approval, insert_bounded};
use crate::{Policy, Zone};

const MAX_APPROVALS: usize = 256;

impl Policy {
    /// Called once an action has succeeded or been refused. Updates taint, ownership and rates.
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

    /// Whether the run has read a real token or password, which it could send anywhere.
    pub fn has_read_a_token(&self) -> bool {
        self.state.read().has_read_a_token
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
        // The agent needs these for its model. They are watched for, but taint nothing.
        if evidence.principal().role == reins_model::Role::Agent
            && self.provider_files.iter().any(|file| path.starts_with(file))
        {
            return self.state.write().secrets_read.add(values);
        }
        let reader = evidence.lineage().first().copied();
        let outputs = evidence.outputs();
        let mut state = self.state.write();
        state.has_read_a_secret = true;
        // A key is read to log in with, which a decrypted connection would prevent.
        let is_key = content.trim_ascii_start().starts_with(b"-----BEGIN");
        state.has_read_a_token |= !values.is_empty() && !is_key;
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
        self.observe_worktrees(action, evidence);
        self.observe_new_name(action, path);
        let is_new_file = matches!(
            action,
            Action::Write { change: Change::Create, .. }
                | Action::Rename { is_directory: false, .. }
        );
        if is_new_file && self.role_places.is_private_to_agent(path) {
            let is_agent = evidence.principal().role == Role::Agent;
            let made = &mut self.state.write().made_in_agent_state;
            if is_agent {
                made.remove(path);
            } else {
                insert_bounded(made, path.to_owned());
            }
        }
        let writes_bytes =
            matches!(action, Action::Write { change: Change::Create | Change::Content, .. });
        let by_tainted = writes_bytes
            && !canonical::is_within(path, "/dev")
            && self.state.read().is_tainted(evidence);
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
                && canonical::name(path) == reins_git::DOT_GIT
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
