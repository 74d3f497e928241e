//! What a filter is given, and what it reports.

use reins_model::{Evidence, Reason, Verdict};

use crate::Policy;
use crate::access::Access;

/// The score of something that a person should see.
pub const ASK: f64 = 4.0;
/// The score of something that is refused outright.
pub const DENY: f64 = 10.0;

pub struct Case<'a> {
    pub policy: &'a Policy,
    pub access: Access<'a>,
    pub evidence: &'a dyn Evidence,
    /// Whether a rule or an answer covers the access, so that no costly look-up can change the verdict.
    pub is_covered: bool,
}

/// Something true of an access. It counts once, at the highest score that a filter gives it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    /// What is touched or reached.
    Target,
    /// What the command does.
    Command,
    Shape,
    CarriesSecret,
    Reputation,
    Unusual,
    Tainted,
    AfterSecret,
    Burst,
}

pub struct Finding {
    pub fact: Fact,
    pub reason: Reason,
}

#[derive(Default)]
pub struct Findings {
    /// The filter that is running, and its weight.
    pub filter: (&'static str, f64),
    pub found: Vec<Finding>,
    /// Whether a filter knows the target to be harmless, so that `egress` passes it.
    pub is_known_safe: bool,
    pub is_provisional: bool,
    /// The digest of the new content that is objected to.
    pub change: Option<String>,
    pub forced: Option<Verdict>,
}

impl Findings {
    pub fn add(&mut self, fact: Fact, score: f64, text: impl Into<String>) {
        let (name, weight) = self.filter;
        let mut reason =
            Reason { source: name.to_owned(), score: score * weight, text: text.into() };
        let is_counted =
            |earlier: &&mut Finding| earlier.fact == fact && earlier.reason.score > 0.0;
        if let Some(earlier) = self.found.iter_mut().find(is_counted) {
            if earlier.reason.score >= reason.score {
                reason.score = 0.0;
            } else {
                earlier.reason.score = 0.0;
            }
        }
        self.found.push(Finding { fact, reason });
    }

    pub fn mark_safe(&mut self, text: impl Into<String>) {
        self.is_known_safe = true;
        self.add(Fact::Target, 0.0, text);
    }

    /// Decides ahead of the user's `allow` rules.
    pub fn force(&mut self, verdict: Verdict) {
        self.forced = self.forced.max(Some(verdict));
    }

    pub fn score(&self) -> f64 {
        self.found.iter().fold(0.0, |sum, finding| sum + finding.reason.score)
    }
}
