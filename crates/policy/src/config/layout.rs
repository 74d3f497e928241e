//! What each path is: its zone, and what is special about it.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use reins_git::Repository;
use reins_git::layout::{Control, control_of};

use super::backups::original_of;
use super::mark::{Class, Mark, Scope};
use super::names::{Guard, is_vendored, mark_by_name};
use super::path_map::PathMap;
use super::tool_files;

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

/// What a folder of scratch holds.
#[derive(Clone, Copy)]
pub enum Cache {
    /// Packages that these programs fetch or build, separated by spaces.
    Packages(&'static str),
    /// Anything, also code. Its path has this many names.
    Mixed(usize),
    Temporary,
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
    /// The folders of `--add-dir`.
    pub added_folders: Vec<PathBuf>,
    /// The build folders outside that the project names, but that may hold something else.
    pub doubtful_build_folders: Vec<PathBuf>,
    /// The folders outside that the run made for worktrees. Only this part changes during a run.
    pub new_worktrees: RwLock<Vec<PathBuf>>,
    /// Whether the run's mounts or Landlock rules have no room for such a folder.
    pub is_workspace_fixed: bool,
    /// Places that are guarded against reading.
    pub stores: PathMap<Mark>,
    /// Places that are guarded against change.
    pub startup: PathMap<Mark>,
    /// The agent's folders of settings in the home, each with how many names its path has.
    pub agent_folders: PathMap<usize>,
    /// The state folders in which a tool's settings are judged by their content.
    pub checked_folders: PathMap<()>,
    /// What the folders of scratch hold.
    pub caches: PathMap<Cache>,
    /// Whether files there are looked into for secrets. Where nothing is said, they are.
    pub is_looked_into: PathMap<bool>,
}

impl Layout {
    pub fn zone(&self, path: &Path) -> Zone {
        let is_in_new_worktree =
            || self.new_worktrees.read().iter().any(|top| path.starts_with(top));
        match self.zones.get(path) {
            None | Some(Zone::Outside) if is_in_new_worktree() => Zone::Workspace,
            zone => zone.unwrap_or(Zone::Outside),
        }
    }

    /// Whether a folder is, holds or lies in a place that is guarded or that programs load from.
    pub fn touches_guarded_place(&self, folder: &Path) -> bool {
        self.store(folder).is_some()
            || self.startup.get(folder).is_some()
            || self.loaded.get(folder).is_some()
            || self.stores.under(folder).next().is_some()
            || self.startup.under(folder).next().is_some()
            || self.loaded.under(folder).next().is_some()
            || self.command_folders.iter().any(|commands| commands.starts_with(folder))
    }

    /// The credential store that `path` is in, or that it is a copy of.
    pub fn store(&self, path: &Path) -> Option<Mark> {
        let mark = self.stores.get(path).or_else(|| self.stores.get(&original_of(path)?));
        mark.filter(|mark| mark.class != Class::Ordinary)
    }

    /// What its name, or that of the file which it is a copy of, says about reading a file.
    pub fn read_guard(&self, path: &Path) -> Option<Mark> {
        let by_name = |path: &Path| {
            mark_by_name(path, Guard::Read).filter(|_| self.zone(path) != Zone::Scratch)
        };
        by_name(path).or_else(|| by_name(&original_of(path)?))
    }

    /// Why changing `path` matters after the run.
    pub fn write_guard(&self, path: &Path) -> Option<Mark> {
        // Nothing runs a hook of such a name, and its content is judged when it gets its real one.
        self.write_mark(path).filter(|mark| mark.class != Class::Hook || !is_seds_draft(path))
    }

    /// Whether `path` is settings that a tool keeps among its state.
    pub fn is_checked_settings(&self, path: &Path) -> bool {
        self.checked_folders.get(path).is_some()
            && path.file_name().is_some_and(tool_files::is_named_like_settings)
    }

    fn write_mark(&self, path: &Path) -> Option<Mark> {
        // Beside its samples, gitoxide puts a link to their manual into each new repository.
        let is_sample = || {
            path.extension().is_some_and(|ending| ending == "sample")
                || path.ends_with("hooks/docs.url")
        };
        if let Some(mark) = self.startup.get(path)
            && !(mark.class == Class::Hook && is_sample())
        {
            return Some(mark);
        }
        match self.zone(path) {
            Zone::Workspace => git_mark(path)
                .or_else(|| mark_by_name(path, Guard::Write))
                .or_else(|| tool_files::mark_in_workspace(path))
                .filter(|_| !is_vendored(path) && !is_sample()),
            Zone::Scratch => {
                let length = self.agent_folders.get(path)?;
                tool_files::mark_in_home(&PathBuf::from_iter(path.iter().skip(length)))
            }
            Zone::Outside if self.is_checked_settings(path) => Some(Mark::new(Class::Settings, "")),
            _ => None,
        }
    }
}

/// Whether it is named like the file that `sed -i` writes, and then renames.
fn is_seds_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let random = name.strip_prefix(b"sed").unwrap_or_default();
    random.len() == 6 && random.iter().all(u8::is_ascii_alphanumeric)
}

fn git_mark(path: &Path) -> Option<Mark> {
    let settings = Mark::new(Class::GitConfig, "");
    Some(match control_of(path)? {
        Control::Hook => Mark::new(Class::Hook, "a git hook"),
        Control::Pointer => Mark::new(Class::Hook, "a pointer to other git settings"),
        Control::Config => settings,
        Control::ConfigIfBare => Mark { scope: Scope::BareRepository, ..settings },
    })
}
