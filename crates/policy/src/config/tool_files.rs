//! The files in the folder of an agent, an editor or a build tool. tool-files.txt lists what is
//! plain data there. All the rest is taken for settings or code that the tool will load.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use reins_model::canonical;
use reins_model::table::Lists;

use super::mark::{Class, Mark, Scope};

static NAMES: LazyLock<Lists> =
    LazyLock::new(|| Lists::of(include_str!("../../data/tool-files.txt")));

/// The folder of a tool that `path` is in, if that has such a name.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let is_tools = |folder: &&Path| {
        let name = canonical::name(folder);
        name.as_encoded_bytes().starts_with(b".")
            && (NAMES.has("agent", name) || NAMES.has("editor", name))
    };
    canonical::ancestors(path).skip(1).find(is_tools)
}

pub fn mark_in_workspace(path: &Path) -> Option<Mark> {
    let folder = folder_of(path)?;
    let scope = if NAMES.has("editor", folder.file_name()?) {
        Scope::OpenedFolder
    } else {
        Scope::Everywhere
    };
    Some(Mark { scope, ..mark_of(path.strip_prefix(folder).ok()?, Unknown::IsCode)? })
}

/// `inner` is relative to the agent's folder in the home.
pub fn mark_in_home(inner: &Path) -> Option<Mark> {
    mark_of(inner, Unknown::IsState)
}

/// What a file of no known kind is taken for.
#[derive(PartialEq, Eq)]
enum Unknown {
    IsCode,
    /// An agent keeps its state under names of its own, which change with its versions.
    IsState,
}

fn mark_of(inner: &Path, unknown: Unknown) -> Option<Mark> {
    let name = inner.file_name()?;
    let is_in = |list: &str| {
        inner
            .parent()
            .is_some_and(|folders| folders.iter().any(|folder: &OsStr| NAMES.has(list, folder)))
    };
    if is_in("data-folder") {
        return None;
    }
    // Its content is judged when it is renamed to the file that it replaces.
    if NAMES.has("temporary", name) && !NAMES.has("code", name) && !NAMES.has("settings", name) {
        return None;
    }
    let is_loaded = is_in("code-folder") || NAMES.has("code", name);
    if NAMES.has("document", name) || NAMES.has("data", name) && !is_loaded {
        return None;
    }
    if NAMES.has("settings", name) {
        return Some(Mark::new(Class::Settings, ""));
    }
    if is_loaded || unknown == Unknown::IsCode {
        return Some(Mark::new(Class::Hook, "code that an agent, editor or build tool loads"));
    }
    None
}

/// Whether a program could run or import a file of this name.
pub fn is_named_like_code(name: &OsStr) -> bool {
    NAMES.has("code", name)
}

/// Whether a file of this name is in a format that settings are written in.
pub fn is_named_like_settings(name: &OsStr) -> bool {
    NAMES.has("settings", name)
}
