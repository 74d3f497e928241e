//! Builds a run's [`Layout`] from places.txt, the agent's profile and the workspace.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_git::Repository;
use reins_git::config::{included_files, setting_in};
use reins_model::table::{self, Row};

use super::build_folders;
use crate::config::layout::{Cache, Layout, StateFolder, Zone};
use crate::config::mark::{Class, Mark};
use crate::config::places::{PLACES, PROJECT_FILE, Places};
use crate::paths::resolve_existing;
use crate::pattern::Anchors;

const HOOKS_KEY: &str = "core.hookspath";

pub fn build(
    places: &Places,
    workspace: Option<&Path>,
    added_folders: Vec<PathBuf>,
    agent_state: &[PathBuf],
) -> Layout {
    let mut layout = Layout::default();
    let mut resolver = Resolver::default();
    for row in table::rows(PLACES) {
        if matches!(row.class(), "moved" | "download" | "build") {
            continue;
        }
        let meaning = Meaning::of(row);
        for spelled in row.words(1).flat_map(|text| places.spellings(&text.replace("%20", " "))) {
            add_place(&mut layout, meaning, &spelled, agent_state);
            // A history linked to /dev/null must not make that a secret.
            if let Some(resolved) = resolver.resolve(&spelled).moved_to
                && !resolved.starts_with("/dev")
                && !places.home.starts_with(&resolved)
            {
                add_place(&mut layout, meaning, &resolved, agent_state);
            }
        }
    }
    for path in agent_state {
        layout.zones.insert_pattern(path, Zone::Scratch);
        layout.caches.insert_pattern(path, Cache::Mixed(path.iter().count()));
        layout.is_looked_into.insert_pattern(path, false);
        // What it keeps in the shared folders for caches and data is none of its settings.
        if !["~/.cache", "~/.local", "$XDG_RUNTIME_DIR"]
            .iter()
            .flat_map(|text| places.spellings(text))
            .any(|folder| path.starts_with(folder))
        {
            layout.agent_folders.insert(path, path.iter().count());
        }
    }
    layout.zones.insert(&places.home, Zone::Outside);
    layout.is_looked_into.insert(&places.home, true);
    for file in places.git_settings() {
        add_included_settings(&mut layout, &file, places);
    }
    for folder in &added_folders {
        add_project(&mut layout, folder);
        if let Some(repository) = Repository::at(folder) {
            add_repository(&mut layout, &repository, folder, places);
        }
    }
    layout.added_folders = added_folders;
    if let Some(workspace) = workspace {
        add_project(&mut layout, workspace);
        if let Some(repository) = Repository::around(workspace, &places.home) {
            add_repository(&mut layout, &repository, workspace, places);
            layout.repository = Some(repository);
        }
        build_folders::add(&mut layout, workspace, places);
    }
    layout
}

fn add_project(layout: &mut Layout, folder: &Path) {
    layout.zones.insert(folder, Zone::Workspace);
    layout.is_looked_into.insert(folder, true);
    layout.startup.insert(&folder.join(PROJECT_FILE), hook("the project's policy"));
}

/// What a row of places.txt says about each of its places.
#[derive(Clone, Copy)]
enum Meaning {
    /// `None` for what may hold anything.
    Scratch(Option<Cache>),
    Public,
    State {
        depth: usize,
    },
    Checked,
    Loaded,
    Commands,
    Config,
    Marked(Mark),
}

impl Meaning {
    fn of(row: Row) -> Self {
        match row.class() {
            "scratch" | "device" => Self::Scratch(None),
            "temporary" => Self::Scratch(Some(Cache::Temporary)),
            "packages" => Self::Scratch(Some(Cache::Packages(row.cell(2)))),
            "toolchain" | "system" => Self::Public,
            "state" => Self::State { depth: row.cell(2).parse().unwrap_or(0) },
            "checked" => Self::Checked,
            "loaded" => Self::Loaded,
            "commands" => Self::Commands,
            "config" => Self::Config,
            _ => Self::Marked(Mark::from_row(row)),
        }
    }
}

fn add_place(layout: &mut Layout, meaning: Meaning, path: &Path, agent_state: &[PathBuf]) {
    match meaning {
        Meaning::Scratch(cache) => {
            layout.zones.insert_pattern(path, Zone::Scratch);
            layout.caches.insert_pattern(path, cache.unwrap_or(Cache::Mixed(path.iter().count())));
            layout.is_looked_into.insert_pattern(path, matches!(cache, Some(Cache::Temporary)));
        }
        Meaning::Public => layout.is_looked_into.insert_pattern(path, false),
        Meaning::State { depth } => {
            layout.state_folders.insert(path, StateFolder { length: path.iter().count(), depth });
        }
        Meaning::Checked => layout.checked_folders.insert(path, ()),
        Meaning::Loaded => layout.loaded.insert_pattern(path, ()),
        Meaning::Commands => layout.command_folders.push(path.to_owned()),
        Meaning::Config => layout.config_folders.push(path.to_owned()),
        Meaning::Marked(mark) => add_mark(layout, mark, path, agent_state),
    }
}

fn add_mark(layout: &mut Layout, mark: Mark, path: &Path, agent_state: &[PathBuf]) {
    if mark.class == Class::Ordinary {
        layout.is_looked_into.insert_pattern(path, false);
    }
    if !mark.guards_reading() {
        layout.startup.insert_pattern(path, mark);
    } else if !agent_state.iter().any(|own| path.starts_with(own)) {
        layout.stores.insert_pattern(path, mark);
    }
}

fn add_included_settings(layout: &mut Layout, file: &Path, places: &Places) {
    for included in included_files(file, &places.home) {
        layout.startup.insert(&resolve_existing(&included), Mark::new(Class::GitConfig, ""));
    }
}

fn hook(what: &'static str) -> Mark {
    Mark::new(Class::Hook, what)
}

fn add_repository(layout: &mut Layout, repository: &Repository, workspace: &Path, places: &Places) {
    let Repository { top, git_dir, common_dir } = repository;
    layout.zones.insert(git_dir, Zone::Workspace);
    layout.zones.insert(common_dir, Zone::Workspace);
    for name in ["config", "config.worktree"] {
        layout.startup.insert(&common_dir.join(name), Mark::new(Class::GitConfig, ""));
    }
    add_included_settings(layout, &common_dir.join("config"), places);
    let in_users_settings = || places.git_settings().find_map(|file| setting_in(&file, HOOKS_KEY));
    let anchors = Anchors { home: places.home.clone(), base: top.clone() };
    let configured_hooks = repository
        .setting(HOOKS_KEY)
        .or_else(in_users_settings)
        .map(|folder| anchors.expand(folder.as_ref()));
    for hooks in configured_hooks.into_iter().chain([common_dir.join("hooks")]) {
        let hooks = resolve_existing(&hooks);
        if workspace.starts_with(&hooks) || hooks.starts_with("/dev") {
            continue;
        }
        layout.startup.insert(&hooks, hook("a git hook"));
        // husky's stubs are in a folder `_`, and run the scripts beside that.
        if let Some(scripts) = hooks.parent()
            && hooks.ends_with("_")
            && !workspace.starts_with(scripts)
        {
            layout.startup.insert(scripts, hook("a script that a git hook runs"));
        }
    }
    if *git_dir != top.join(reins_git::DOT_GIT) {
        layout
            .startup
            .insert(&top.join(reins_git::DOT_GIT), hook("a pointer to other git settings"));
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
        let metadata = if above.exists { path.symlink_metadata().ok() } else { None };
        let resolved = match metadata {
            Some(metadata) if !metadata.is_symlink() => Resolved { moved_to, exists: true },
            Some(_) => {
                let target = path.canonicalize().ok();
                Resolved { exists: target.is_some(), moved_to: target.or(moved_to) }
            }
            None => Resolved { moved_to, exists: false },
        };
        self.0.insert(path.into(), resolved.clone());
        resolved
    }
}
