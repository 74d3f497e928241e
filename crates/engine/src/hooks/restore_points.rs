//! Tells the commands that an agent starts from the programs that those commands start.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_audit::Record;
use reins_policy::{ProcessId, is_shell};
use reins_supervisor::Tree;

const MAX_SHELL_COMMANDS: usize = 256;

pub struct RestorePoints {
    tree: Arc<Tree>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    agent_is_a_shell: bool,
    /// The latest shells that ran a command for the agent.
    shell_commands: VecDeque<ProcessId>,
}

impl RestorePoints {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, state: Mutex::default() }
    }

    /// A command is a child of the run's first process, or a `sh -c` that is under no other. The
    /// second kind covers agents that start through a launcher.
    pub fn starts_command(&self, exec: &Record<'_>, program: &Path, argv: &[OsString]) -> bool {
        let runs_shell = program.file_name().is_some_and(|name| is_shell(&name.to_string_lossy()));
        let mut state = self.state.lock();
        if exec.pid == self.tree.command {
            state.agent_is_a_shell = runs_shell;
            return true;
        }
        let is_child = exec.parent == Some(self.tree.command);
        if state.agent_is_a_shell {
            return is_child;
        }
        let has_script =
            argv.iter().take(4).any(|word| word == "-c" || word == "-lc" || word == "-ec");
        let runs_script = runs_shell && has_script;
        if !is_child && !runs_script {
            return false;
        }
        let lineage = self.tree.lineage(exec.pid).unwrap_or_default();
        if lineage.iter().any(|process| state.shell_commands.contains(process)) {
            return false;
        }
        if runs_shell && let Some(process) = lineage.first() {
            state.shell_commands.truncate(MAX_SHELL_COMMANDS);
            state.shell_commands.push_front(*process);
        }
        true
    }
}
