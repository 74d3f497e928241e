//! The build folders that a project keeps outside itself, by a symlink or a setting.
//!
//! A clone or an earlier run may have written that link, so it proves nothing. What the folder
//! holds decides whether it counts as the workspace.

use std::path::{Path, PathBuf};

use reins_git::Repository;
use reins_model::table::{self, Lists};

use crate::Places;
use crate::config::FOLDERS;
use crate::config::layout::{Layout, Zone};
use crate::paths::resolve_existing;
use crate::profile::SettingsKeys;

const MAX_NAMES: usize = 1000;

pub fn add(layout: &mut Layout, workspace: &Path, places: &Places) {
    for folder in linked(workspace).into_iter().chain(named(workspace)) {
        let holds_other_zone = layout.zones.under(&folder).next().is_some();
        if layout.zone(&folder) != Zone::Outside
            || holds_other_zone
            || places.home.starts_with(&folder)
            || layout.touches_guarded_place(&folder)
        {
            continue;
        }
        if is_build_folder(&folder, places) {
            layout.zones.insert(&folder, Zone::Workspace);
        } else {
            layout.doubtful_build_folders.push(folder);
        }
    }
}

fn linked(workspace: &Path) -> Vec<PathBuf> {
    let names = Lists::of(FOLDERS);
    let entries = workspace.read_dir().into_iter().flatten().flatten().take(MAX_NAMES);
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .filter(|link| names.has("build-link", link.file_name()))
        .filter_map(|link| link.path().canonicalize().ok())
        .collect()
}

fn named(workspace: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for row in table::rows(FOLDERS).filter(|row| row.class() == "build-key") {
        let setting = SettingsKeys { files: Vec::new(), keys: vec![row.cell(2).to_owned()] };
        for text in setting.texts_in(&workspace.join(row.cell(1))) {
            folders.push(resolve_existing(&workspace.join(text)));
        }
    }
    folders.retain(|folder| !folder.iter().any(|name| name == ".."));
    folders
}

fn is_build_folder(folder: &Path, places: &Places) -> bool {
    let is_another_projects = Repository::around(folder, &places.home).is_some();
    if is_another_projects {
        return false;
    }
    let is_marked =
        table::list(FOLDERS, "build-mark").iter().any(|mark| folder.join(mark).is_file());
    let is_empty = folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    // Some program may load whatever appears in an empty folder among its settings.
    let is_hidden = folder.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    is_marked || is_empty && !is_hidden
}
