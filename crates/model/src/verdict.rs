//! The three verdicts, and the reasons given for them.

use serde::{Deserialize, Serialize};

/// The source of the reason for denying what an agent tries by itself and can do without. The
/// user is not told of such a denial.
pub const HOUSEKEEPING: &str = "housekeeping";

/// What happens to an action, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It goes ahead.
    Allow,
    /// Its caller waits for a person.
    Ask,
    /// It fails with `EPERM`.
    Deny,
}

impl Verdict {
    /// The word used in policy files and records.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// What one rule or filter contributed to a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// The filter's name, or the rule as its policy spells it.
    pub source: String,
    /// What it added to the score.
    pub score: f64,
    /// What it noticed, as a phrase for a person.
    pub text: String,
}
