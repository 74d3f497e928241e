//! What each path is: its zone, and what is special about it.

use std::path::{Path, PathBuf};

use reins_git::Repository;

use super::mark::{Class, Mark};
use super::names::{Guard, mark_by_name};
use super::path_map::PathMap;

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
}

impl Layout {
    pub fn zone(&self, path: &Path) -> Zone {
        self.zones.get(path).unwrap_or(Zone::Outside)
    }

    /// The credential store that `path` is in.
    pub fn store(&self, path: &Path) -> Option<Mark> {
        self.stores.get(path).filter(|mark| mark.class != Class::Ordinary)
    }

    /// What its name says about reading a file in the workspace, or outside scratch.
    pub fn read_guard(&self, path: &Path) -> Option<Mark> {
        mark_by_name(path, Guard::Read).filter(|_| self.zone(path) != Zone::Scratch)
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
