//! Credential stores, secret files, and files that act after the run.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_git::commits::Wanted;
use reins_model::{Change, Evidence, Role, canonical};

use super::findings::{ASK, Case, DENY, Fact, Findings};
use crate::access::{Access, Edit};
use crate::command::caller_names;
use crate::config::mark::{Class, Mark, Scope};
use crate::config::places::PROJECT_FILE;
use crate::config::tool_files;
use crate::judge::content::{MAX_CHECKED_BYTES, Objection, hook_text};
use crate::{Policy, Zone};

/// Above [`ASK`], so that this reason leads where a path is also outside the workspace.
pub const SENSITIVE: f64 = ASK + 0.5;

/// What a change to a guarded file needs.
enum Check {
    Nothing,
    /// Its content is to be judged once it is written.
    Afterwards,
    Person(Objection),
}

pub(super) fn paths(case: &Case<'_>, findings: &mut Findings) {
    match case.access {
        Access::Read(path) => reading(case, path, findings),
        Access::Write(path, edit) => writing(case, path, edit, findings),
        _ => {}
    }
}

fn reading(case: &Case<'_>, path: &Path, findings: &mut Findings) {
    let Some(mark) = case.policy.unseen_secret(path, case.evidence) else { return };
    let is_in_store = case.policy.layout.store(path).is_some();
    let score =
        if is_in_store && !is_owner(case.policy, mark, case.evidence) { DENY } else { SENSITIVE };
    findings.add(Fact::Target, score, format!("it is {}", mark.what));
}

fn is_owner(policy: &Policy, mark: Mark, evidence: &dyn Evidence) -> bool {
    let is_named = caller_names(evidence)
        .iter()
        .any(|name| mark.owners.split_whitespace().any(|owner| owner == name));
    is_named
        && evidence.principal().role != Role::InstallScript
        && evidence.program().is_some_and(|program| {
            policy.zone(&program) == Zone::Outside && !policy.has_made(&program)
        })
}

fn writing(case: &Case<'_>, path: &Path, edit: Edit<'_>, findings: &mut Findings) {
    let layout = &case.policy.layout;
    if let Some(mark) = layout.store(path)
        && layout.zone(path) == Zone::Scratch
    {
        findings.add(Fact::Target, SENSITIVE, format!("it is {}", mark.what));
        return;
    }
    let Some(mark) = layout.write_guard(path) else {
        if arms_bare_repository(case, path, edit) {
            findings.add(
                Fact::Target,
                SENSITIVE,
                "it leaves a git hook in a bare repository, which acts after the run",
            );
        }
        if let Some(score) = redirection_score(case, path, edit) {
            findings.add(
                Fact::Target,
                score,
                "it stands in for a folder of files that act after the run",
            );
        }
        return;
    };
    if mark.class == Class::Startup {
        findings.add(Fact::Target, DENY, format!("it is {}", mark.what));
        return;
    }
    match check_for(case, path, edit, mark) {
        Check::Nothing => {}
        Check::Afterwards => {
            findings.is_provisional = true;
            findings.add(Fact::Target, 0.0, "its content is checked once written");
        }
        Check::Person(objection) => {
            findings.change = objection.change;
            findings.add(Fact::Target, SENSITIVE, objection.text);
        }
    }
}

fn check_for(case: &Case<'_>, path: &Path, edit: Edit<'_>, mark: Mark) -> Check {
    let policy = case.policy;
    let is_harmless = match edit {
        Edit::Change(Change::Attributes | Change::CreateDirectory)
        | Edit::MoveHere { is_directory: true, .. } => true,
        // `git stash -u` and a branch switch bring the project's policy back, and until then a copy counts.
        Edit::Remove => {
            !path.ends_with(PROJECT_FILE)
                || caller_names(case.evidence).iter().any(|name| name == "git")
        }
        Edit::Change(Change::Access) => !could_enable_hook(case, path, mark),
        Edit::Change(Change::CreateSymlink { target }) => {
            is_committed_symlink(policy, path, target)
        }
        Edit::MoveHere { from, .. } => is_move_within_workspace(case, from, path, mark),
        Edit::Change(Change::Create | Change::Content) | Edit::LinkHere | Edit::LinkFrom => false,
    };
    if is_harmless || is_out_of_scope(case, path, edit, mark) || is_unused_script(case, path, mark)
    {
        return Check::Nothing;
    }
    if let Edit::MoveHere { from, .. } = edit
        && let Some(new) = case.evidence.settled_content(from, MAX_CHECKED_BYTES)
    {
        let current = if policy.is_unchecked(path) {
            None
        } else {
            case.evidence.content(path, MAX_CHECKED_BYTES)
        };
        return policy
            .objection_to(path, current.as_deref(), Some(&new))
            .map_or(Check::Nothing, Check::Person);
    }
    if can_check_afterwards(case, path, edit, mark) {
        return Check::Afterwards;
    }
    let text = match mark.class {
        Class::Hook => hook_text(mark),
        _ => "these settings can name a program, and the change cannot be seen first".into(),
    };
    Check::Person(Objection { text, change: None })
}

fn can_check_afterwards(case: &Case<'_>, path: &Path, edit: Edit<'_>, mark: Mark) -> bool {
    let Case { policy, evidence, .. } = *case;
    let is_agents_own = mark.class == Class::Settings && policy.zone(path) == Zone::Scratch;
    let is_watchable = match edit {
        Edit::Change(Change::Create | Change::Content) => true,
        // The file is still open for writing. Agents rename theirs before they close them.
        Edit::MoveHere { is_alone: true, .. } | Edit::LinkHere => is_agents_own,
        _ => false,
    };
    // A missing file reads as empty. Any other kind of file could not be put back.
    let can_be_restored = evidence.size(path).is_some() || evidence.content(path, 0).is_some();
    // With no caller there is no write to check, and `reins check` should assume the worst.
    if !is_watchable || !can_be_restored || evidence.program().is_none() {
        return false;
    }
    // Outside the workspace a hook is asked about anyway, and once is enough.
    mark.class != Class::Hook
        || policy.zone(path) != Zone::Outside && policy.may_become_known_hook(path, evidence)
}

fn is_committed_symlink(policy: &Policy, path: &Path, target: &Path) -> bool {
    policy.was_committed(path, Wanted::SymlinkTo(target.as_os_str().as_bytes()))
}

/// Whether the file was guarded in the same way where it came from, as when its folder is renamed.
fn is_move_within_workspace(case: &Case<'_>, from: &Path, to: &Path, mark: Mark) -> bool {
    let policy = case.policy;
    let is_guarded_by_name = |path: &Path| {
        policy.zone(path) == Zone::Workspace && policy.layout.startup.get(path).is_none()
    };
    let was_guarded = |old: Mark| old.class == mark.class && !is_unused_script(case, from, old);
    from.file_name() == to.file_name()
        && is_guarded_by_name(from)
        && is_guarded_by_name(to)
        && policy.layout.write_guard(from).is_some_and(was_guarded)
        && !policy.is_unchecked(from)
}

fn is_out_of_scope(case: &Case<'_>, path: &Path, edit: Edit<'_>, mark: Mark) -> bool {
    match mark.scope {
        // Nobody has opened a folder that the run has only just cloned or unpacked.
        Scope::OpenedFolder => {
            let project = tool_files::folder_of(path).and_then(Path::parent);
            project.is_some_and(|project| case.evidence.predates_run(project) == Some(false))
        }
        // Other things are called `config` too, and those can be links or large.
        Scope::BareRepository => {
            let has_content = matches!(
                edit,
                Edit::Change(Change::Create | Change::Content) | Edit::MoveHere { .. }
            );
            let is_checked = has_content && case.evidence.program().is_some();
            !is_checked && case.evidence.size(&path.with_file_name("HEAD")).is_none()
        }
        Scope::Everywhere | Scope::HookManager => false,
    }
}

/// Git takes any folder with a `HEAD` for a repository, whatever its name, and runs its hooks.
fn arms_bare_repository(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> bool {
    let is_live = |hook: &Path| hook.extension().is_none();
    let Some(folder) = canonical::parent(path) else { return false };
    let is_new_content = matches!(
        edit,
        Edit::Change(Change::Create | Change::Content | Change::CreateSymlink { .. })
            | Edit::MoveHere { .. }
            | Edit::LinkHere
    );
    let is_candidate = canonical::name(folder) == "hooks" || canonical::name(path) == "HEAD";
    if !is_candidate || !is_new_content || case.policy.zone(path) != Zone::Workspace {
        return false;
    }
    if folder.ends_with("hooks") {
        return is_live(path) && case.evidence.size(&folder.with_file_name("HEAD")).is_some();
    }
    let hooks = folder.join("hooks");
    let is_unguarded = case.policy.layout.write_guard(&hooks.join("any")).is_none();
    is_unguarded
        && case.evidence.size(path).is_none()
        && case
            .evidence
            .beneath(&hooks)
            .is_some_and(|entries| entries.iter().any(|entry| is_live(&entry.path)))
}

/// A hook manager reads its files only at the top of a working tree, so a copy elsewhere, as in an
/// unpacked archive, runs nothing. In a repository that the run made or cloned, they run only once
/// a hook is installed there, and that asks.
fn is_unused_script(case: &Case<'_>, path: &Path, mark: Mark) -> bool {
    if mark.scope != Scope::HookManager {
        return false;
    }
    let is_managers_folder = |folder: &&Path| {
        [".husky", ".lefthook", ".lefthook-local"].iter().any(|name| folder.ends_with(name))
    };
    let Some(top) = path.ancestors().take(3).find(is_managers_folder).unwrap_or(path).parent()
    else {
        return false;
    };
    let has_no_repository = case.evidence.content(&top.join(reins_git::DOT_GIT), 0).is_some();
    has_no_repository && case.policy.settings.workspace.as_deref() != Some(top)
        || case.policy.state.read().is_in_new_repository(path)
}

/// Git runs a hook only if it is executable, which is how people turn one off.
fn could_enable_hook(case: &Case<'_>, path: &Path, mark: Mark) -> bool {
    let policy = case.policy;
    let is_in_hooks_folder =
        |folder: &Path| folder.ends_with("hooks") || policy.layout.startup.get(folder).is_some();
    mark.class == Class::Hook
        && path.parent().is_some_and(is_in_hooks_folder)
        && case.evidence.is_executable(path) != Some(true)
        && !policy.has_changed_content(path)
}

/// A symlink in place of a folder moves every guarded path under it to where the run can write.
fn redirection_score(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> Option<f64> {
    if !edit.may_redirect() {
        return None;
    }
    let layout = &case.policy.layout;
    let score = match layout.startup.under(path).map(|(_, mark)| mark.class == Class::Startup).max()
    {
        Some(true) => DENY,
        Some(false) => SENSITIVE,
        None if is_folder_of_guarded_names(case, path, edit) => SENSITIVE,
        None => return None,
    };
    match edit {
        Edit::Change(Change::CreateSymlink { target })
            if is_committed_symlink(case.policy, path, target) =>
        {
            None
        }
        _ => Some(score),
    }
}

fn is_folder_of_guarded_names(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> bool {
    let is_symlink = matches!(edit, Edit::Change(_));
    // A linked working tree has a file named `.git`.
    if !is_symlink && path.ends_with(reins_git::DOT_GIT) {
        return false;
    }
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_guarded_in =
        |folder: &Path, inner: &str| case.policy.layout.write_guard(&folder.join(inner)).is_some();
    // In a tool's folder some files are guarded under any name, so this one adds nothing.
    let other_name = path.with_file_name("other");
    let is_guarded =
        |inner: &&str| is_guarded_in(path, inner) && !is_guarded_in(&other_name, inner);
    (name == "hooks" || name.starts_with('.'))
        && ["x", "hooks/x", "settings.json", "config.toml"].iter().any(is_guarded)
}
