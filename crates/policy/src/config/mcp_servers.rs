//! The MCP servers in the agent's settings when the run starts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::places::Places;
use crate::profile::Profile;

/// One entry of those settings.
#[derive(Clone, Debug)]
pub struct McpServer {
    /// What the settings call it.
    pub name: String,
    /// The settings file.
    pub file: PathBuf,
    /// All that the file says about it.
    pub entry: Value,
}

impl McpServer {
    /// A relative name of a settings file starts at the current directory, and at the workspace.
    pub(crate) fn list(profile: &Profile, places: &Places, workspace: &Path) -> Vec<Self> {
        let spelled = profile.mcp_settings.files.iter().flat_map(|file| places.spellings(file));
        let mut files = Vec::from_iter(
            spelled.flat_map(|file| [places.current.join(&file), workspace.join(file)]),
        );
        files.dedup();
        let mut servers = Vec::new();
        for file in files {
            for entries in profile.mcp_settings.values_in(&file) {
                let Value::Object(entries) = entries else { continue };
                servers.extend(entries.into_iter().map(|(name, entry)| Self {
                    name,
                    file: file.clone(),
                    entry,
                }));
            }
        }
        servers
    }

    pub(crate) fn of_editor(
        entries: &serde_json::Map<String, Value>,
        places: &Places,
    ) -> Vec<Self> {
        let server = |(name, entry): (&String, &Value)| Self {
            name: name.clone(),
            file: Self::editors_file(places),
            entry: entry.clone(),
        };
        entries.iter().map(server).collect()
    }

    /// Stands for the settings of an editor, which reins never sees. No run can make this file.
    pub fn editors_file(places: &Places) -> PathBuf {
        places.state.join("editor.json")
    }

    /// Its program and arguments. Empty for a remote server.
    pub fn command(&self) -> Vec<&str> {
        let parts = ["command", "args"].into_iter().filter_map(|key| self.entry.get(key));
        let words = parts
            .flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
        words.filter_map(Value::as_str).collect()
    }

    /// Whether `argv` is its command, where a variable or a masked secret may stand for anything.
    pub fn is_started_by(&self, argv: &[OsString]) -> bool {
        let command = self.command();
        let (Some(program), Some(started)) = (command.first(), argv.first()) else { return false };
        let fits = |(listed, given): (&&str, &OsString)| {
            given == listed
                || listed.contains('$')
                || listed.contains("{env:")
                || given.to_string_lossy().contains(reins_secrets::MARKER)
        };
        Path::new(program).file_name() == Path::new(started).file_name()
            && command.len() == argv.len()
            && command.iter().zip(argv).skip(1).all(fits)
    }
}
