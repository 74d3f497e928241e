//! The 18 filters, and how their findings add up to a score.

mod commands;
mod context;
mod destinations;
mod leaks;
mod operation;
mod sensitive;
mod shape;

pub use commands::{DEFERRED, delegating_programs};
pub use destinations::Destinations;
pub use sensitive::SENSITIVE;

use reins_model::{Evidence, Reason, Verdict};

use crate::Policy;
use crate::access::Access;

/// The score of something that a person should see.
pub const ASK: f64 = 4.0;
/// The score of something that is refused outright.
pub const DENY: f64 = 10.0;

type Filter = (&'static str, fn(&Case<'_>, &mut Findings));

const PHASES: [(&str, [Filter; 6]); 3] = [
    (
        "static",
        [
            ("operation", operation::risk),
            ("paths", operation::paths),
            ("sensitive", sensitive::paths),
            ("lists", destinations::lists),
            ("shape", shape::arguments),
            ("profile", destinations::profile),
        ],
    ),
    (
        "pattern",
        [
            ("secret-scan", leaks::secret_scan),
            ("commands", commands::patterns),
            ("destructive", commands::destructive),
            ("egress", destinations::egress),
            ("leak", leaks::leak),
            ("canary", leaks::canary),
        ],
    ),
    (
        "context",
        [
            ("reputation", destinations::reputation),
            ("unusual", context::unusual),
            ("taint", context::taint),
            ("containment", context::containment),
            ("action-rate", context::action_rate),
            ("egress-rate", context::egress_rate),
        ],
    ),
];

/// Each filter's phase and name, in the order that they run.
pub fn filter_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    PHASES.iter().flat_map(|(phase, filters)| filters.iter().map(move |(name, _)| (*phase, *name)))
}

/// What each filter's scores are multiplied by, in the order of [`filter_names`]. 0 is off.
pub type Weights = [f64; 18];

pub fn weight_of(policy: &Policy, filter: &str) -> f64 {
    let mut weights = filter_names().zip(policy.weights);
    weights.find(|((_, name), _)| *name == filter).map_or(1.0, |(_, weight)| weight)
}

pub struct Case<'a> {
    pub policy: &'a Policy,
    pub access: Access<'a>,
    pub evidence: &'a dyn Evidence,
    /// Whether a rule or an answer covers the access, so that no costly look-up can change the verdict.
    pub is_covered: bool,
}

/// Something true of an access. It counts once, at the highest score that a filter gives it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fact {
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

struct Finding {
    fact: Fact,
    reason: Reason,
}

#[derive(Default)]
struct Findings {
    /// The filter that is running, and its weight.
    filter: (&'static str, f64),
    found: Vec<Finding>,
    /// Whether a filter knows the target to be harmless, so that `egress` passes it.
    is_known_safe: bool,
    is_provisional: bool,
    /// The digest of the new content that is objected to.
    change: Option<String>,
    forced: Option<Verdict>,
}

impl Findings {
    fn add(&mut self, fact: Fact, score: f64, text: impl Into<String>) {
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

    fn mark_safe(&mut self, text: impl Into<String>) {
        self.is_known_safe = true;
        self.add(Fact::Target, 0.0, text);
    }

    /// Decides ahead of the user's `allow` rules.
    fn force(&mut self, verdict: Verdict) {
        self.forced = self.forced.max(Some(verdict));
    }

    fn score(&self) -> f64 {
        self.found.iter().fold(0.0, |sum, finding| sum + finding.reason.score)
    }
}

pub struct Scored {
    pub score: f64,
    pub reasons: Vec<Reason>,
    pub forced: Option<Verdict>,
    pub is_provisional: bool,
    pub change: Option<String>,
}

pub fn run(case: &Case<'_>, may_stop_early: bool) -> Scored {
    let mut findings = Findings::default();
    for ((_, filters), weights) in PHASES.iter().zip(case.policy.weights.chunks(6)) {
        for ((name, filter), &weight) in
            filters.iter().zip(weights).filter(|(_, weight)| **weight > 0.0)
        {
            findings.filter = (name, weight);
            filter(case, &mut findings);
        }
        if may_stop_early
            && case.policy.settings.thresholds.verdict(findings.score()) == Verdict::Deny
        {
            break;
        }
    }
    let score = findings.score();
    let mut reasons: Vec<_> = findings.found.into_iter().map(|finding| finding.reason).collect();
    reasons.sort_by(|a, b| b.score.total_cmp(&a.score));
    Scored {
        score,
        reasons,
        forced: findings.forced,
        is_provisional: findings.is_provisional,
        change: findings.change,
    }
}
