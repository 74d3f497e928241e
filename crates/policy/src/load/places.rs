//! The user's folders, and the layout that places.txt describes within them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Error, PROJECT_FILE};
use crate::layout::{Class, Layout, Mark, resolve_existing};
use crate::program_settings::parse_git;
use crate::protection::Protection;
use crate::{Zone, table};

const PLACES: &str = include_str!("../../data/places.txt");
/// Folders that a variable can move.
const MOVABLE: [(&str, &str); 7] = [
    ("~/.config", "XDG_CONFIG_HOME"),
    ("~/.cache", "XDG_CACHE_HOME"),
    ("~/.local/share", "XDG_DATA_HOME"),
    ("~/.local/state", "XDG_STATE_HOME"),
    ("~/.cargo", "CARGO_HOME"),
    ("~/.claude", "CLAUDE_CONFIG_DIR"),
    ("~/.codex", "CODEX_HOME"),
];
/// Variables that name a scratch folder.
const SCRATCH: [&str; 6] = [
    "$TMPDIR",
    "$CARGO_TARGET_DIR",
    "$GOCACHE",
    "$GOMODCACHE",
    "$npm_config_cache",
    "$PIP_CACHE_DIR",
];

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
        let mut places = Self {
            home: PathBuf::new(),
            state: PathBuf::new(),
            config: PathBuf::new(),
            current,
            variables,
        };
        let home = places
            .folder("HOME")
            .ok_or_else(|| Error("HOME is not set to an absolute path".into()))?;
        places.home = resolve_existing(home);
        let chosen = |spelling| {
            places.spellings(spelling).last().map(|path| resolve_existing(path)).unwrap_or_default()
        };
        (places.state, places.config) = (chosen("~/.local/state/reins"), chosen("~/.config/reins"));
        Ok(places)
    }

    /// The user's tools and their harmless settings. Some may not exist.
    pub fn toolchains(&self) -> Vec<PathBuf> {
        self.of_class("toolchain")
    }

    /// The caches that spare a package manager its downloads. Some may not exist.
    pub fn download_caches(&self) -> Vec<PathBuf> {
        self.of_class("download")
    }

    fn of_class(&self, class: &str) -> Vec<PathBuf> {
        table::list(PLACES, class).into_iter().flat_map(|text| self.spellings(text)).collect()
    }

    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    fn folder(&self, variable: &str) -> Option<&Path> {
        self.variable(variable).map(Path::new).filter(|path| path.is_absolute())
    }

    /// Where a path from a data file is by default, then where a variable moves it.
    fn spellings(&self, text: &str) -> Vec<PathBuf> {
        if let Some(text) = text.strip_prefix('$') {
            let (variable, rest) = text.split_once('/').unwrap_or((text, ""));
            let folder = self.folder(variable).filter(|folder| !self.home.starts_with(folder));
            return folder
                .map(|folder| folder.join(rest).components().collect())
                .into_iter()
                .collect();
        }
        let moved = MOVABLE.iter().find_map(|(default, variable)| {
            let rest = text
                .strip_prefix(default)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some(self.folder(variable)?.join(rest.trim_start_matches('/')).components().collect())
        });
        let default =
            text.strip_prefix("~/").map_or_else(|| text.into(), |rest| self.home.join(rest));
        [default].into_iter().chain(moved).collect()
    }

    pub(super) fn expand_all(&self, texts: &[String]) -> Vec<PathBuf> {
        texts
            .iter()
            .flat_map(|text| self.spellings(text))
            .map(|path| resolve_existing(&path))
            .collect()
    }

    pub(super) fn protect(&self, protection: &mut Protection) {
        for path in self.spellings("~/.local/state/reins") {
            protection.add_private(&path, "reins's own state");
        }
        for path in self.spellings("~/.config/reins") {
            protection.add_read_only(&path, "reins's policy");
        }
        if let Ok(binary) = std::env::current_exe() {
            protection.add_read_only(&binary, "the reins program");
        }
    }

    pub(super) fn layout(&self, workspace: Option<&Path>, agent_state: &[PathBuf]) -> Layout {
        let (mut layout, mut resolver) = (Layout::default(), Resolver::default());
        for row in
            table::rows(PLACES).filter(|row| !matches!(row.class(), "toolchain" | "download"))
        {
            let mark = Mark::from_row(row);
            for spelled in row.words(1).flat_map(|text| self.spellings(&text.replace("%20", " "))) {
                // A history linked to /dev/null must not make that a secret.
                let resolved = resolver.resolve(&spelled).moved_to.filter(|resolved| {
                    !resolved.starts_with("/dev") && !self.home.starts_with(resolved)
                });
                for path in [spelled].into_iter().chain(resolved) {
                    match row.class() {
                        "scratch" | "device" => layout.zones.insert_pattern(&path, Zone::Scratch),
                        _ if !mark.guards_reading() => layout.startup.insert_pattern(&path, mark),
                        _ if agent_state.iter().any(|own| path.starts_with(own)) => {}
                        _ => layout.stores.insert_pattern(&path, mark),
                    }
                }
            }
        }
        for path in self.expand_all(&SCRATCH.map(String::from)).iter().chain(agent_state) {
            layout.zones.insert_pattern(path, Zone::Scratch);
        }
        layout.zones.insert(&self.home, Zone::Outside);
        if let Some(workspace) = workspace {
            add_workspace(&mut layout, workspace, &self.home);
        }
        layout
    }
}

/// Resolves many paths with one `lstat` for each distinct name.
#[derive(Default)]
struct Resolver(foldhash::HashMap<OsString, Resolved>);

#[derive(Clone)]
struct Resolved {
    /// `None` where no symlink is on the way.
    moved_to: Option<PathBuf>,
    exists: bool,
}

impl Resolver {
    fn resolve(&mut self, path: &Path) -> Resolved {
        if let Some(known) = self.0.get(path.as_os_str()) {
            return known.clone();
        }
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Resolved { moved_to: None, exists: true };
        };
        let above = self.resolve(parent);
        let moved_to = above.moved_to.map(|parent| parent.join(name));
        let resolved = match above.exists.then(|| path.symlink_metadata()) {
            Some(Ok(metadata)) if !metadata.is_symlink() => Resolved { moved_to, exists: true },
            Some(Ok(_)) => {
                let target = path.canonicalize().ok();
                Resolved { exists: target.is_some(), moved_to: target.or(moved_to) }
            }
            _ => Resolved { moved_to, exists: false },
        };
        self.0.insert(path.into(), resolved.clone());
        resolved
    }
}

fn add_workspace(layout: &mut Layout, workspace: &Path, home: &Path) {
    let live = |what| Mark { class: Class::Hook, what, owners: "" };
    layout.zones.insert(workspace, Zone::Workspace);
    layout.startup.insert(&workspace.join(PROJECT_FILE), live("the project's policy"));
    let mut above = workspace
        .ancestors()
        .take_while(|folder| *folder == workspace || !home.starts_with(folder));
    let Some((top, own, common)) = above.find_map(git_directories) else { return };
    for folder in [&own, &common] {
        layout.zones.insert(folder, Zone::Workspace);
    }
    layout
        .startup
        .insert(&common.join("config"), Mark { class: Class::GitConfig, what: "", owners: "" });
    layout.startup.insert(
        &common.join("config.worktree"),
        Mark { class: Class::GitConfig, what: "", owners: "" },
    );
    let settings = std::fs::read_to_string(common.join("config"))
        .ok()
        .and_then(|text| parse_git(&text))
        .unwrap_or_default();
    let hooks = settings
        .iter()
        .rfind(|(key, _)| key == "core.hookspath")
        .map(|(_, folder)| top.join(folder));
    for hooks in
        hooks.into_iter().chain([common.join("hooks")]).map(|folder| resolve_existing(&folder))
    {
        if !workspace.starts_with(&hooks) && !hooks.starts_with("/dev") {
            layout.startup.insert(&hooks, live("a git hook"));
        }
    }
    if own != top.join(".git") {
        layout.startup.insert(&top.join(".git"), live("a pointer to other git settings"));
    }
}

/// The working tree at `top`, its own git directory, and the one that it shares with others.
fn git_directories(top: &Path) -> Option<(&Path, PathBuf, PathBuf)> {
    let follow = |folder: &Path, file: &str, prefix: &str| {
        let file = Some(folder.join(file)).filter(|file| file.is_file())?;
        folder
            .join(std::fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim())
            .canonicalize()
            .ok()
    };
    let own = follow(top, ".git", "gitdir:").or_else(|| top.join(".git").canonicalize().ok())?;
    let common = follow(&own, "commondir", "").unwrap_or_else(|| own.clone());
    (own.join("HEAD").is_file() && common.join("objects").is_dir()).then_some((top, own, common))
}
