//! The 18 filters, and how their findings add up to a score.

mod commands;
mod context;
mod destinations;
pub mod findings;
mod leaks;
mod old_code;
mod operation;
mod pushes;
mod roles;
mod sensitive;
mod shape;

pub use commands::DEFERRED;
pub use sensitive::SENSITIVE;

use reins_model::{Reason, Verdict};

use self::findings::{Case, Findings};
use crate::Policy;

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

pub fn weight_of(policy: &Policy, filter: &str) -> f64 {
    let mut weights = filter_names().zip(policy.weights);
    weights.find(|((_, name), _)| *name == filter).map_or(1.0, |(_, weight)| weight)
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
    findings.filter = ("role", 1.0);
    roles::limits(case, &mut findings);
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
