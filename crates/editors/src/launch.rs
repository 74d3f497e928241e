//! What a relay starts for each run.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use reins_policy::{Places, Profile};
use serde_json::{Map, Value};

/// The agent, and how to supervise it.
pub struct Launch {
    /// The options of `reins exec`.
    pub options: Vec<OsString>,
    /// The agent's command.
    pub command: Vec<OsString>,
    /// Its profile.
    pub profile: Profile,
    /// Where the relay was started.
    pub places: Places,
}

/// What a session needs of its run, and which cannot change once that has started.
#[derive(Clone, Default)]
pub struct Workspace {
    pub folder: PathBuf,
    pub added_folders: Vec<PathBuf>,
    /// The editor's MCP servers by name, as an agent's settings would list them.
    pub servers: Map<String, Value>,
}

impl Workspace {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// Whether a run that was started for this can take a session that wants `other`.
    pub fn can_serve(&self, other: &Self) -> bool {
        self.folder == other.folder
            && self.added_folders == other.added_folders
            && other.servers.iter().all(|(name, entry)| self.servers.get(name) == Some(entry))
    }
}

/// This program, to be run in `folder`.
pub fn reins_in(folder: &Path) -> io::Result<Command> {
    // An upgrade may have replaced the file while the editor was open.
    let path = std::env::current_exe()?;
    let path =
        path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(&*path, Path::new);
    let mut command = Command::new(path);
    command.current_dir(folder).env("PWD", folder);
    Ok(command)
}

/// The value of a flag, whether it follows a space or `=`.
pub fn value_of<'a>(arguments: &'a [OsString], flag: &str) -> Option<&'a str> {
    arguments.iter().enumerate().rev().find_map(|(at, word)| {
        match word.to_str()?.strip_prefix(flag)? {
            "" => arguments.get(at + 1)?.to_str(),
            rest => rest.strip_prefix('='),
        }
    })
}
