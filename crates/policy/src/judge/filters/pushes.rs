//! What a `git push` would do that its arguments do not show.

use std::borrow::Cow;
use std::path::Path;

use reins_git::command_line::CommandLine;
use reins_git::push::is_forced_by;

use super::findings::{ASK, Case, Fact, Findings};
use crate::Policy;
use crate::access::Access;
use crate::command::Parsed;
use crate::config::mark::Class;

/// `operands` are `push`, then any remote and refspecs.
pub(super) fn is_forced_by_settings(
    policy: &Policy,
    cwd: &Path,
    arguments: &[Cow<'_, str>],
    operands: &[&str],
) -> bool {
    let command = CommandLine::parse(cwd, arguments);
    let mut settings = policy.probes.git_settings(&command.folder);
    settings.extend(command.settings);
    operands.len() <= 2 && is_forced_by(&settings, operands.get(1).copied())
}

pub(super) fn added_secrets(case: &Case<'_>, findings: &mut Findings) {
    let Access::Exec(command) = case.access else { return };
    let Some((_, arguments)) = command.invocations().find(|(program, _)| *program == "git") else {
        return;
    };
    let parsed = Parsed::new("git", arguments);
    let sends_nothing =
        ["-n", "--dry-run", "-d", "--delete"].iter().any(|option| parsed.has_option(option));
    // A wrapper is judged again when it starts git.
    if parsed.operands.first() != Some(&"push") || sends_nothing || command.name() != "git" {
        return;
    }
    let folder = CommandLine::parse(command.cwd, arguments).folder;
    let files = case.policy.probes.unpushed_text(&folder, &pushed_revisions(&parsed));
    if let Some((file, _)) =
        files.iter().find(|(file, text)| holds_secret(case.policy, &folder.join(file), text))
    {
        findings.add(
            Fact::CarriesSecret,
            ASK,
            format!("it pushes a commit that adds a secret to {}", file.display()),
        );
    }
}

/// Empty for every branch and tag.
fn pushed_revisions<'a>(push: &Parsed<'a>) -> Vec<&'a str> {
    let refspecs = push
        .operands
        .iter()
        .skip(2)
        .filter_map(|refspec| refspec.trim_start_matches('+').split(':').next());
    let revisions = Vec::from_iter(refspecs);
    let takes_many =
        ["--all", "--branches", "--mirror", "--tags"].iter().any(|option| push.has_option(option));
    if takes_many || revisions.iter().any(|revision| revision.contains('*')) {
        return Vec::new();
    }
    if revisions.is_empty() { vec!["HEAD"] } else { revisions }
}

fn holds_secret(policy: &Policy, path: &Path, text: &str) -> bool {
    let is_dotenv = policy.layout.read_guard(path).is_some_and(|mark| mark.class == Class::Dotenv);
    policy.state.read().secrets_read.is_in(text)
        || is_dotenv && !policy.secret_lines_of_dotenv(path, text).is_empty()
        || !crate::config::names::is_vendored(path)
            && !policy.lines_with_secrets(text.as_bytes()).is_empty()
}
