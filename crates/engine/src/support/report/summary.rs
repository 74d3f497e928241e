//! What a run has changed, reached and been refused, for the lines at its end.

use std::collections::BTreeSet;

use reins_history::{is_inside_git_folder, is_refresh};
use reins_model::text::shortened;
use reins_model::{Action, Answer, Change, Record, Verdict};

use super::bounded_set::BoundedSet;
use crate::support::describe;

const MAX_HOSTS: usize = 5;
const MAX_REFUSALS: usize = 3;
const MAX_WARNINGS: usize = 8;
const MAX_FLAG_BYTES: usize = 400;

#[derive(Default)]
pub struct Summary {
    changed_files: BoundedSet,
    /// Those of them that did not exist before.
    new_files: BoundedSet,
    has_changed_git: bool,
    commits: Option<String>,
    hosts: BTreeSet<String>,
    refused: BoundedSet,
    /// Each with its subject.
    refusal_lines: Vec<(String, String)>,
    warnings: BTreeSet<String>,
}

/// How advice refers to the run.
pub struct RunName<'a> {
    /// Its name, or else its id.
    pub name: &'a str,
    /// Whether a command without `--run` could pick another run.
    pub is_ambiguous: bool,
}

impl RunName<'_> {
    fn command(&self, subcommand: &str) -> String {
        if self.is_ambiguous {
            format!("`reins {subcommand} --run {}`", self.name)
        } else {
            format!("`reins {subcommand}`")
        }
    }
}

impl Summary {
    /// Counts a change that can be undone or discarded.
    pub fn add_change(&mut self, action: &Action<'_>) {
        let Some(path) = action.path() else { return };
        if is_inside_git_folder(path) {
            self.has_changed_git |= !is_refresh(path);
            return;
        }
        if matches!(action, Action::Write { change: Change::CreateDirectory, .. }) {
            return;
        }
        // The temporary name of a file that was moved into place is no change of its own.
        if let Some(old_path) = action.source() {
            self.changed_files.remove(old_path.as_os_str());
        }
        let name = path.as_os_str();
        if matches!(action, Action::Delete { .. }) && self.new_files.remove(name) {
            self.changed_files.remove(name);
            return;
        }
        let is_first_change = self.changed_files.add(name);
        if is_first_change && matches!(action, Action::Write { change: Change::Create, .. }) {
            self.new_files.add(name);
        }
    }

    pub fn add_host(&mut self, host: &str) {
        // A host that was approved in the end needs no advice.
        if !self.refusal_lines.is_empty() {
            let subject = format!("connect {host}");
            self.refusal_lines.retain(|(refused, _)| *refused != subject);
            self.refused.remove(subject);
        }
        // One more than is listed, to know that there were more.
        if self.hosts.len() <= MAX_HOSTS {
            self.hosts.insert(host.to_owned());
        }
    }

    pub fn remove_hosts(&mut self, is_removed: impl Fn(&str) -> bool) {
        self.hosts.retain(|host| !is_removed(host));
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
        self.has_changed_git || self.changed_files.count() > 0 || self.unlisted_refusals() > 0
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
        let what = match self.changed_files.count() {
            0 if self.has_changed_git => "git's own files".to_owned(),
            0 => return None,
            count if self.changed_files.is_full() => format!("at least {count} files"),
            count => describe::counted(count, "file"),
        };
        let name = run.name;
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
        if self.hosts.is_empty() {
            return None;
        }
        let listed: Vec<_> = self.hosts.iter().take(MAX_HOSTS).map(String::as_str).collect();
        let more = if self.hosts.len() > MAX_HOSTS { " and more" } else { "" };
        Some(format!("reached {}{more}", listed.join(", ")))
    }
}

/// No `--allow` flag overrides an `ask` rule, whose reason has the rule as its source.
fn is_asked_by_a_rule(record: &Record<'_>) -> bool {
    record.reasons.first().is_some_and(|reason| reason.source.starts_with("ask "))
}
