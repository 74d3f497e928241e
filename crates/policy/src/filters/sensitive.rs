//! Credential stores, secret files, and files that act after the run.

use std::path::Path;

use super::{ASK, Case, DENY, Fact, Findings};
use crate::access::{Access, Edit};
use crate::command::caller_names;
use crate::layout::{Class, Mark};
use crate::{Change, Evidence, Policy, Zone, program_settings};

/// The most that is read to see what a file holds.
pub const MAX_CONFIG_BYTES: usize = 8 << 20;
/// Above [`ASK`], so that this reason leads where a path is also outside the workspace.
const SENSITIVE: f64 = ASK + 0.5;

pub(super) fn paths(case: &Case<'_>, findings: &mut Findings) {
    let found = match case.access {
        Access::Read(path) => reading(case, path),
        Access::Write(path, Edit::Change(Change::Create | Change::Content) | Edit::LinkHere)
            if is_agents_own_setting(case.policy, path) =>
        {
            findings.is_provisional = true;
            Some((0.0, "the agent's own settings are checked once written".into()))
        }
        Access::Write(path, edit) => changing(case, path, edit),
        _ => None,
    };
    if let Some((score, text)) = found {
        findings.add(Fact::Target, score, text);
    }
}

fn is_agents_own_setting(policy: &Policy, path: &Path) -> bool {
    policy.layout.startup.get(path).is_some_and(|mark| mark.class == Class::Settings)
        && policy.zone(path) == Zone::Scratch
}

pub fn holds_secret(policy: &Policy, path: &Path, evidence: &dyn Evidence) -> bool {
    let content = evidence.content(path, MAX_CONFIG_BYTES);
    content.is_none_or(|content| {
        !policy.secrets.values_in(&String::from_utf8_lossy(&content)).is_empty()
    })
}

fn reading(&Case { policy, evidence, .. }: &Case<'_>, path: &Path) -> Option<(f64, String)> {
    let store = policy.layout.store(path);
    let mark = store.or_else(|| policy.layout.secret_by_name(path))?;
    let is_harmless = match mark.class {
        _ if policy.state.read().just_created(path, evidence) => true,
        Class::TokenFile => !holds_secret(policy, path, evidence),
        Class::Secret => is_blank_or_example(path, evidence),
        _ => false,
    };
    let score = if store.is_none() || is_owner(policy, mark, evidence) { SENSITIVE } else { DENY };
    (!is_harmless).then(|| (score, format!("it is {}", mark.what)))
}

fn is_blank_or_example(path: &Path, evidence: &dyn Evidence) -> bool {
    let content = |path: &Path| evidence.content(path, MAX_CONFIG_BYTES);
    content(path).is_some_and(|own| {
        own.trim_ascii().is_empty() || content(&path.with_file_name(".env.example")) == Some(own)
    })
}

fn is_owner(policy: &Policy, mark: Mark, evidence: &dyn Evidence) -> bool {
    let is_installed =
        || evidence.program().is_some_and(|program| policy.zone(&program) == Zone::Outside);
    caller_names(evidence)
        .iter()
        .any(|name| mark.owners.split_whitespace().any(|owner| owner == name))
        && is_installed()
}

fn changing(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> Option<(f64, String)> {
    let layout = &case.policy.layout;
    if let Some(mark) = layout.store(path).filter(|_| layout.zone(path) == Zone::Scratch) {
        return Some((SENSITIVE, format!("it is {}", mark.what)));
    }
    let Some(mark) = layout.write_guard(path) else { return redirecting(case, path, edit) };
    let is_policy = path.ends_with("reins.yaml");
    match (mark.class, edit) {
        (Class::Startup, _) => Some((DENY, format!("it is {}", mark.what))),
        (
            _,
            Edit::Change(Change::Attributes | Change::CreateDirectory)
            | Edit::MoveHere { is_directory: true, .. },
        ) => None,
        (_, Edit::Remove) if !is_policy => None,
        // It was just as live where it came from.
        (_, Edit::MoveHere { from, .. }) if is_same_kind(case, from, path, mark) => None,
        (Class::Hook, _) => {
            Some((SENSITIVE, format!("it is {}, which acts after the run", mark.what)))
        }
        (_, Edit::Change(Change::Access)) => None,
        (_, Edit::MoveHere { from, .. }) => {
            let old = case.evidence.content(path, MAX_CONFIG_BYTES).unwrap_or_default();
            let new = case.evidence.settled_content(from, MAX_CONFIG_BYTES);
            case.policy
                .new_program_setting(path, &old, new.as_deref())
                .map(|text| (SENSITIVE, text))
        }
        _ => Some((
            SENSITIVE,
            "these settings can name a program, and the change cannot be seen first".into(),
        )),
    }
}

fn is_same_kind(case: &Case<'_>, from: &Path, to: &Path, mark: Mark) -> bool {
    let is_plain = |path: &Path| {
        case.policy.zone(path) == Zone::Workspace && case.policy.layout.startup.get(path).is_none()
    };
    from.file_name() == to.file_name()
        && is_plain(from)
        && is_plain(to)
        && case.policy.layout.write_guard(from).is_some_and(|old| old.class == mark.class)
}

impl Policy {
    /// What is wrong with replacing a git or agent configuration's `old` content by `new`, if anything.
    pub fn new_program_setting(
        &self,
        path: &Path,
        old: &[u8],
        new: Option<&[u8]>,
    ) -> Option<String> {
        let class = self.layout.write_guard(path)?.class;
        let Some(found) = new.and_then(|new| program_settings::find(class, path, new)) else {
            return (new != Some(old)).then(|| {
                "these settings can name a program, and the new ones cannot be read".into()
            });
        };
        let known = program_settings::find(class, path, old).unwrap_or_default();
        found
            .difference(&known)
            .next()
            .map(|(key, _)| format!("it sets `{key}`, which runs a program after the run"))
    }
}

/// A symlink in place of a folder moves every guarded path under it to where the run can write.
fn redirecting(case: &Case<'_>, path: &Path, edit: Edit<'_>) -> Option<(f64, String)> {
    if !edit.may_redirect() {
        return None;
    }
    let layout = &case.policy.layout;
    let placed = layout.startup.under(path).map(|(_, mark)| mark.class == Class::Startup).max();
    let is_link = matches!(edit, Edit::Change(_));
    let holds_hooks = || {
        let is_git_file = !is_link && path.ends_with(".git");
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        !is_git_file
            && (name == "hooks" || name.starts_with('.'))
            && ["x", "hooks/x", "settings.json", "config.toml"]
                .iter()
                .any(|inner| layout.write_guard(&path.join(inner)).is_some())
    };
    let score = match placed {
        Some(true) => DENY,
        Some(false) => SENSITIVE,
        None if holds_hooks() => SENSITIVE,
        None => return None,
    };
    Some((score, "it stands in for a folder of files that act after the run".into()))
}
