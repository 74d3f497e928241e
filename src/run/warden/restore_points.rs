//! Tells the commands that an agent starts from the programs that those commands start.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;

use parking_lot::Mutex;
use reins_audit::Record;
use reins_policy::{ProcessId, is_shell};
use reins_supervisor::Tree;

const MOST_COMMANDS: usize = 256;

#[derive(Default)]
pub struct RestorePoints(Mutex<State>);

#[derive(Default)]
struct State {
    agent_is_a_shell: bool,
    shell_commands: VecDeque<ProcessId>,
}

impl RestorePoints {
    /// A command is a child of the run's first process, or a `sh -c` that is under no other. The
    /// second kind covers agents that start through a launcher.
    pub fn starts_command(
        &self,
        tree: &Tree,
        exec: &Record<'_>,
        program: &Path,
        argv: &[OsString],
    ) -> bool {
        let runs_shell = program.file_name().is_some_and(|name| is_shell(&name.to_string_lossy()));
        let mut state = self.0.lock();
        if exec.pid == tree.command {
            state.agent_is_a_shell = runs_shell;
            return true;
        }
        let has_script =
            argv.iter().take(4).any(|word| word == "-c" || word == "-lc" || word == "-ec");
        let is_child = exec.parent == Some(tree.command);
        if state.agent_is_a_shell {
            return is_child;
        }
        if !(is_child || runs_shell && has_script) {
            return false;
        }
        let lineage = tree.lineage(exec.pid).unwrap_or_default();
        if lineage.iter().any(|process| state.shell_commands.contains(process)) {
            return false;
        }
        state.shell_commands.truncate(MOST_COMMANDS);
        lineage
            .first()
            .filter(|_| runs_shell)
            .into_iter()
            .for_each(|process| state.shell_commands.push_front(*process));
        true
    }
}
