//! How an agent is started for an editor.

use std::ffi::OsString;

use super::{Profile, program_names};
use crate::Places;

/// The profile of an editor's agent that has none. It has no state and no hosts of its own.
const UNKNOWN_AGENT: &str = "agent";

impl Profile {
    /// What `reins acp NAME ARGUMENTS` runs. An error says what is missing.
    pub fn acp_command(
        &self,
        arguments: &[OsString],
        places: &Places,
    ) -> Result<Vec<OsString>, String> {
        let name = self.name;
        let Some(acp) = &self.acp else {
            return Err(format!("{name} does not speak the Agent Client Protocol"));
        };
        let own = acp.arguments.iter().map(OsString::from);
        let arguments = Vec::from_iter(own.chain(arguments.iter().cloned()));
        let Some(adapter) = &acp.adapter else { return Ok(self.command(&arguments)) };
        let start = match &acp.package {
            Some(package) if places.program(adapter).is_none() => {
                places.program("npx").ok_or_else(|| {
                    format!(
                        "{name} needs its adapter: install Node.js, then `npm install -g {package}`"
                    )
                })?;
                vec!["npx", "--yes", package]
            }
            _ => vec![adapter.as_str()],
        };
        Ok(start.into_iter().map(OsString::from).chain(arguments).collect())
    }

    /// Whether `command` starts the agent's adapter, directly or after a launcher.
    pub fn is_adapter(&self, command: &[OsString]) -> bool {
        let Some(adapter) = self.acp.as_ref().and_then(|acp| acp.adapter.as_ref()) else {
            return false;
        };
        program_names(command).iter().any(|name| name.split('@').next() == Some(adapter))
    }

    /// Whether `PATH` has the agent, or its adapter.
    pub fn is_installed(&self, places: &Places) -> bool {
        let adapter = self.acp.as_ref().and_then(|acp| acp.adapter.as_deref());
        adapter.into_iter().chain([self.program()]).any(|name| places.program(name).is_some())
    }

    /// Whatever an editor starts is an agent, and so its commands and servers have their own roles.
    pub(crate) fn prepare_for_editor(&mut self) {
        if !self.is_agent() {
            self.name = UNKNOWN_AGENT;
        }
        let Some(acp) = &self.acp else { return };
        self.declined.extend_from_slice(&acp.declined);
        for (name, value) in &acp.environment {
            self.environment.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    /// Whether it is an editor's agent whose program reins would not recognise.
    pub(crate) fn is_unknown_agent(&self) -> bool {
        self.name == UNKNOWN_AGENT
    }
}
