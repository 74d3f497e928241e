//! The MCP servers in the agent's settings when the run starts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reins_model::HostPort;
use serde_json::Value;

use super::places::Places;
use crate::profile::{Profile, SettingsKeys};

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
        for file in files.iter().flat_map(|file| files_like(file)) {
            let mut lists = profile.mcp_settings.values_in(&file);
            // A plugin's may list its servers at the top.
            if lists.is_empty() && file.ends_with(".mcp.json") {
                lists =
                    SettingsKeys { files: Vec::new(), keys: vec![String::new()] }.values_in(&file);
            }
            for entries in lists {
                servers.extend(Self::each_in(entries, &file));
            }
        }
        servers
    }

    /// The servers that an editor gives its agent.
    pub fn of_editor(entries: &serde_json::Map<String, Value>, places: &Places) -> Vec<Self> {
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

    /// The servers of the agent's own flags in `command`.
    pub(crate) fn given(profile: &Profile, command: &[OsString], places: &Places) -> Vec<Self> {
        let keys = SettingsKeys { files: Vec::new(), keys: vec!["mcpServers".into()] };
        let mut servers = Vec::new();
        for config in profile.mcp_configs(command) {
            let text = config.to_string_lossy();
            let (file, lists) = match serde_json::from_str::<Value>(&text) {
                Ok(inline) => (places.current.clone(), vec![inline["mcpServers"].clone()]),
                Err(_) => {
                    // Copilot writes `@` before the name of a file.
                    let file = places.current.join(text.trim_start_matches('@'));
                    (file.clone(), keys.values_in(&file))
                }
            };
            servers.extend(lists.into_iter().flat_map(|entries| Self::each_in(entries, &file)));
        }
        servers
    }

    fn each_in(entries: Value, file: &Path) -> Vec<Self> {
        let Value::Object(entries) = entries else { return Vec::new() };
        entries
            .into_iter()
            .map(|(name, entry)| Self { name, file: file.to_owned(), entry })
            .collect()
    }

    /// How well a program's environment fits the entry's, to tell apart servers with one command.
    /// It counts the bytes that agree, since a secret in a value may be masked.
    pub(crate) fn likeness(&self, variable: &dyn Fn(&str) -> Option<String>) -> isize {
        let tables = ["env", "environment"].iter().filter_map(|key| self.entry[key].as_object());
        let score = |(name, listed): (&String, &Value)| {
            let Some(given) = variable(name) else { return -1 };
            let listed = listed.as_str().unwrap_or_default();
            let agreeing = listed.bytes().zip(given.bytes()).filter(|(one, other)| one == other);
            agreeing.count() as isize + isize::from(listed == given)
        };
        tables.flatten().map(score).sum()
    }

    /// The host of a remote server, and the path of its URL unless a variable is left in that.
    pub fn address(&self, places: &Places) -> Option<(HostPort, Option<String>)> {
        let url = ["httpUrl", "url"].iter().find_map(|key| self.entry.get(key)?.as_str())?;
        let url = with_variables(url, places);
        let (scheme, rest) = url.split(['?', '#']).next()?.split_once("://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host = HostPort::from_url(&format!("{}://{authority}", scheme.replace("ws", "http")))?;
        Some((host, (!path.contains(['$', '{'])).then(|| format!("/{path}"))))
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

/// Fills in `${NAME}`, `${NAME:-DEFAULT}`, `{env:NAME}` and `$NAME`, where there is a value.
fn with_variables(text: &str, places: &Places) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:\$\{|\{env:)([0-9A-Za-z_]+)(?::-([^}]*))?\}|\$([0-9A-Za-z_]+)")
            .expect("a valid pattern")
    });
    let value = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(3)).map_or("", |name| name.as_str());
        let default = found.get(2).map_or(&found[0], |default| default.as_str());
        places.variable(name).and_then(|value| value.to_str()).unwrap_or(default).to_owned()
    };
    VARIABLE.replace_all(text, value).into_owned()
}

/// The paths that a pattern stands for, in which a whole name may be `*`.
fn files_like(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for name in pattern {
        if name == "*" {
            let entries = paths.iter().filter_map(|folder| folder.read_dir().ok()).flatten();
            paths = entries.flatten().map(|entry| entry.path()).collect();
        } else {
            paths.iter_mut().for_each(|path| path.push(name));
        }
    }
    paths
}
