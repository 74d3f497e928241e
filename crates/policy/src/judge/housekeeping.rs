//! What an agent tries by itself and can do without: terminal queries, update checks and telemetry.
//!
//! Such an action is denied, with no question. It is never allowed for being on
//! this list, so a program that poses as the agent gains nothing.

use reins_model::{Endpoint, Evidence, HOUSEKEEPING, HostPort, Reason};

use crate::Policy;
use crate::access::Access;
use crate::rules::CompiledRule;
use crate::state::insert_bounded;

impl Policy {
    /// Reports that the agent has been given a prompt, or has run a command for its model.
    pub fn observe_work(&self) {
        self.state.write().has_begun_work = true;
    }

    /// Reports that the model has the agent fetch a page. Its host then gets its question.
    pub fn observe_fetch(&self, url: &str) {
        if let Some(server) = HostPort::from_url(url) {
            insert_bounded(&mut self.state.write().fetched_hosts, server.host);
        }
    }

    /// The reason to deny, if this is the agent's own housekeeping.
    pub(crate) fn housekeeping(
        &self,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Option<Reason> {
        if let Access::Connect(Endpoint::Inet { name: Some(name), .. }, _) = access
            && self.state.read().fetched_hosts.contains(*name)
        {
            return None;
        }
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
