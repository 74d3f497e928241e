//! What each agent needs in order to work. A profile is a YAML file: one of those in
//! data/profiles, or one in the user's configuration folder.

mod acp;
mod command_line;
mod commands;
mod editor;
mod hosts;
mod load;
mod login;
mod provider;
mod settings_keys;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use reins_agents::Dialect;
use reins_model::{Evidence, Verdict, wildcard};
use serde::Deserialize;

pub(crate) use self::settings_keys::SettingsKeys;
use crate::command::caller_names;
use crate::pattern::Anchors;
use crate::rules::CompiledRule;

const GENERIC: &str = "generic";

/// One agent's needs. docs/agents.md explains each key.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// What `--profile` calls it.
    #[serde(skip)]
    pub name: &'static str,
    /// The built-in profile that it adds to.
    extends: Option<String>,
    /// The program that `reins NAME` starts, if that is not NAME.
    program: Option<String>,
    /// Ways to turn its own prompts or sandbox off. `reins NAME` uses the first.
    unprompted: Vec<String>,
    /// Flags by which the user picks a mode, each with what is then added in place of `unprompted`.
    modes: BTreeMap<String, String>,
    /// Why those should be off.
    note: Option<String>,
    /// More arguments for `reins NAME`.
    arguments: Vec<String>,
    /// Subcommands that start a session. Added flags go after them.
    sessions: Vec<String>,
    /// Subcommands that start none, and are given no flags.
    subcommands: Vec<String>,
    /// Flags that give it another folder to work in. One that ends in `...` takes several words.
    folder_flags: Vec<String>,
    /// The arguments that resume the latest session.
    resume_latest: Option<String>,
    /// The arguments that resume the session whose id stands for `{}`.
    resume_session: Option<String>,
    /// Variables to set, unless the user has set them.
    pub environment: BTreeMap<String, String>,
    /// How to give it hooks.
    pub hooks: Option<Dialect>,
    /// How it speaks the Agent Client Protocol, if it does.
    pub acp: Option<acp::Acp>,
    /// Its own files, which it may read and change.
    pub(crate) state: Vec<String>,
    /// What its commands may read of those. `{project}` is the workspace's path with `-` for each sign.
    pub(crate) shared: Vec<String>,
    /// Where its settings list MCP servers.
    pub(crate) mcp_settings: settings_keys::SettingsKeys,
    /// Flags that give it more MCP servers, as a file or as JSON.
    mcp_flags: Vec<String>,
    /// The MCP server of its extension in an editor.
    pub editor_server: Option<EditorServer>,
    /// The secret variables that it is given.
    pub(crate) variables: Vec<String>,
    /// Its keys and logins, which it gets as placeholders.
    pub login: login::Login,
    /// Its model hosts.
    hosts: Vec<String>,
    /// Variables that name another model host.
    base_urls: Vec<String>,
    /// Settings that name another model host.
    base_url_settings: settings_keys::SettingsKeys,
    /// Tables in its settings that give it more variables.
    variable_settings: settings_keys::SettingsKeys,
    /// More hosts, for when a variable is set. `$NAME` in one stands for a variable's value.
    hosts_if_set: BTreeMap<String, Vec<String>>,
    /// For when a variable is set, the cloud provider's credentials that it may read.
    credentials_if_set: BTreeMap<String, Credentials>,
    /// Where its settings give it more folders to work in.
    folder_settings: settings_keys::SettingsKeys,
    /// What it tries by itself and can do without, as `KIND:PATTERN`.
    pub(crate) declined: Vec<String>,
    /// The same for any program of the run, until the first prompt or command.
    pub(crate) declined_at_start: Vec<String>,
    /// Folders whose sockets it may reach only if this run bound them.
    pub(crate) private_sockets: Vec<String>,
    /// How to move its files out of the home folder itself, for `--reads kernel`.
    pub(crate) relocate: Option<Relocation>,
    /// How it wraps the model's shell commands.
    shell_wrappers: Vec<commands::Wrapper>,
    /// The shell that it runs its own scripts with, if the model's have another.
    background_shell: Option<String>,
    /// The shell commands that it runs for itself, as wildcard patterns.
    background_scripts: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Relocation {
    pub variable: String,
    pub to: String,
}

/// A cloud provider's files. Each is a path, or `$NAME` for the path in a variable.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Credentials {
    read: Vec<String>,
    /// Where the provider's library saves the tokens that it has refreshed.
    write: Vec<String>,
}

/// An MCP server that an editor runs, so that its tools act outside the run.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EditorServer {
    /// What rules call it.
    pub name: String,
    /// The HTTP header by which the agent logs in to it.
    pub header: String,
    /// The tools that only show something to the user, or tell what is shown.
    pub harmless_tools: Vec<String>,
}

impl Profile {
    /// The agent's program.
    pub fn program(&self) -> &str {
        self.program.as_deref().unwrap_or(self.name)
    }

    /// Whether it describes an agent, and not just any program.
    pub fn is_agent(&self) -> bool {
        self.name != GENERIC
    }

    /// The model's command in a script for `SHELL -c`. `None` if the script is the agent's own.
    pub fn command_in(&self, shell: &str, script: &str) -> Option<String> {
        if self.background_shell.as_deref() == Some(shell)
            || self.background_scripts.iter().any(|pattern| wildcard(pattern, script))
        {
            return None;
        }
        Some(self.wrapped_command(script).unwrap_or_else(|| script.trim().to_owned()))
    }

    /// The command in a script, if that is one of the agent's wrappers.
    pub fn wrapped_command(&self, script: &str) -> Option<String> {
        let command = self.shell_wrappers.iter().find_map(|wrapper| wrapper.unwrap(script))?;
        Some(command.trim().to_owned())
    }

    /// Whether the caller is the agent: by its name, or as a script in the agent's package.
    pub(crate) fn is_caller(&self, evidence: &dyn Evidence) -> bool {
        let names = caller_names(evidence);
        if names.iter().any(|name| self.is_named_by(name)) {
            return true;
        }
        let arguments = evidence.arguments();
        let script = arguments.iter().skip(1).map(Path::new).find(|word| word.is_absolute());
        let package = script
            .iter()
            .flat_map(|script| script.iter().skip_while(|name| *name != "node_modules"));
        let mut folders = package.filter_map(|name| name.to_str());
        names.iter().any(|name| name == "node") && folders.any(|name| self.is_named_by(name))
    }

    /// Whether a program or package of this name is the agent, as `claude-code@2` is Claude.
    pub(crate) fn is_named_by(&self, name: &str) -> bool {
        let program = self.program().rsplit('/').next().unwrap_or_default();
        name == program || stem(name) == program
    }
}

/// Compiles a list of what an agent can do without.
pub(crate) fn compile_declined(
    texts: &[String],
    anchors: &Anchors,
) -> Result<Vec<CompiledRule>, String> {
    texts.iter().map(|text| CompiledRule::typed(Verdict::Deny, text.parse()?, anchors)).collect()
}

/// The program that `command` starts, then the one that it starts if it is a launcher, and so on.
fn program_names(command: &[OsString]) -> Vec<String> {
    let program = Path::new(command.first().map_or("".as_ref(), OsString::as_os_str));
    let command = crate::command::Command::new(program, program, None, command, program);
    command.invocations().map(|(name, _)| name.to_owned()).collect()
}

fn stem(name: &str) -> &str {
    name.split(['-', '@', '.']).next().unwrap_or(name)
}
