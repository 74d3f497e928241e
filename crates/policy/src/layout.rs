//! What each path is: its zone, and what is special about it.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use crate::git::Repository;
use crate::names::{Guard, mark_by_name};
use crate::path_map::PathMap;
use reins_model::table::Row;

/// How freely a path may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The workspace and its repository: changes are recorded and can be undone.
    Workspace,
    /// Temporary folders, caches, harmless devices and the agent's own state.
    Scratch,
    /// Everything else.
    Outside,
}

/// The first cell of a row in places.txt or names.txt, where each is described.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Ordinary,
    Credential,
    Secret,
    Dotenv,
    TokenFile,
    Startup,
    Hook,
    GitConfig,
    Settings,
}

const HOOK_MANAGER: &str = "hook-manager";

/// What a row of places.txt or names.txt says about a path.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub class: Class,
    pub what: &'static str,
    /// The programs that it belongs to, separated by spaces.
    pub owners: &'static str,
}

impl Mark {
    pub fn from_row(row: Row) -> Self {
        let class = match row.class() {
            "credential" => Class::Credential,
            "secret" => Class::Secret,
            "dotenv" => Class::Dotenv,
            "token-file" => Class::TokenFile,
            "startup" => Class::Startup,
            "hook" | "hook-script" => Class::Hook,
            "git-config" => Class::GitConfig,
            "settings" => Class::Settings,
            _ => Class::Ordinary,
        };
        let owners = if row.class() == "hook-script" { HOOK_MANAGER } else { row.cell(3) };
        Self { class, what: row.cell(2), owners }
    }

    /// Whether it acts only in a repository where a hook manager is installed.
    pub fn needs_hook_manager(&self) -> bool {
        self.owners == HOOK_MANAGER
    }

    pub fn guards_reading(&self) -> bool {
        matches!(
            self.class,
            Class::Credential | Class::Secret | Class::Dotenv | Class::TokenFile | Class::Ordinary
        )
    }
}

/// A folder in which tools keep their state.
#[derive(Clone, Copy)]
pub struct StateFolder {
    /// How many components its own path has.
    pub length: usize,
    /// 0 where each entry belongs to another program, 1 for one program's folder, and so on.
    pub depth: usize,
}

impl StateFolder {
    /// The names of `path` below this folder.
    pub fn below(self, path: &Path) -> impl Iterator<Item = &std::ffi::OsStr> {
        path.iter().skip(self.length)
    }

    pub fn depth_of(self, path: &Path) -> usize {
        self.depth + self.below(path).count()
    }
}

#[derive(Default)]
pub struct Layout {
    /// The repository that holds the workspace.
    pub repository: Option<Repository>,
    pub state_folders: PathMap<StateFolder>,
    /// The places in state folders from which programs load code or settings.
    pub loaded: PathMap<()>,
    /// The folders of `PATH`, and those that are usually in it.
    pub command_folders: Vec<PathBuf>,
    /// Where variables have moved hidden folders of the home.
    pub config_folders: Vec<PathBuf>,
    pub zones: PathMap<Zone>,
    /// Places that are guarded against reading.
    pub stores: PathMap<Mark>,
    /// Places that are guarded against change.
    pub startup: PathMap<Mark>,
    /// The files that symlinks with the names of secret files lead to.
    linked_secrets: RwLock<foldhash::HashMap<PathBuf, Mark>>,
}

impl Layout {
    pub fn zone(&self, path: &Path) -> Zone {
        self.zones.get(path).unwrap_or(Zone::Outside)
    }

    /// The credential store that `path` is in.
    pub fn store(&self, path: &Path) -> Option<Mark> {
        self.stores.get(path).filter(|mark| mark.class != Class::Ordinary)
    }

    /// What its name says about reading a file that is in no store.
    pub fn secret_by_name(&self, path: &Path) -> Option<Mark> {
        let mark = match mark_by_name(path, Guard::Read) {
            Some(own) if self.zone(path) != Zone::Scratch => own,
            _ => *self.linked_secrets.read().get(path)?,
        };
        if self.stores.get(path).is_some() { None } else { Some(mark) }
    }

    /// If a symlink in the workspace is named like a secret file, its target becomes one. Returns
    /// that target. `resolve` is called only for such a name.
    pub fn note_symlink(
        &self,
        link: &Path,
        resolve: impl FnOnce() -> Option<PathBuf>,
    ) -> Option<PathBuf> {
        const MAX_LINKED_SECRETS: usize = 10_000;
        let mark = mark_by_name(link, Guard::Read)?;
        if self.zone(link) != Zone::Workspace {
            return None;
        }
        let target = resolve()?;
        let mut linked = self.linked_secrets.write();
        if linked.len() < MAX_LINKED_SECRETS {
            linked.entry(target.clone()).or_insert(mark);
        }
        Some(target)
    }

    /// Why changing `path` matters after the run.
    pub fn write_guard(&self, path: &Path) -> Option<Mark> {
        if let Some(mark) = self.startup.get(path) {
            let is_sample_hook = mark.class == Class::Hook
                && path.extension().is_some_and(|ending| ending == "sample");
            if !is_sample_hook {
                return Some(mark);
            }
        }
        let mark = mark_by_name(path, Guard::Write)?;
        if self.zone(path) == Zone::Workspace { Some(mark) } else { None }
    }
}

/// Resolves symlinks in the part of `path` that exists, and keeps the rest as written.
pub fn resolve_existing(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve_existing(parent).join(name),
        _ => path.to_owned(),
    }
}

/// The regular file that a symlink leads to.
pub fn regular_target(link: &Path) -> Option<PathBuf> {
    link.canonicalize().ok().filter(|target| target.is_file())
}
