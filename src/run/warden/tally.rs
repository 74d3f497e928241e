//! What a run has changed, reached and been refused, for the summary at its end.

use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;

use reins_audit::text::shortened;
use reins_audit::{Answer, Record};
use reins_policy::{Action, Change, Endpoint, Peer};

use super::asking::CROWDED;
use crate::output::counted;

/// Bounds each set, so that memory stays flat however long the run.
const MOST: usize = 50_000;
const MOST_SHOWN: usize = 8;

#[derive(Default)]
pub struct Tally {
    /// Whether a person has agreed, for the whole run, to changes that cannot be undone.
    pub may_lose_files: bool,
    /// Hashes stand in for the paths and causes in these sets.
    changed: HashSet<u64>,
    told: HashSet<u64>,
    refused: HashSet<u64>,
    has_changed_git: bool,
    hosts: BTreeSet<String>,
    refusal_lines: Vec<String>,
    troubles: BTreeSet<String>,
}

fn insert(set: &mut HashSet<u64>, item: impl std::hash::Hash) -> bool {
    set.len() < MOST && set.insert(set.hasher().hash_one(item))
}

fn subject(record: &Record<'_>) -> String {
    let from =
        record.from.as_ref().filter(|_| record.action != "exec").map(|from| format!("{from} to "));
    format!("{} {}{}", record.action, from.unwrap_or_default(), shortened(&record.target, 300))
}

fn why<'a>(record: &'a Record<'_>) -> &'a str {
    record.reasons.first().map_or("", |reason| &reason.text)
}

/// What a caller is told, so that an agent changes course instead of retrying.
pub fn refusal_line(record: &Record<'_>) -> String {
    format!("refused to {}: {}", subject(record), refusal_reason(record))
}

pub fn refusal_reason(record: &Record<'_>) -> String {
    let why = why(record).trim_end_matches('.');
    if let Some(crowd) = record.answered_by.as_deref().and_then(|by| by.strip_prefix(CROWDED)) {
        return format!("{why}, and {crowd} already. Try again once some are answered.");
    }
    let ending = match record.answer {
        Some(Answer::Unattended) => ", and nobody is there to approve it",
        Some(Answer::Expired) => ", and nobody approved it in time",
        Some(Answer::Denied) => ", and a person said no",
        _ => "",
    };
    format!("{why}{ending}. Trying again will not help.")
}

impl Tally {
    pub fn has_told(&self, cause: &str) -> bool {
        self.told.len() >= MOST || self.told.contains(&self.told.hasher().hash_one(cause))
    }

    pub fn note_told(&mut self, cause: &str) {
        insert(&mut self.told, cause);
    }

    pub fn note_host(&mut self, host: &str) {
        if self.hosts.len() <= MOST_SHOWN {
            self.hosts.insert(host.to_owned());
        }
    }

    pub fn note_trouble(&mut self, line: String) {
        if self.troubles.len() < MOST_SHOWN {
            self.troubles.insert(line);
        }
    }

    pub fn note_refusal(&mut self, cause: String, record: &Record<'_>) {
        if insert(&mut self.refused, cause) && self.refusal_lines.len() < MOST_SHOWN {
            // No flag overrides a `deny` rule.
            let is_by_rule = record.reasons.first().is_some_and(|reason| {
                reason.source.starts_with("deny ") || reason.source.starts_with("ask ")
            });
            let flags: Vec<_> = record
                .rules
                .iter()
                .filter(|_| !is_by_rule)
                .map(|rule| shortened(&rule.to_flag(), 400).into_owned())
                .collect();
            let remedy = if flags.is_empty() {
                String::new()
            } else {
                format!("; to allow it: {}", flags.join(" "))
            };
            self.refusal_lines.push(format!(
                "refused to {} ({}){remedy}",
                subject(record),
                why(record)
            ));
        }
    }

    pub fn note_effect(&mut self, action: &Action<'_>, record: &Record<'_>, is_undoable: bool) {
        match (action, action.path().filter(|_| is_undoable)) {
            (Action::Connect { to: Endpoint::Inet { .. }, peer: Peer::Outside }, _) => {
                self.note_host(&record.target)
            }
            (_, Some(path)) if path.iter().any(|name| name == ".git") => {
                self.has_changed_git = true
            }
            (Action::Write { change: Change::CreateDirectory, .. }, _) | (_, None) => {}
            (_, Some(path)) => {
                // The temporary name of a file that was moved into place is no change of its own.
                action.source().inspect(|from| {
                    _ = self.changed.remove(&self.changed.hasher().hash_one(from.as_os_str()))
                });
                insert(&mut self.changed, path.as_os_str());
            }
        }
    }

    /// Empty for a run that did nothing worth a word.
    pub fn summary(&self, run: &str, is_staged: bool, committed: Option<String>) -> Vec<String> {
        let mut lines = Vec::new();
        let at_least = if self.changed.len() >= MOST { "at least " } else { "" };
        let changed = match (self.changed.len(), self.has_changed_git) {
            (0, false) => None,
            (0, true) => Some("git's own files".to_owned()),
            (files, _) => Some(format!("{at_least}{}", counted(files, "file"))),
        };
        let (verb, next) = match is_staged {
            true => ("staged", "then `reins apply` or `reins discard`"),
            false => ("changed", "or take it back with `reins undo`"),
        };
        lines.extend(
            changed.map(|what| format!("run {run} {verb} {what}; see `reins diff`, {next}")),
        );
        lines.extend(committed);
        if !self.hosts.is_empty() {
            let hosts: Vec<_> = self.hosts.iter().take(MOST_SHOWN).map(String::as_str).collect();
            lines.push(format!(
                "reached {}{}",
                hosts.join(", "),
                if self.hosts.len() > MOST_SHOWN { " and more" } else { "" }
            ));
        }
        lines.extend(self.refusal_lines.iter().chain(&self.troubles).cloned());
        if self.refused.len() > self.refusal_lines.len() {
            lines.push(format!(
                "refused {} more; see `reins log --refused`, or `reins learn`",
                self.refused.len() - self.refusal_lines.len()
            ));
        }
        lines
    }
}
