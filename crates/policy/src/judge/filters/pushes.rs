//! What a `git push` would do that its arguments do not show.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use reins_git::command_line::CommandLine;
use reins_git::push::{destinations, is_forced_by};
use reins_git::{DOT_GIT, Repository};

use super::findings::{ASK, Case, Fact, Findings};
use crate::Policy;
use crate::access::Access;
use crate::command::Parsed;
use crate::config::mark::Class;

/// The options that cannot send a push elsewhere than its remote says.
const PLAIN_OPTIONS: [&str; 17] = [
    "-C",
    "-d",
    "-f",
    "-q",
    "-u",
    "-v",
    "-fq",
    "-qf",
    "--all",
    "--delete",
    "--force",
    "--force-with-lease",
    "--mirror",
    "--prune",
    "--quiet",
    "--set-upstream",
    "--tags",
];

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

/// Whether a git command pushes only to repositories on this machine that the run made.
pub(super) fn goes_to_own_repository(
    case: &Case<'_>,
    cwd: &Path,
    arguments: &[Cow<'_, str>],
) -> bool {
    let parsed = Parsed::new("git", arguments);
    let is_plain =
        |option: &&str| PLAIN_OPTIONS.contains(&option.split('=').next().unwrap_or_default());
    if parsed.operands.first() != Some(&"push") || !parsed.options.iter().all(is_plain) {
        return false;
    }
    let folder = CommandLine::parse(cwd, arguments).folder;
    let settings = case.policy.probes.git_settings(&folder);
    let urls = destinations(&settings, parsed.operands.get(1).copied());
    // Git works from the top of a working tree.
    let base = Repository::around(&folder, &case.policy.places.home)
        .map_or(folder, |repository| repository.top);
    let is_new = |part: PathBuf| {
        part.canonicalize().is_ok_and(|part| case.evidence.predates_run(&part) == Some(false))
    };
    let is_own = |url: &&str| {
        let path = url.strip_prefix("file://").unwrap_or(url);
        let top = base.join(path);
        let git_dir = if top.join(DOT_GIT).exists() { top.join(DOT_GIT) } else { top };
        !path.contains([':', '~', '%'])
            && is_new(git_dir.join("objects"))
            && is_new(git_dir.join("refs"))
    };
    !urls.is_empty() && urls.iter().all(is_own)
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
