//! Picks records from a log.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use reins_model::{Record, Verdict, text};

/// Conditions that a record must all meet. The default accepts every record.
#[derive(Clone, Debug, Default)]
pub struct RecordFilter {
    /// One of these verdicts, if there are any.
    pub verdicts: Vec<Verdict>,
    /// One of these actions, as records spell them, if there are any.
    pub actions: Vec<String>,
    /// Only what was stopped, by a denial or by an answer.
    pub only_refusals: bool,
    /// Its target or its source is at or under this path.
    pub path: Option<PathBuf>,
    /// Its target contains this text, in any case.
    pub text: String,
    /// Its target is this host, or a request to it.
    pub host: Option<String>,
    /// It is no older than this.
    pub since: Option<Timestamp>,
    /// It is no newer than this.
    pub until: Option<Timestamp>,
}

impl RecordFilter {
    /// Whether the record meets every condition.
    pub fn accepts(&self, record: &Record<'_>) -> bool {
        let has_verdict = record.verdict.is_some_and(|verdict| self.verdicts.contains(&verdict));
        let has_action = self.actions.iter().any(|action| *action == record.action);
        (has_verdict || self.verdicts.is_empty())
            && (has_action || self.actions.is_empty())
            && (record.is_refusal() || !self.only_refusals)
            && self.path.as_deref().is_none_or(|path| is_about(record, path))
            && self.has_text(&record.target)
            && self.host.as_deref().is_none_or(|host| is_to(record, host))
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time <= until)
    }

    fn has_text(&self, target: &str) -> bool {
        self.text.is_empty() || target.to_lowercase().contains(&self.text.to_lowercase())
    }
}

/// `host` is `NAME:PORT`. The URL of a request leaves the usual ports out.
fn is_to(record: &Record<'_>, host: &str) -> bool {
    let name = host.strip_suffix(":443").or(host.strip_suffix(":80")).unwrap_or(host);
    record.target == host
        || record.target.split([' ', '/']).any(|part| part == host || part == name)
}

fn is_about(record: &Record<'_>, path: &Path) -> bool {
    let recorded = text::of_path(path);
    let mut names = record.from.iter().chain([&record.target]);
    names.any(|name| Path::new(&**name).starts_with(&*recorded))
}
