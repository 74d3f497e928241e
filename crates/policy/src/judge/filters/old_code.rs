//! Code in caches and environments, which other projects will run unsupervised. What is older than
//! the run changes only through the tool that owns it. Removing it is free, and can be undone.

use std::path::Path;

use reins_model::{Change, Role, wildcard};

use super::findings::{ASK, Case, Fact, Findings};
use crate::Zone;
use crate::access::Edit;
use crate::command::caller_names;
use crate::config::layout::Cache;
use crate::config::roles::is_listed;
use crate::config::tool_files::is_named_like_code;
use crate::judge::tool_state::is_named;

pub(super) fn changes(case: &Case<'_>, path: &Path, edit: Edit<'_>, findings: &mut Findings) {
    let text = match (case.policy.zone(path), edit) {
        (_, Edit::Remove | Edit::LinkFrom | Edit::Change(Change::Access | Change::Attributes)) => {
            return;
        }
        (Zone::Scratch, _) if is_anothers_code(case, path, edit) => {
            "it changes code in a cache or environment that other projects run"
        }
        (_, Edit::Change(Change::Content)) if is_linked_from_cache(case, path) => {
            "it is a hard link into a package cache, so other projects would run the change; replace the file instead"
        }
        _ => return,
    };
    findings.add(Fact::Target, ASK, text);
}

fn is_anothers_code(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> bool {
    let Some(cache) = case.policy.layout.caches.get(path) else { return false };
    let Some(folder) = path.parent() else { return false };
    let is_code = match cache {
        // Any program may make the cache's own folder.
        Cache::Packages(_) => {
            matches!(case.policy.layout.caches.get(folder), Some(Cache::Packages(_)))
        }
        Cache::Mixed(length) => {
            edit != Edit::Change(Change::CreateDirectory) && is_like_code(case, path, length)
        }
        Cache::Temporary => folder.iter().any(|name| name == "site-packages"),
    };
    is_code && case.evidence.predates_run(folder) != Some(false) && !is_owner(case, path, cache)
}

/// `length` counts the names that lead to the cache.
fn is_like_code(case: &Case<'_>, path: &Path, length: usize) -> bool {
    let mut folders = path.parent().unwrap_or(path).iter().skip(length);
    // An agent's skills and worktrees are work, and its settings are judged by their content.
    if case.policy.is_agent_work(path) || case.policy.is_judged_by_content(path) {
        return false;
    }
    path.file_name().is_some_and(is_named_like_code)
        || folders.any(|name| is_named("loaded-folder", name))
}

fn is_owner(case: &Case<'_>, path: &Path, cache: Cache) -> bool {
    let principal = case.evidence.principal();
    if case.policy.role_places.is_agents(path) {
        return principal.role == Role::Agent || !is_package_of_agent(path);
    }
    if principal.folders.iter().any(|folder| path.starts_with(folder)) {
        return true;
    }
    let names = caller_names(case.evidence);
    let is_among = |owners: &str| {
        names.iter().any(|name| owners.split(' ').any(|owner| wildcard(owner, name)))
    };
    let is_named_as_owner = match cache {
        Cache::Packages(owners) => is_among(owners),
        Cache::Temporary => is_among(PYTHON_INSTALLERS),
        Cache::Mixed(_) => {
            let is_manager =
                names.iter().any(|name| is_listed("manager", name)) || is_among(PYTHON_INSTALLERS);
            is_manager || case.policy.is_own_cache(path, case.evidence)
        }
    };
    is_named_as_owner && is_installed(case)
}

const PYTHON_INSTALLERS: &str = "pip* __pip-runner__.py uv poetry";

/// An agent's commands write its shell snapshots and the like, but not its plugins or programs.
fn is_package_of_agent(path: &Path) -> bool {
    path.iter().any(|name| is_named("loaded-folder", name))
}

/// A program that the run has written could have any name.
fn is_installed(case: &Case<'_>) -> bool {
    let Some(program) = case.evidence.program() else { return false };
    let is_in_environment = || {
        let settings = program.ancestors().nth(2).map(|prefix| prefix.join("pyvenv.cfg"));
        settings.is_some_and(|file| case.evidence.size(&file).is_some())
    };
    case.policy.zone(&program) == Zone::Outside
        || matches!(case.policy.layout.caches.get(&program), Some(Cache::Packages(_)))
        || program.iter().any(|name| is_listed("installed", name))
        || case.evidence.predates_run(&program) == Some(true)
        || is_in_environment()
}

/// uv, pnpm and bun install a package by linking its files.
fn is_linked_from_cache(case: &Case<'_>, path: &Path) -> bool {
    path.iter().any(|name| is_listed("installed", name))
        && case.evidence.link_count(path).is_some_and(|count| count > 1)
        && case.evidence.predates_run(path) != Some(false)
        && case.evidence.principal().role != Role::InstallScript
}
