//! Tells a tool's upkeep of its own cache from other changes to scratch. The lists are in caches.txt.

use std::path::Path;
use std::sync::LazyLock;

use reins_model::table::Lists;
use reins_model::{Evidence, Role};

use crate::Policy;
use crate::command::{caller_names, is_shell};

static CACHES: LazyLock<Lists> = LazyLock::new(|| Lists::of(include_str!("../../data/caches.txt")));

impl Policy {
    /// Whether a path in scratch is the caller's own cache or state, which is not saved for undo.
    pub fn is_own_cache(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let Some(root) = self.layout.zones.entry_above(path) else { return false };
        let names = caller_names(evidence);
        if names.iter().any(|name| is_shell(name) || is_listed("general", name)) {
            return false;
        }
        let has_no_script = names.iter().all(|name| is_listed("interpreter", name));
        let inner = path.strip_prefix(root).unwrap_or(path);
        let is_session = self.agent_state.iter().any(|state| state == root)
            && inner.iter().any(|name| is_listed("session", &name.to_string_lossy()));
        if is_session {
            return !has_no_script && evidence.principal().role == Role::Agent;
        }
        let folder = path.iter().nth(root.iter().count()).unwrap_or_default().to_string_lossy();
        let root_name = root.file_name().unwrap_or_default().to_string_lossy();
        let is_variable = |name| self.places.variable(name).is_some_and(|value| root == value);
        let is_named_like_caller = |folder: &str| {
            let words = Vec::from_iter(folder.split(['.', '-', '_']));
            names.iter().map(|name| stem(name)).any(|stem| stem == folder || words.contains(&stem))
        };
        if is_listed("temporary", &root_name) || is_variable("TMPDIR") {
            !has_no_script && is_listed("in-temporary", &folder)
        } else if root_name == ".cache" || is_variable("XDG_CACHE_HOME") {
            !has_no_script && (is_listed("in-cache", &folder) || is_named_like_caller(&folder))
        } else {
            !has_no_script || is_named_like_caller(&root_name)
        }
    }
}

fn is_listed(class: &str, name: &str) -> bool {
    CACHES.has(class, name)
}

/// A program's name without its ending and version, as `pip` for `pip3.12`.
fn stem(name: &str) -> &str {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(char::is_numeric);
    if stem.is_empty() { name } else { stem }
}
