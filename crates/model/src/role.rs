//! Who acts: the role of a process, which decides how much authority it has.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

/// The job of a process, from the least authority to the most. Its descendants inherit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// What a package manager runs for a dependency.
    InstallScript,
    /// All that has no other role.
    Command,
    /// What the agent starts from its MCP settings.
    McpServer,
    /// The program that reins started with an agent's profile.
    Agent,
}

impl Role {
    const ALL: [Self; 4] = [Self::Agent, Self::Command, Self::InstallScript, Self::McpServer];

    /// The word used in rules and records.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InstallScript => "install-script",
            Self::Command => "command",
            Self::McpServer => "mcp-server",
            Self::Agent => "agent",
        }
    }

    /// How a person is told of a process with this role and package or server.
    pub fn phrase(self, name: Option<&str>) -> String {
        match (self, name) {
            (Self::InstallScript, Some(package)) => format!("{package}'s install script"),
            (Self::InstallScript, None) => "an install script".into(),
            (Self::McpServer, Some(server)) => format!("the MCP server {server}"),
            (Self::McpServer, None) => "an MCP server".into(),
            (Self::Command, _) => "a command".into(),
            (Self::Agent, _) => "the agent".into(),
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().replace(['_', ' '], "-");
        let role = Self::ALL.into_iter().find(|role| role.as_str().eq_ignore_ascii_case(&word));
        role.ok_or_else(|| format!("`{text}` is not agent, command, install-script or mcp-server"))
    }
}

/// A role, and on whose behalf it is played.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal {
    /// Its role.
    pub role: Role,
    /// The package of an install script, or the name of an MCP server.
    pub name: Option<String>,
    /// Where an install script builds.
    pub folders: Vec<PathBuf>,
}

impl Principal {
    /// One with no name and no folders.
    pub fn of(role: Role) -> Self {
        Self { role, name: None, folders: Vec::new() }
    }

    /// An ordinary command. It also stands for a caller that there is none of.
    pub fn command() -> Arc<Self> {
        static COMMAND: LazyLock<Arc<Principal>> =
            LazyLock::new(|| Principal::of(Role::Command).into());
        COMMAND.clone()
    }

    /// The package, if it is an install script.
    pub fn package(&self) -> Option<&str> {
        if self.role == Role::InstallScript { self.name.as_deref() } else { None }
    }

    /// Its name, if it is an MCP server.
    pub fn server(&self) -> Option<&str> {
        if self.role == Role::McpServer { self.name.as_deref() } else { None }
    }

    /// Whether it may signal, trace or read a process of `other`.
    pub fn may_reach(&self, other: &Self) -> bool {
        self.role > other.role || self.role == other.role && self.name == other.name
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.role.phrase(self.name.as_deref()))
    }
}
