//! The role that a program gets when it starts.

use std::path::{Component, Path};

use reins_model::{Action, Evidence, Principal, Role};

use super::install_scripts::Start;
use crate::command::{Command, caller_names};
use crate::config::roles::is_listed;
use crate::{Policy, Zone};

/// The process that makes an `exec`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    /// The one that reins started.
    First,
    /// One of its descendants.
    Descendant,
}

impl Policy {
    /// The role of the run's first process.
    pub fn first_role(&self) -> Role {
        if self.served_as.is_some() {
            Role::McpServer
        } else if self.profile.is_agent() {
            Role::Agent
        } else {
            Role::Command
        }
    }

    /// The role of the program that `exec` starts, if that has less authority than its caller.
    /// `variable` looks a name up in the program's environment.
    pub fn principal_for(
        &self,
        exec: &Action<'_>,
        starter: Starter,
        variable: &dyn Fn(&str) -> Option<String>,
        caller: &dyn Evidence,
    ) -> Option<Principal> {
        let Action::Exec { program, named, argv, cwd } = *exec else { return None };
        let role = caller.principal().role;
        let server_named =
            |name: &str| Principal { name: Some(name.into()), ..Principal::of(Role::McpServer) };
        if let Some(name) = &self.served_as
            && starter == Starter::First
            && *caller.principal() == Principal::of(Role::McpServer)
        {
            return Some(server_named(name));
        }
        // The host sees a guest's processes as one.
        if role == Role::InstallScript || self.settings.vm {
            return None;
        }
        let start = Start { program, named, argv, cwd, variable, caller };
        if let Some(script) = self.install_script(&start) {
            return Some(script);
        }
        if role != Role::Agent || starter == Starter::First {
            return None;
        }
        let servers = self.mcp_servers.iter().filter(|server| server.is_started_by(argv));
        if let Some(server) = servers.rev().max_by_key(|server| server.likeness(variable)) {
            return Some(server_named(&server.name));
        }
        if self.is_agent_again(&start) { None } else { Some(Principal::of(Role::Command)) }
    }

    /// Whether a launcher starts the agent, or the agent starts another process of its own.
    fn is_agent_again(&self, start: &Start<'_>) -> bool {
        if start.named == Path::new("/proc/self/exe") {
            return true;
        }
        // Later, the model could have put anything in the workspace or in scratch.
        let is_starting = !self.state.read().has_begun_work;
        // There is no telling an unknown agent from its launchers, and it has nothing of its own.
        if is_starting && self.profile.is_unknown_agent() {
            return true;
        }
        let command = Command::new(start.program, start.named, None, start.argv, start.cwd);
        let mut files = [start.program, start.named]
            .into_iter()
            .chain(command.script())
            .map(|file| start.cwd.join(file));
        let is_callers_own = |file: &Path| start.caller.program().as_deref() == Some(file);
        let is_trusted = |file: &Path| match self.zone(file) {
            _ if is_starting || is_callers_own(file) => true,
            Zone::Outside => true,
            Zone::Scratch => is_installed_with(file, start.caller),
            Zone::Workspace => false,
        };
        if files.any(|file| self.is_agents_program(&file) && is_trusted(&file)) {
            return true;
        }
        // npx starts it through a shell.
        let mut words = command.arguments.iter().flat_map(|word| word.split([' ', '"', '\'', '/']));
        is_starting
            && words.any(|word| self.profile.is_named_by(word))
            && caller_names(start.caller).iter().any(|name| is_listed("launcher", name))
    }

    /// Whether a file has the agent's name, or lies in its package or its installation.
    fn is_agents_program(&self, file: &Path) -> bool {
        let names = Vec::from_iter(file.iter().filter_map(|name| name.to_str()));
        let start = match names.iter().position(|name| *name == "node_modules") {
            Some(packages) => packages,
            // As in `claude/versions/2.1.0`.
            None if self.zone(file) == Zone::Outside => names.len().saturating_sub(3),
            None => names.len().saturating_sub(1),
        };
        names[start..].iter().any(|name| self.profile.is_named_by(name.trim_start_matches('@')))
    }
}

/// Whether `file` is among the packages that the caller's own script was installed with. An adapter
/// in npx's cache starts the agent from there for each session.
fn is_installed_with(file: &Path, caller: &dyn Evidence) -> bool {
    let packages = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let script = caller.arguments().into_iter().nth(1);
    let is_plain = file.components().all(|name| name != Component::ParentDir);
    is_plain
        && packages.zip(script).is_some_and(|(top, script)| Path::new(&script).starts_with(top))
}
