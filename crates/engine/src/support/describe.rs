//! Paths, commands and diffs as records and questions show them: bounded, and without secrets.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use reins_git::is_inside_git_folder;
use reins_model::{Record, RecordKind, Role, join_words, text};
use reins_policy::Policy;
use serde_json::Value;

use super::processes::Ancestor;

const MAX_COMMAND_BYTES: usize = 16 << 10;
pub const MAX_TARGET_BYTES: usize = 300;
const MAX_DIFF_BYTES: usize = 8 << 10;
const MAX_ARGUMENTS_BYTES: usize = 8 << 10;
const MAX_ARGUMENT_BYTES: usize = 400;
/// A secret that begins in the shown part of an argument ends within this.
const MAX_SEARCHED_BYTES: usize = 32 << 10;

pub fn command(policy: &Policy, argv: &[OsString]) -> String {
    let line = join_words(argv.iter().map(|word| word.to_string_lossy()));
    text::shortened(&policy.redact(&line), MAX_COMMAND_BYTES).into_owned()
}

/// The command lines of a process and those above it, from the top. The agent's own processes are
/// shown as `run_command`, since their arguments are mostly hooks and an editor's options. The first
/// line that is the agent's shell around a command is shown as that command.
pub fn ancestry(policy: &Policy, run_command: &str, ancestors: Vec<Ancestor>) -> Vec<String> {
    let agents = ancestors.iter().take_while(|ancestor| ancestor.role == Role::Agent).count();
    let mut ancestry = Vec::from_iter(ancestors.into_iter().skip(agents).map(|it| it.argv));
    // A forked shell has the arguments of its parent.
    ancestry.dedup();
    let mut lines = Vec::from_iter(ancestry.iter().map(|argv| command(policy, argv)));
    for (line, argv) in lines.iter_mut().zip(&ancestry) {
        if let Some(script) = reins_agents::shell::script_of(argv)
            && let Some(wrapped) = policy.profile.wrapped_command(&script.to_string_lossy())
        {
            *line = policy.redact(&wrapped).into_owned();
            break;
        }
    }
    if agents > 0 {
        lines.insert(0, run_command.to_owned());
    }
    lines
}

pub fn path<'a>(policy: &Policy, path: &'a Path) -> Cow<'a, str> {
    match text::of_path(path) {
        Cow::Borrowed(text) => policy.redact(text),
        Cow::Owned(escaped) => policy.redact(&escaped).into_owned().into(),
    }
}

pub fn diff(policy: &Policy, old: &[u8], new: &[u8]) -> String {
    let hunks = reins_history::unified(old, new).hunks;
    let hunks = String::from_utf8_lossy(&hunks);
    text::shortened(&policy.redact(&hunks), MAX_DIFF_BYTES).into_owned()
}

/// `SERVER/TOOL`.
pub fn tool(policy: &Policy, server: &str, tool: &str) -> String {
    text::shortened(&policy.redact(&format!("{server}/{tool}")), MAX_TARGET_BYTES).into_owned()
}

/// A tool's arguments as JSON, if it has any. The shortest come first, so that none hides another.
pub fn arguments(policy: &Policy, arguments: &Value) -> Option<String> {
    let json = match arguments {
        Value::Object(members) if members.is_empty() => return None,
        Value::Object(members) => {
            let member = |(name, value): (&String, _)| {
                format!("{}: {}", Value::from(name.as_str()), abridged(policy, value))
            };
            let mut members = Vec::from_iter(members.iter().map(member));
            members.sort_by_key(String::len);
            format!("{{{}}}", members.join(", "))
        }
        other => abridged(policy, other).to_string(),
    };
    Some(redacted_start(policy, &json, MAX_ARGUMENTS_BYTES))
}

fn abridged(policy: &Policy, value: &Value) -> Value {
    match value {
        Value::String(text) => redacted_start(policy, text, MAX_ARGUMENT_BYTES).into(),
        Value::Array(items) => items.iter().map(|item| abridged(policy, item)).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name.as_str(), abridged(policy, member))).collect()
        }
        other => other.clone(),
    }
}

fn redacted_start(policy: &Policy, text: &str, limit: usize) -> String {
    let searched = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
    text::shortened(&policy.redact(searched), limit).into_owned()
}

/// `3 files`, `1 file`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// A secret of a masked file, as in "the `TOKEN` in .env".
pub fn credential(policy: &Policy, credential: &reins_net::CredentialUse) -> String {
    let file = path(policy, &credential.file);
    match credential.name.as_str() {
        "" => format!("the password in {file}"),
        name => format!("the `{}` in {file}", policy.redact(name)),
    }
}

/// The old path of a rename or a link. In the record of a command, `from` means something else.
pub fn old_path<'a>(record: &'a Record<'_>) -> Option<&'a str> {
    if record.kind() == RecordKind::Exec { None } else { record.from.as_deref() }
}

/// What a record's caller tried, such as "rename a to b".
pub fn phrase(record: &Record<'_>) -> String {
    let target = text::shortened(&record.target, MAX_TARGET_BYTES);
    match old_path(record) {
        Some(from) => format!("{} {from} to {target}", record.action),
        None if record.kind() == RecordKind::Tool => format!("call {target}"),
        None if record.kind() == RecordKind::Credential => format!("use a credential for {target}"),
        None => text::deed(&record.action, &target),
    }
}

/// Some changed files by name, relative to `base`, and git's own in a few words.
pub fn files(policy: &Policy, base: &Path, paths: &[PathBuf], max_named: usize) -> String {
    let (of_git, files): (Vec<_>, Vec<_>) =
        paths.iter().partition(|file| is_inside_git_folder(file));
    let name = |file: &&PathBuf| {
        text::shown(&*path(policy, file.strip_prefix(base).unwrap_or(file))).into_owned()
    };
    let mut parts = Vec::from_iter(files.iter().take(max_named).map(name));
    if files.len() > max_named {
        parts.push(counted(files.len() - max_named, "more file"));
    }
    if !of_git.is_empty() || parts.is_empty() {
        parts.push("git's index, branches or commits".into());
    }
    parts.join(", ")
}
