//! Commands that delegate, overwrite others' work or destroy. The patterns are in commands.txt.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::findings::{ASK, Case, DENY, Fact, Findings};
use super::pushes::{goes_to_own_repository, is_forced_by_settings};
use crate::Policy;
use crate::access::Access;
use crate::command::{COMMANDS, Command, Parsed, SYSTEM_FOLDERS, program_list, simple_commands};
use crate::pattern::Anchors;
use reins_model::table::{self, Row};
use reins_model::{Action, join_words, wildcard};

pub const DEFERRED: &str =
    "it may empty a database, and asks before it reaches one that is not guarded otherwise";

const EFFECTS: &str = include_str!("../../../data/effects.txt");

static REMOTE_ROWS: LazyLock<Vec<(&str, Row)>> = LazyLock::new(|| by_program(COMMANDS));
static ROWS: LazyLock<Vec<(&str, Row)>> = LazyLock::new(|| {
    REMOTE_ROWS.iter().filter(|(_, row)| row.class() != "remote").copied().collect()
});
static EFFECT_ROWS: LazyLock<Vec<(&str, Row)>> = LazyLock::new(|| by_program(EFFECTS));
static INQUIRIES: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("inquiry"));
static SQL: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| phrases("sql"));
static WHOLE_DATABASE: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| phrases("database"));

impl Policy {
    /// If a program is started whose effect undo cannot reach: the kind, and its command line.
    pub fn effect_of(&self, action: &Action<'_>) -> Option<(&'static str, String)> {
        let Action::Exec { program, named, argv, cwd } = *action else { return None };
        let command = Command::new(program, named, None, argv, cwd);
        command.invocations().find_map(|(program, arguments)| {
            let row = matching_row(&EFFECT_ROWS, self, cwd, program, arguments)?;
            let words = [program].into_iter().chain(arguments.iter().map(AsRef::as_ref));
            Some((row.class(), join_words(words)))
        })
    }
}

fn by_program(rows: &'static str) -> Vec<(&'static str, Row)> {
    table::rows(rows).flat_map(|row| row.words(1).map(move |program| (program, row))).collect()
}

fn phrases(list: &str) -> Option<AhoCorasick> {
    let phrases = program_list(list).into_iter().map(|phrase| phrase.replace('_', " "));
    AhoCorasick::builder().ascii_case_insensitive(true).build(phrases).ok()
}

pub(super) fn patterns(case: &Case<'_>, findings: &mut Findings) {
    // A guest's containers, services and sessions are inside the run.
    if case.policy.settings.vm {
        report(case, &[("risky", ASK)], findings);
    } else {
        report(case, &[("delegate", ASK), ("risky", ASK)], findings);
    }
}

pub(super) fn destructive(case: &Case<'_>, findings: &mut Findings) {
    report(case, &[("empty", ASK), ("destroy", ASK), ("ruin", DENY)], findings);
    remote_command(case, findings);
}

/// Judges the command line that ssh carries. On the far side nothing can be undone.
fn remote_command(case: &Case<'_>, findings: &mut Findings) {
    let Access::Exec(command) = case.access else { return };
    // A wrapper is judged again when it starts ssh.
    if command.name() != "ssh" {
        return;
    }
    let Some((host, line)) = command.remote_line() else { return };
    for words in simple_commands(&line) {
        let remote =
            Command::new(words[0].as_ref(), words[0].as_ref(), None, &words, Path::new("/"));
        for (program, arguments) in remote.invocations() {
            let row = matching_row(&REMOTE_ROWS, case.policy, remote.cwd, program, arguments);
            if let Some(row) = row.filter(|row| !matches!(row.class(), "harmless" | "delegate")) {
                findings.add(Fact::Command, ASK, format!("on {host}, {program} {}", row.cell(3)));
                return;
            }
        }
    }
}

/// As in `host:path` and `rsync://host/path`.
fn is_remote(operand: &str) -> bool {
    operand.split('/').next().is_some_and(|start| start.contains(':'))
}

fn report(case: &Case<'_>, scores: &[(&str, f64)], findings: &mut Findings) {
    let Access::Exec(command) = case.access else { return };
    for (program, arguments) in command.invocations() {
        let row = matching_row(&ROWS, case.policy, command.cwd, program, arguments);
        let Some(row) = row else { continue };
        let Some((_, score)) = scores.iter().find(|(class, _)| *class == row.class()) else {
            continue;
        };
        if program == "git" && goes_to_own_repository(case, command.cwd, arguments) {
            continue;
        }
        let has_disposable_database = case.policy.rules.has_disposable_database(None);
        let state = case.policy.state.read();
        if state.was_approved(program, arguments, case.evidence) {
            continue;
        }
        if row.class() == "empty"
            && !command.is_running
            && (state.own_servers.exist() || has_disposable_database)
        {
            findings.add(Fact::Command, 0.0, DEFERRED);
        } else {
            findings.add(Fact::Command, *score, format!("{program} {}", row.cell(3)));
        }
        return;
    }
}

fn matching_row(
    rows: &[(&str, Row)],
    policy: &Policy,
    cwd: &Path,
    program: &str,
    arguments: &[Cow<'_, str>],
) -> Option<Row> {
    let mut rows = rows
        .iter()
        .filter(|(pattern, _)| wildcard(pattern, program))
        .map(|(_, row)| *row)
        .peekable();
    rows.peek()?;
    if is_inquiry(program, arguments) {
        return None;
    }
    let parsed = Parsed::new(program, arguments);
    let anchors = Anchors { home: policy.anchors.home.clone(), base: cwd.to_owned() };
    let holds = |test: &str| match test {
        "@sql" => arguments.iter().any(|word| has_phrase(&SQL, word)),
        "@database" => arguments.iter().any(|word| has_phrase(&WHOLE_DATABASE, word)),
        "@precious" => parsed.operands.iter().any(|operand| is_home_or_system(operand, &anchors)),
        "@device" => parsed.operands.iter().any(|operand| is_disk(operand, &anchors)),
        "@remote" => parsed.operands.last().is_some_and(|operand| is_remote(operand)),
        "@from-remote" => parsed.operands.iter().rev().skip(1).any(|operand| is_remote(operand)),
        _ if test.starts_with('=') => {
            arguments.iter().any(|word| wildcard(&test[1..], word.to_ascii_lowercase()))
        }
        "@forced" => is_forced_by_settings(policy, cwd, arguments, &parsed.operands),
        _ if test.starts_with('-') => parsed.has_option(test),
        _ => match test.strip_prefix('^') {
            Some(first) => parsed.operands.first().is_some_and(|operand| wildcard(first, operand)),
            None => parsed.operands.iter().any(|operand| wildcard(test, operand)),
        },
    };
    rows.find(|row| {
        row.words(2).all(|condition| match condition.strip_prefix('!') {
            Some(tests) => !tests.split(',').any(holds),
            None => condition.split(',').any(holds),
        })
    })
}

/// Whether the command only asks for the program's version or help.
fn is_inquiry(program: &str, arguments: &[Cow<'_, str>]) -> bool {
    let [argument] = arguments else { return false };
    // To tmux, `-v` means a verbose session.
    INQUIRIES.contains(&argument.as_ref()) && !(program == "tmux" && argument == "-v")
}

fn has_phrase(phrases: &Option<AhoCorasick>, word: &str) -> bool {
    let spaced = word.split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.as_ref().is_none_or(|phrases| phrases.is_match(&spaced))
}

fn is_home_or_system(operand: &str, anchors: &Anchors) -> bool {
    let path = anchors.expand(Path::new(
        operand.strip_suffix('*').filter(|rest| rest.ends_with('/')).unwrap_or(operand),
    ));
    !operand.is_empty()
        && (anchors.home.starts_with(&path)
            || SYSTEM_FOLDERS.iter().any(|folder| path == Path::new(folder)))
}

fn is_disk(operand: &str, anchors: &Anchors) -> bool {
    let path = anchors.expand(Path::new(operand.strip_prefix("of=").unwrap_or(operand)));
    program_list("disk")
        .iter()
        .any(|pattern| wildcard(pattern, path.as_os_str().as_encoded_bytes()))
}
