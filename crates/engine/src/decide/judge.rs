//! The verdict that a run gives: the policy's, plus what only this machine's state can tell.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::RwLock;
use reins_model::{Action, Endpoint, Evidence, Kind, Peer, Reason, Role, Transport, Verdict};
use reins_policy::{Judgement, Masking, Policy, Zone};
use reins_store::Runs;
use reins_supervisor::MountPlan;

use super::logins::Logins;
use super::masked_copy::{MaskedCopy, allow_as_copy};
use crate::support::Environment;

/// Judges actions for a run, and for `reins check`.
#[derive(Clone)]
pub struct Judge {
    policy: Arc<Policy>,
    runs: Runs,
    mounts: Arc<MountPlan>,
    /// The name of the run's agent socket.
    agent_socket: Option<String>,
    logins: Arc<Logins>,
    /// The ports on loopback that lead to the run's containers, each with the real one.
    container_ports: Arc<RwLock<HashMap<u16, u16>>>,
}

impl Judge {
    /// `store` is the user's state folder.
    pub fn new(policy: Arc<Policy>, runs: Runs) -> Self {
        Self {
            policy,
            runs,
            mounts: Arc::default(),
            agent_socket: None,
            logins: Arc::default(),
            container_ports: Arc::default(),
        }
    }

    /// For a live run, which may have mounts of its own, and may reach its agent socket.
    pub(crate) fn for_run(self, run: &str, mounts: MountPlan) -> Self {
        let agent_socket = Some(reins_agents::socket::name(run));
        Self { agent_socket, mounts: Arc::new(mounts), ..self }
    }

    /// The policy that it judges by.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(crate) fn logins(&self) -> &Logins {
        &self.logins
    }

    pub(crate) fn set_container_port(&self, port: u16, real: Option<u16>) {
        self.policy.observe_container_port(port, real.is_some());
        let mut ports = self.container_ports.write();
        match real {
            Some(real) => ports.insert(port, real),
            None => ports.remove(&port),
        };
    }

    /// Where a connection really goes, if it leads to one of the run's containers.
    pub(crate) fn container_at(&self, to: &Endpoint<'_>) -> Option<SocketAddr> {
        let Endpoint::Inet { address, transport: Transport::Tcp, .. } = *to else { return None };
        let is_local = address.ip() == Ipv4Addr::LOCALHOST || address.ip() == Ipv4Addr::UNSPECIFIED;
        let real = *self.container_ports.read().get(&address.port()).filter(|_| is_local)?;
        Some(SocketAddr::new(address.ip(), real))
    }

    /// Judges an action. This changes nothing.
    pub fn judge(&self, action: &Action<'_>, evidence: &dyn Evidence) -> Judgement {
        if let Action::Connect { to, peer: Peer::Outside } = *action
            && let Some(peer) = self.own_listener(&to, evidence)
        {
            return self.policy.judge(&Action::Connect { to, peer }, evidence);
        }
        let mut judgement = self.policy.judge(action, evidence);
        self.logins.mention(&self.policy, action, &mut judgement, evidence);
        if self.replaces_own_copy_of_settings(action, &judgement) {
            judgement.verdict = Verdict::Allow;
            judgement.causes.clear();
        }
        if self.mounts.is_isolated && self.would_discard_approved_change(action, judgement.verdict)
        {
            let text = "--isolate would discard it; only a folder that exists at the start, \
                and that an allow rule names, is written for real";
            judgement
                .reasons
                .insert(0, Reason { source: "isolate".into(), score: 0.0, text: text.into() });
            judgement.verdict = Verdict::Deny;
            judgement.recorded = true;
        }
        judgement
    }

    /// Like [`Judge::judge`], but a read that would get a masked copy unasked is allowed.
    pub fn judge_with_masks(&self, action: &Action<'_>, evidence: &dyn Evidence) -> Judgement {
        let mut judgement = self.judge(action, evidence);
        if let Action::Read { path } = action
            && judgement.verdict != Verdict::Allow
            && let Some(copy) = MaskedCopy::of(&self.policy, path, &Environment::new(), evidence)
            && copy.masking == Masking::Applied
        {
            allow_as_copy(&mut judgement);
        }
        judgement
    }

    /// Whether it only gives an isolated run's copy of a file such as `~/.gitconfig` harmless new
    /// content. The real file stays as it is, so there is nothing to ask about.
    fn replaces_own_copy_of_settings(&self, action: &Action<'_>, judgement: &Judgement) -> bool {
        let Action::Rename { from, to, .. } = *action else { return false };
        judgement.verdict == Verdict::Ask
            && [from, to].iter().all(|path| self.mounts.is_discarded(path))
            && self.policy.is_settings_file(to)
            && judgement
                .reasons
                .iter()
                .all(|reason| reason.source == "paths" || reason.score <= 0.0)
    }

    /// Whether a change that a person would approve, or that a rule of theirs allows, would land in
    /// the run's private copy of a folder. They would take it for real, and it would be lost.
    fn would_discard_approved_change(&self, action: &Action<'_>, verdict: Verdict) -> bool {
        let path = match *action {
            Action::Write { path, .. } | Action::Delete { path, .. } => path,
            Action::Rename { to, .. } | Action::Link { to, .. } => to,
            _ => return false,
        };
        if self.policy.zone(path) != Zone::Outside || !self.mounts.is_discarded(path) {
            return false;
        }
        match verdict {
            Verdict::Ask => true,
            Verdict::Allow => self
                .policy
                .rules
                .allowed_places(Kind::Write)
                .iter()
                .any(|place| path.starts_with(place)),
            Verdict::Deny => false,
        }
    }

    /// What an endpoint counts as if reins itself listens there.
    fn own_listener(&self, endpoint: &Endpoint<'_>, evidence: &dyn Evidence) -> Option<Peer> {
        match *endpoint {
            Endpoint::Inet { address, .. } if self.is_dashboard(address) => Some(Peer::Reins),
            _ if self.container_at(endpoint).is_some() => Some(Peer::Run),
            Endpoint::Abstract(name) if name == self.agent_socket.as_ref()?.as_bytes() => {
                let is_script = evidence.principal().role == Role::InstallScript;
                Some(if is_script { Peer::Reins } else { Peer::Run })
            }
            _ => None,
        }
    }

    fn is_dashboard(&self, address: SocketAddr) -> bool {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        is_local && reins_control::is_dashboard_port(&self.runs, address.port())
    }
}
