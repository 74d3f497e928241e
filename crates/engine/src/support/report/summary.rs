//! What a run has changed, reached and been refused, for the lines at its end.

use std::collections::BTreeSet;

use reins_model::text::shortened;
use reins_model::{Answer, Record, RecordKind, Verdict};
use reins_store::{Hosts, RunDir, some_of};

use super::bounded_set::BoundedSet;
use crate::support::describe;

const MAX_HOSTS: usize = 5;
const MAX_REFUSALS: usize = 3;
const MAX_WARNINGS: usize = 8;
const MAX_FLAG_BYTES: usize = 400;

#[derive(Default)]
pub struct Summary {
    /// The changed files, in words.
    changes: Option<String>,
    commits: Option<String>,
    hosts: Hosts,
    refused: BoundedSet,
    /// Each with its subject.
    refusal_lines: Vec<(String, String)>,
    warnings: BTreeSet<String>,
}

/// How advice refers to the run.
pub struct RunName<'a> {
    pub dir: &'a RunDir,
    /// Whether a command without `--run` could pick another run.
    pub is_ambiguous: bool,
}

impl RunName<'_> {
    fn name(&self) -> &str {
        self.dir.name().unwrap_or(self.dir.id())
    }

    fn command(&self, subcommand: &str) -> String {
        if self.is_ambiguous {
            format!("`reins {subcommand} --run {}`", self.name())
        } else {
            format!("`reins {subcommand}`")
        }
    }
}

impl Summary {
    /// Counts a record of the log, if it is about a connection.
    pub fn add_connection(&mut self, record: &Record<'_>) {
        if reins_store::Event::of(record) == Some(reins_store::Event::Connection) {
            // A host that was approved in the end needs no advice.
            let subject = format!("connect {}", record.target);
            self.refusal_lines.retain(|(refused, _)| *refused != subject);
            self.refused.remove(subject);
        } else if record.kind() != RecordKind::Failed {
            return;
        }
        self.hosts.add(record);
    }

    pub fn set_changes(&mut self, changes: Option<String>) {
        self.changes = changes;
    }

    pub fn set_commits(&mut self, count: usize, reference: &str) {
        self.commits = Some(format!("made {} on {reference}", describe::counted(count, "commit")));
    }

    pub(super) fn add_warning(&mut self, line: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.insert(line);
        }
    }

    pub(super) fn add_refusal(&mut self, subject: &str, record: &Record<'_>) {
        // The person knows what they said no to.
        if record.answer == Some(Answer::Denied) {
            return;
        }
        if !self.refused.add(subject) || self.refusal_lines.len() >= MAX_REFUSALS {
            return;
        }
        let why = record.reasons.first().map_or("", |reason| &reason.text);
        let mut line = format!("refused to {} ({why})", describe::phrase(record));
        // What is denied outright, such as a private key, should not be one paste away.
        let was_a_question = record.verdict == Some(Verdict::Ask);
        if was_a_question && !record.rules.is_empty() && !is_asked_by_a_rule(record) {
            line += "; to allow it:";
            for rule in &record.rules {
                line += &format!(" {}", shortened(&reins_policy::allow_flag(rule), MAX_FLAG_BYTES));
            }
        }
        self.refusal_lines.push((subject.to_owned(), line));
    }

    /// Whether [`Summary::lines`] would suggest a command.
    pub fn has_advice(&self) -> bool {
        self.changes.is_some() || self.unlisted_refusals() > 0
    }

    /// Empty for a run that did nothing worth a word.
    pub fn lines(&self, run: &RunName<'_>, is_staged: bool) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(self.changes_line(run, is_staged));
        lines.extend(self.commits.clone());
        lines.extend(self.hosts_line());
        lines.extend(self.refusal_lines.iter().map(|(_, line)| line.clone()));
        if self.unlisted_refusals() > 0 {
            lines.push(format!(
                "refused {} more; see {}, or {}",
                self.unlisted_refusals(),
                run.command("log --refused"),
                run.command("learn")
            ));
        }
        lines.extend(self.warnings.iter().cloned());
        lines
    }

    fn unlisted_refusals(&self) -> usize {
        self.refused.count() - self.refusal_lines.len()
    }

    fn changes_line(&self, run: &RunName<'_>, is_staged: bool) -> Option<String> {
        let what = self.changes.as_ref()?;
        let name = run.name();
        let diff = run.command("diff");
        if is_staged {
            let apply = run.command("apply");
            let discard = run.command("discard");
            return Some(format!(
                "run {name} staged {what}; see {diff}, then {apply} or {discard}"
            ));
        }
        let undo = run.command("undo");
        Some(format!("run {name} changed {what}; see {diff}, or take it back with {undo}"))
    }

    fn hosts_line(&self) -> Option<String> {
        let hosts = Vec::from_iter(self.hosts.reached().into_iter().map(String::from));
        if hosts.is_empty() {
            None
        } else {
            Some(format!("reached {}", some_of(&hosts, MAX_HOSTS)))
        }
    }
}

/// No `--allow` flag overrides an `ask` rule, whose reason has the rule as its source.
fn is_asked_by_a_rule(record: &Record<'_>) -> bool {
    record.reasons.first().is_some_and(|reason| reason.source.starts_with("ask "))
}
