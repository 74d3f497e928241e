//! Tells the model's commands from the programs that they start, and from the agent's own.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_agents::shell;
use reins_model::{Action, ProcessId, Record, Role, text};
use reins_policy::is_shell;

use crate::decide::RunContext;

const MAX_REMEMBERED_SHELLS: usize = 256;
const MAX_COMMAND_BYTES: usize = 2000;

pub struct Commands {
    run: Arc<RunContext>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The shells that read commands from their input, and the run's first process if it is a shell.
    sessions: VecDeque<i32>,
    /// The latest shells that ran a script. What they start is part of that script.
    scripts: VecDeque<ProcessId>,
    /// The latest children of a first process that is a shell.
    children: VecDeque<i32>,
}

impl Commands {
    pub fn new(run: Arc<RunContext>) -> Self {
        Self { run, state: Mutex::default() }
    }

    /// If the action starts a command, adds that to its record.
    pub fn label(&self, action: &Action<'_>, record: &mut Record<'_>) {
        let Action::Exec { program, argv, .. } = *action else { return };
        let RunContext { tree, policy, .. } = &*self.run;
        // A launcher's shell, as that of npx, is on the way to the agent and holds all its commands.
        if record.role == Some(Role::Agent) && record.pid != tree.command {
            return;
        }
        let lineage = || tree.lineage(record.pid).unwrap_or_default();
        // Under `--vm`, the host's processes only keep the guest going.
        if !policy.settings.vm
            && let Some(command) = self.started_among(tree.command, &lineage, record, program, argv)
        {
            record.set_command(command);
        }
    }

    /// The command that this `execve` starts, if it starts one. That is:
    ///
    /// - the script of a `sh -c` that is under no other, without the agent's wrapper;
    /// - a child of a shell session;
    /// - where the run has no agent's profile, the first process and each of its children.
    ///
    /// `first` is the run's first process, and `lineage` the caller's.
    pub fn started_among(
        &self,
        first: i32,
        lineage: &dyn Fn() -> Vec<ProcessId>,
        exec: &Record<'_>,
        program: &Path,
        argv: &[OsString],
    ) -> Option<String> {
        let runs_shell = program.file_name().is_some_and(|name| is_shell(&name.to_string_lossy()));
        let is_agent = self.run.policy.profile.is_agent();
        let mut state = self.state.lock();
        if exec.pid == first {
            state.sessions.clear();
            if runs_shell {
                state.sessions.push_front(exec.pid);
            }
            return if is_agent { None } else { Some(exec.target.to_string()) };
        }
        let is_direct = exec.parent.is_some_and(|parent| {
            state.sessions.contains(&parent) || (!is_agent && parent == first)
        });
        if !is_agent && state.sessions.contains(&first) {
            // A shell may become its script's last program, which is no new command.
            if !is_direct || state.children.contains(&exec.pid) {
                return None;
            }
            remember(&mut state.children, exec.pid);
            return Some(exec.target.to_string());
        }
        if !is_direct && !runs_shell {
            return None;
        }

        let lineage = lineage();
        if lineage.iter().any(|process| state.scripts.contains(process)) {
            return None;
        }
        let script = if runs_shell { shell::script_of(argv) } else { None };
        if runs_shell && script.is_none() && !is_direct {
            if is_agent && shell::reads_its_input(argv) {
                remember(&mut state.sessions, exec.pid);
            }
            return None;
        }
        remember(&mut state.scripts, *lineage.first()?);
        drop(state);
        match script {
            Some(script) => self.command_in(&argv[0].to_string_lossy(), &script.to_string_lossy()),
            None => Some(exec.target.to_string()),
        }
    }

    fn command_in(&self, shell: &str, script: &str) -> Option<String> {
        if reins_agents::is_hook_command(script) {
            return None;
        }
        let command = self.run.policy.profile.command_in(shell, script)?;
        Some(text::shortened(&self.run.policy.redact(&command), MAX_COMMAND_BYTES).into_owned())
    }
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    latest.truncate(MAX_REMEMBERED_SHELLS);
    latest.push_front(item);
}
