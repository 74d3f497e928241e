//! A verdict, and why.

use reins_model::{Cause, Reason, Verdict};

/// Moving a folder can have thousands of causes. Only the first few are kept.
const MAX_CAUSES: usize = 8;

/// A verdict, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// What happens to the action.
    pub verdict: Verdict,
    /// The filters' total for its riskiest part.
    pub score: f64,
    /// What each rule and filter contributed, the highest score first.
    pub reasons: Vec<Reason>,
    /// The parts that were not allowed. Empty where no rule could allow them.
    pub causes: Vec<Cause>,
    /// Whether the action belongs in the log.
    pub recorded: bool,
    /// Whether it is allowed only until its result can be seen: see [`Policy::judge_content`](crate::Policy::judge_content).
    pub is_provisional: bool,
}

impl Judgement {
    /// The main reason, as a phrase.
    pub fn why(&self) -> &str {
        self.reasons.first().map_or("", |reason| &reason.text)
    }

    pub(crate) fn new(verdict: Verdict, score: f64, reasons: Vec<Reason>) -> Self {
        Self {
            verdict,
            score,
            recorded: !reasons.is_empty(),
            reasons,
            causes: Vec::new(),
            is_provisional: false,
        }
    }

    pub(crate) fn merge(&mut self, mut part: Self) {
        if (part.verdict, part.score) > (self.verdict, self.score) {
            std::mem::swap(self, &mut part);
        }
        self.recorded |= part.recorded;
        self.is_provisional |= part.is_provisional;
        if part.verdict == self.verdict || part.verdict == Verdict::Ask {
            extend_distinct(&mut self.reasons, part.reasons);
            extend_distinct(&mut self.causes, part.causes);
        }
    }
}

fn extend_distinct<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if list.len() < MAX_CAUSES && !list.contains(&item) {
            list.push(item);
        }
    }
}
