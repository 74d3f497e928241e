//! A question that nobody answered in time.

use jiff::Timestamp;
use reins_model::{Answer, Record};
use serde::Serialize;

/// A question that nobody answered in time, as the log tells of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Expiry {
    /// Its record.
    pub seq: u64,
    /// When it expired.
    pub time: Timestamp,
    /// What was tried.
    pub action: String,
    /// On what.
    pub target: String,
    /// The install script or MCP server that tried it, as a phrase.
    pub by: Option<String>,
    /// The main reason for the question.
    pub why: String,
}

impl Expiry {
    pub(super) fn of(record: &Record<'_>) -> Option<Self> {
        // A record with a count only sums up the repeats of an earlier one.
        (record.answer == Some(Answer::Expired) && record.count.is_none()).then(|| Self {
            seq: record.seq,
            time: record.time,
            action: record.action.to_string(),
            target: record.target.to_string(),
            by: record.acting_for(),
            why: record.reasons.first().map(|reason| reason.text.clone()).unwrap_or_default(),
        })
    }
}
