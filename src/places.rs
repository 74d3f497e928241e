//! Where reins keeps its own files, and which folder is the workspace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The user's folders, free of symlinks as far as they exist.
#[derive(Clone, Debug)]
pub struct Places {
    /// `$HOME`.
    pub home: PathBuf,
    /// `$XDG_STATE_HOME/reins`: runs, keys and saved contents.
    pub state: PathBuf,
    /// `$XDG_CONFIG_HOME/reins`: the user's policy and remembered answers.
    pub config: PathBuf,
}

impl Places {
    pub fn find() -> Result<Self> {
        let home = absolute_variable("HOME").context("HOME is not set to an absolute path")?;
        let under = |variable, default| {
            let base = absolute_variable(variable).unwrap_or_else(|| home.join(default));
            resolve_existing(&base.join("reins"))
        };
        Ok(Self {
            state: under("XDG_STATE_HOME", ".local/state"),
            config: under("XDG_CONFIG_HOME", ".config"),
            home: resolve_existing(&home),
        })
    }
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Resolves symlinks in the part of `path` that exists, and keeps the rest as written.
pub fn resolve_existing(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve_existing(parent).join(name),
        _ => path.to_owned(),
    }
}
