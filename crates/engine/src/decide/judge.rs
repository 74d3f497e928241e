//! The verdict that a run gives: the policy's, plus what only this machine's state can tell.

use std::sync::Arc;

use reins_audit::Store;
use reins_policy::{Action, Endpoint, Evidence, Judgement, Peer, Policy};
use reins_review::control;

/// Judges actions for a run, and for `reins check`.
#[derive(Clone)]
pub struct Judge {
    policy: Arc<Policy>,
    store: Store,
}

impl Judge {
    /// `store` is the user's state folder.
    pub fn new(policy: Arc<Policy>, store: Store) -> Self {
        Self { policy, store }
    }

    /// The policy that it judges by.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Judges an action. This changes nothing.
    pub fn judge(&self, action: &Action<'_>, evidence: &dyn Evidence) -> Judgement {
        if let Action::Connect { to, peer: Peer::Outside } = *action
            && self.is_dashboard(&to)
        {
            return self.policy.judge(&Action::Connect { to, peer: Peer::Reins }, evidence);
        }
        self.policy.judge(action, evidence)
    }

    fn is_dashboard(&self, endpoint: &Endpoint<'_>) -> bool {
        let Endpoint::Inet { address, .. } = endpoint else { return false };
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        is_local && control::is_dashboard_port(&self.store, address.port())
    }
}
