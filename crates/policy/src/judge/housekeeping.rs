//! What an agent tries by itself and can do without: terminal queries, update checks and telemetry.
//!
//! Such an action is denied, with no question. It is never allowed for being on
//! this list, so a program that poses as the agent gains nothing.

use reins_model::{Evidence, HOUSEKEEPING, Reason};

use crate::Policy;
use crate::access::Access;
use crate::rules::CompiledRule;

impl Policy {
    /// Reports that the agent has been given a prompt, or has run a command for its model.
    pub fn observe_work(&self) {
        self.state.write().has_begun_work = true;
    }

    /// The reason to deny, if this is the agent's own housekeeping.
    pub(crate) fn housekeeping(
        &self,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Option<Reason> {
        let covers =
            |rules: &[CompiledRule]| rules.iter().any(|rule| rule.matches(access, evidence));
        // The same action by one of the model's commands is work, and deserves its question.
        let is_starting = !self.state.read().has_begun_work;
        let is_declined = (covers(&self.declined) && self.profile.is_caller(evidence))
            || (is_starting && covers(&self.declined_at_start));
        if !is_declined {
            return None;
        }
        let agent = self.profile.name;
        let text = format!("it counts as {agent}'s housekeeping, unless a rule allows it");
        Some(Reason { source: HOUSEKEEPING.into(), score: 0.0, text })
    }
}
