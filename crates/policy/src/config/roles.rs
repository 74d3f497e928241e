//! The places that only some roles may use.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use reins_model::table::{self, Lists};

use super::path_map::PathMap;
use super::places::Places;
use crate::paths::resolve_existing;
use crate::profile::Profile;

const ROLES: &str = include_str!("../../data/roles.txt");
/// As in `agent/skills`.
const MAX_SHARED_DEPTH: usize = 2;

/// Whether a name is in one of the lists of roles.txt.
pub fn is_listed(list: &str, name: impl AsRef<OsStr>) -> bool {
    static NAMES: LazyLock<Lists> = LazyLock::new(|| Lists::of(ROLES));
    NAMES.has(list, name)
}

/// What a place in the agent's folders is.
#[derive(Clone, Copy)]
enum AgentPlace {
    /// The agent's own. Its path has this many names.
    Private(usize),
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum UserPlace {
    Documents,
    Toolchain,
}

#[derive(Default)]
pub struct RolePlaces {
    of_agent: PathMap<AgentPlace>,
    of_user: PathMap<UserPlace>,
}

impl RolePlaces {
    pub fn new(
        profile: &Profile,
        agent_state: &[PathBuf],
        places: &Places,
        workspace: &Path,
    ) -> Self {
        let mut found = Self::default();
        for path in agent_state {
            found.of_agent.insert_pattern(path, AgentPlace::Private(path.iter().count()));
        }
        for project in [workspace, &places.current] {
            let name =
                project.to_string_lossy().replace(|next: char| !next.is_ascii_alphanumeric(), "-");
            let shared =
                Vec::from_iter(profile.shared.iter().map(|text| text.replace("{project}", &name)));
            for path in places.expand_all(&shared) {
                found.of_agent.insert_pattern(&path, AgentPlace::Shared);
            }
        }
        for folder in table::list(ROLES, "documents") {
            found.of_user.insert(folder.as_ref(), UserPlace::Documents);
        }
        found.of_user.insert(&places.home, UserPlace::Documents);
        for folder in places
            .toolchains()
            .into_iter()
            .chain(places.of_class("build"))
            .chain(installations(places))
        {
            found.of_user.insert(&folder, UserPlace::Toolchain);
        }
        found
    }

    pub fn is_agents(&self, path: &Path) -> bool {
        self.of_agent.get(path).is_some()
    }

    /// Whether it is in the agent's folders, and not among what that shares with its commands.
    pub fn is_private_to_agent(&self, path: &Path) -> bool {
        let Some(AgentPlace::Private(length)) = self.of_agent.get(path) else { return false };
        !path.iter().skip(length).take(MAX_SHARED_DEPTH).any(|name| is_listed("shared", name))
    }

    /// Whether it is a file of the user's that no build needs.
    pub fn is_document(&self, path: &Path) -> bool {
        self.of_user.get(path) == Some(UserPlace::Documents)
            && !path.ends_with("pyvenv.cfg")
            && !path.iter().any(|name| is_listed("installed", name))
    }
}

/// The folders of `PATH`. One named `bin` stands for the installation that it is part of.
fn installations(places: &Places) -> Vec<PathBuf> {
    let is_shared =
        |folder: &Path| places.home.starts_with(folder) || folder == places.home.join(".local");
    let mut found = Vec::new();
    for folder in places.spellings("$PATH") {
        // Nothing else is a document anyway.
        if !folder.starts_with(&places.home)
            && !table::list(ROLES, "documents").iter().any(|top| folder.starts_with(top))
        {
            continue;
        }
        let folder = resolve_existing(&folder);
        match folder.parent() {
            Some(prefix) if folder.ends_with("bin") && !is_shared(prefix) => {
                found.push(prefix.to_owned())
            }
            _ => found.push(folder),
        }
    }
    found
}
