//! What a run has changed, reached and been refused, for the lines at its end.

use std::collections::BTreeSet;

use reins_audit::Record;
use reins_audit::text::shortened;
use reins_policy::{Action, Change};

use super::bounded_set::BoundedSet;
use crate::describe::counted;

const MAX_LISTED: usize = 8;
const MAX_FLAG_BYTES: usize = 400;

#[derive(Default)]
pub struct Summary {
    changed_files: BoundedSet,
    has_changed_git: bool,
    commits: Option<String>,
    hosts: BTreeSet<String>,
    refused: BoundedSet,
    refusal_lines: Vec<String>,
    warnings: BTreeSet<String>,
}

/// Where a run's changes to the workspace went.
#[derive(Clone, Copy)]
pub enum Destination {
    Workspace,
    Stage,
}

impl Summary {
    /// Counts a change that can be undone or discarded.
    pub fn add_change(&mut self, action: &Action<'_>) {
        let Some(path) = action.path() else { return };
        if path.iter().any(|name| name == ".git") {
            self.has_changed_git = true;
            return;
        }
        if matches!(action, Action::Write { change: Change::CreateDirectory, .. }) {
            return;
        }
        // The temporary name of a file that was moved into place is no change of its own.
        if let Some(old_path) = action.source() {
            self.changed_files.remove(old_path.as_os_str());
        }
        self.changed_files.add(path.as_os_str());
    }

    pub fn add_host(&mut self, host: &str) {
        // One more than is listed, to know that there were more.
        if self.hosts.len() <= MAX_LISTED {
            self.hosts.insert(host.to_owned());
        }
    }

    pub fn set_commits(&mut self, count: usize, reference: &str) {
        self.commits = Some(format!("made {} on {reference}", counted(count, "commit")));
    }

    pub(super) fn add_warning(&mut self, line: String) {
        if self.warnings.len() < MAX_LISTED {
            self.warnings.insert(line);
        }
    }

    pub(super) fn add_refusal(&mut self, subject: &str, record: &Record<'_>) {
        if !self.refused.add(subject) || self.refusal_lines.len() >= MAX_LISTED {
            return;
        }
        let why = record.reasons.first().map_or("", |reason| &reason.text);
        let mut line = format!("refused to {} ({why})", super::phrase(record));
        if !record.rules.is_empty() && !is_refused_by_a_rule(record) {
            line += "; to allow it:";
            for rule in &record.rules {
                line += &format!(" {}", shortened(&rule.to_flag(), MAX_FLAG_BYTES));
            }
        }
        self.refusal_lines.push(line);
    }

    /// Empty for a run that did nothing worth a word.
    pub fn lines(&self, run: &str, destination: Destination) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(self.changes_line(run, destination));
        lines.extend(self.commits.clone());
        lines.extend(self.hosts_line());
        lines.extend(self.refusal_lines.iter().cloned());
        lines.extend(self.warnings.iter().cloned());
        let unlisted = self.refused.count() - self.refusal_lines.len();
        if unlisted > 0 {
            lines.push(format!(
                "refused {unlisted} more; see `reins log --refused`, or `reins learn`"
            ));
        }
        lines
    }

    fn changes_line(&self, run: &str, destination: Destination) -> Option<String> {
        let what = match self.changed_files.count() {
            0 if self.has_changed_git => "git's own files".to_owned(),
            0 => return None,
            count if self.changed_files.is_full() => format!("at least {count} files"),
            count => counted(count, "file"),
        };
        Some(match destination {
            Destination::Workspace => format!(
                "run {run} changed {what}; see `reins diff`, or take it back with `reins undo`"
            ),
            Destination::Stage => format!(
                "run {run} staged {what}; see `reins diff`, then `reins apply` or `reins discard`"
            ),
        })
    }

    fn hosts_line(&self) -> Option<String> {
        if self.hosts.is_empty() {
            return None;
        }
        let listed: Vec<_> = self.hosts.iter().take(MAX_LISTED).map(String::as_str).collect();
        let more = if self.hosts.len() > MAX_LISTED { " and more" } else { "" };
        Some(format!("reached {}{more}", listed.join(", ")))
    }
}

/// No `--allow` flag overrides a `deny` or an `ask` rule.
fn is_refused_by_a_rule(record: &Record<'_>) -> bool {
    record.reasons.first().is_some_and(|reason| {
        reason.source.starts_with("deny ") || reason.source.starts_with("ask ")
    })
}
