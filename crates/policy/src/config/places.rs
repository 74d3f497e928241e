//! The user's folders, and where the paths of the data files are within them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_model::{table, wildcard};

use super::protection::Protection;
use crate::Error;
use crate::paths::resolve_existing;
use crate::pattern::Anchors;
use reins_git::Repository;

/// The name of a workspace's own policy.
pub const PROJECT_FILE: &str = "reins.yaml";
pub const PLACES: &str = include_str!("../../data/places.txt");
const STATE_FOLDER: &str = "~/.local/state/reins";
const CONFIG_FOLDER: &str = "~/.config/reins";

/// Where the user's files are. Paths are free of symlinks as far as they exist.
#[derive(Clone, Debug)]
pub struct Places {
    /// `$HOME`.
    pub home: PathBuf,
    /// The current directory.
    pub current: PathBuf,
    /// `$XDG_STATE_HOME/reins`: runs, keys and saved contents.
    pub state: PathBuf,
    /// `$XDG_CONFIG_HOME/reins`: the user's policy and remembered answers.
    pub config: PathBuf,
    variables: HashMap<OsString, OsString>,
    /// The folders that a variable has moved, each with its default spelling.
    moved: Vec<(&'static str, PathBuf)>,
}

impl Places {
    /// The places of this process.
    pub fn find() -> Result<Self, Error> {
        let current = std::env::current_dir()
            .map_err(|cause| Error(format!("cannot find the current directory: {cause}")))?;
        Self::new(current, std::env::vars_os().collect())
    }

    /// The places of a process with this directory and environment.
    pub fn new(current: PathBuf, variables: HashMap<OsString, OsString>) -> Result<Self, Error> {
        let home =
            variables.get(OsStr::new("HOME")).map(Path::new).filter(|home| home.is_absolute());
        let home = home.ok_or_else(|| Error("HOME is not set to an absolute path".into()))?;
        let mut places = Self {
            home: resolve_existing(home),
            state: PathBuf::new(),
            config: PathBuf::new(),
            current,
            variables,
            moved: Vec::new(),
        };
        for row in table::rows(PLACES).take_while(|row| row.class() == "moved") {
            let Some(folder) = places.variable(row.cell(2)).map(PathBuf::from) else { continue };
            if folder.is_absolute() {
                places.moved.push((row.cell(1), folder));
            } else if !row.cell(2).starts_with("XDG_") {
                // The XDG specification alone has a relative path ignored.
                let expanded = places.paths_in(row.cell(2), "").into_iter().next();
                places.moved.extend(expanded.map(|folder| (row.cell(1), folder)));
            }
        }
        places.state = places.effective(STATE_FOLDER);
        places.config = places.effective(CONFIG_FOLDER);
        Ok(places)
    }

    /// An absolute path for one that starts with `~` or is relative.
    pub fn expand(&self, path: &Path) -> PathBuf {
        Anchors { home: self.home.clone(), base: self.current.clone() }.expand(path)
    }

    /// The workspace where none is given: the repository that holds the current directory, or else
    /// that directory. The home folder and those above it are too wide to be one.
    pub fn default_workspace(&self) -> Option<PathBuf> {
        if self.home.starts_with(&self.current) {
            return None;
        }
        // As for git, another user's repository does not count: anyone can make `/tmp/.git`.
        let owner = |path: &Path| path.symlink_metadata().map(|metadata| metadata.uid()).ok();
        match Repository::around(&self.current, &self.home) {
            Some(repository)
                if owner(&repository.top.join(reins_git::DOT_GIT)) == owner(&self.current) =>
            {
                Some(repository.top)
            }
            _ => Some(self.current.clone()),
        }
    }

    /// Where `PATH` has a program of this name.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let folders = std::env::split_paths(self.variable("PATH")?);
        let mut files =
            folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
        files.find(|file| file.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0))
    }

    /// The user's own policy file, which may not exist.
    pub fn user_policy(&self) -> PathBuf {
        self.config.join("policy.yaml")
    }

    /// The user's tools and their harmless settings. Some may not exist.
    pub fn toolchains(&self) -> Vec<PathBuf> {
        self.of_class("toolchain")
    }

    /// The caches that spare a package manager its downloads. Some may not exist.
    pub fn download_caches(&self) -> Vec<PathBuf> {
        self.of_class("download")
    }

    /// The files of the user's git settings, the one that counts most first.
    pub fn git_settings(&self) -> impl Iterator<Item = PathBuf> {
        ["$GIT_CONFIG_GLOBAL", "~/.gitconfig", "~/.config/git/config"]
            .into_iter()
            .flat_map(|file| self.spellings(file))
    }

    pub(crate) fn of_class(&self, class: &str) -> Vec<PathBuf> {
        table::list(PLACES, class).into_iter().flat_map(|text| self.spellings(text)).collect()
    }

    /// A variable of the process.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The values of the variables whose names match a wildcard pattern.
    pub fn variables_like(&self, pattern: &str) -> impl Iterator<Item = &OsString> {
        let matching = self
            .variables
            .iter()
            .filter(move |(name, _)| wildcard(pattern, name.as_encoded_bytes()));
        matching.map(|(_, value)| value)
    }

    /// Where a path from a data file is by default, then where variables move it.
    pub fn spellings(&self, text: &str) -> Vec<PathBuf> {
        if let Some(text) = text.strip_prefix('$') {
            let (variable, rest) = text.split_once('/').unwrap_or((text, ""));
            return self.paths_in(variable, rest);
        }
        let mut spellings = vec![match text.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => text.into(),
        }];
        for (default, folder) in &self.moved {
            if let Some(rest) = text.strip_prefix(default)
                && (rest.is_empty() || rest.starts_with('/'))
            {
                let moved: PathBuf =
                    folder.join(rest.trim_start_matches('/')).components().collect();
                if !self.home.starts_with(&moved) {
                    spellings.push(moved);
                }
            }
        }
        spellings
    }

    /// `rest` under each path of a variable, which may list several, as `KUBECONFIG` does.
    fn paths_in(&self, variable: &str, rest: &str) -> Vec<PathBuf> {
        let Some(value) = self.variable(variable) else { return Vec::new() };
        let anchors = Anchors { home: self.home.clone(), base: self.current.clone() };
        let folders = std::env::split_paths(value).filter(|path| !path.as_os_str().is_empty());
        let paths = folders.map(|folder| anchors.expand(&folder.join(rest)));
        // `HISTFILE=/dev/null` and `TMPDIR=$HOME` say nothing about those places.
        let is_specific = |path: &PathBuf| {
            !self.home.starts_with(path)
                && *path != self.current
                && path.parent() != Some(Path::new("/dev"))
        };
        paths.filter(is_specific).collect()
    }

    fn effective(&self, text: &str) -> PathBuf {
        self.spellings(text).last().map(|path| resolve_existing(path)).unwrap_or_default()
    }

    pub(crate) fn expand_all(&self, texts: &[String]) -> Vec<PathBuf> {
        texts
            .iter()
            .flat_map(|text| self.spellings(text))
            .map(|path| resolve_existing(&path))
            .collect()
    }

    pub(crate) fn protect(&self, protection: &mut Protection) {
        for path in self.spellings(STATE_FOLDER) {
            protection.add_private(&path, "reins's own state");
        }
        for path in self.spellings(CONFIG_FOLDER) {
            protection.add_read_only(&path, "reins's policy");
        }
        if let Ok(binary) = std::env::current_exe() {
            protection.add_read_only(&binary, "the reins program");
        }
    }
}
