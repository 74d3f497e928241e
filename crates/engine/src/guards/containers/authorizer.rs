//! Decides each request of one connection to an engine.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use reins_containers::{Address, Authorizer, Need, Operation};
use reins_model::{Action, Grant, HostPort, Peer, Record, RecordKind, Verdict, text};
use reins_net::{Network, Origin, Ruling};
use reins_policy::Judgement;
use reins_supervisor::evidence;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::decide::{Request, RunContext, add_reason, reason_for, record_of};
use crate::support::Caller;

const MAX_TARGET_BYTES: usize = 500;
const REGISTRY_PORT: u16 = 443;

pub struct ContainerAuthorizer {
    pub run: Arc<RunContext>,
    pub network: Arc<Network>,
    pub origin: Origin,
    pub address: Address,
    /// Only to see whether the client is still there.
    pub client: UnixStream,
    pub has_offered_network: Arc<AtomicBool>,
}

impl ContainerAuthorizer {
    fn evidence(&self) -> evidence::Process<'_> {
        let Origin { pid, program, principal } = &self.origin;
        evidence::Process { tree: &self.run.tree, pid: *pid, program, principal: principal.clone() }
    }

    fn ruling_on(&self, operation: &Operation) -> Option<Ruling> {
        if operation.input.is_null() {
            return None;
        }
        // A rule that was written for other requests must not give the host away.
        self.network.rule_on(&operation.input).filter(|ruling| ruling.verdict != Verdict::Allow)
    }
}

impl Authorizer for ContainerAuthorizer {
    fn permit(&self, operation: &Operation) -> Result<(), String> {
        let request =
            EngineRequest { authorizer: self, operation, ruling: self.ruling_on(operation) };
        self.run.decider.permit(request, self).map(drop).map_err(|refused| refused.to_string())
    }

    fn rule_for(&self, grant: &Grant) -> Option<Verdict> {
        let by_rule = self.run.policy.rule_for_grant(grant, &self.evidence());
        // Where every question is answered with yes, there is no need to wait for a failure.
        by_rule.or(self.run.decider.approves_all().then_some(Verdict::Ask))
    }

    fn publishes(&self, port: u16) -> bool {
        self.run.policy.publishes(port, &self.evidence())
    }

    fn offer_network(&self, subject: &str) {
        if self.rule_for(&Grant::Network).is_some() || self.has_offered_network.swap(true, SeqCst) {
            return;
        }
        let need =
            Need { grant: Grant::Network, cause: format!("{subject} has failed without it") };
        let object = "containers the network".into();
        let offer = Operation { verb: "give", object, needs: vec![need], ..Operation::default() };
        if self.permit(&offer).is_ok() {
            let line = format!(
                "{subject} had no network. Those that you create from now on have it, so try again"
            );
            self.run.reporter.announce(self, line);
        } else if self.keep_waiting().is_err() {
            self.has_offered_network.store(false, SeqCst);
        }
    }
}

/// A question lasts only while the client waits, so that a late yes starts nothing.
impl Caller for ContainerAuthorizer {
    fn can_wait(&self) -> bool {
        !self.run.shutdown.has_begun()
    }

    fn keep_waiting(&self) -> rustix::io::Result<()> {
        let mut client = [PollFd::new(&self.client, PollFlags::empty())];
        let has_gone = poll(&mut client, Some(&Timespec::default())) == Ok(1);
        if self.can_wait() && !has_gone { Ok(()) } else { Err(Errno::CANCELED) }
    }
}

struct EngineRequest<'a> {
    authorizer: &'a ContainerAuthorizer,
    operation: &'a Operation,
    /// What request rules say.
    ruling: Option<Ruling>,
}

impl EngineRequest<'_> {
    /// A pull may go to any registry but one that is denied, and its name may hold no secret.
    fn judge_registry(&self, registry: &str, judgement: &mut Judgement) {
        let ContainerAuthorizer { run, address, .. } = self.authorizer;
        let evidence = &self.authorizer.evidence();
        let send =
            Action::Send { to: address.endpoint(), content: &self.operation.object, headers: "" };
        let mut objections = vec![run.judge.judge(&send, evidence)];
        let host =
            registry.parse::<HostPort>().or_else(|_| format!("{registry}:{REGISTRY_PORT}").parse());
        if let Ok(host) = host {
            let to = host.endpoint();
            let connection =
                run.judge.judge(&Action::Connect { to, peer: Peer::Outside }, evidence);
            objections.extend(Some(connection).filter(|found| found.verdict == Verdict::Deny));
        }
        for objection in objections.into_iter().filter(|found| found.verdict != Verdict::Allow) {
            if let Some(reason) = objection.reasons.first() {
                add_reason(judgement, objection.verdict, reason.clone());
            }
        }
    }
}

impl<'a> Request<'a> for EngineRequest<'a> {
    fn judge(&self) -> Judgement {
        let needs = self.operation.needs.iter().map(|need| (&need.grant, need.cause.as_str()));
        let mut judgement =
            self.authorizer.run.policy.judge_grants(needs, &self.authorizer.evidence());
        if let Some(registry) = &self.operation.registry {
            self.judge_registry(registry, &mut judgement);
        }
        if let Some(ruling) = &self.ruling {
            add_reason(&mut judgement, ruling.verdict, reason_for(ruling));
        }
        judgement.recorded |= !self.operation.only_reads;
        judgement
    }

    fn describe(&self) -> Record<'a> {
        let Operation { verb, object, .. } = self.operation;
        let target = self.authorizer.run.policy.redact(&format!("{verb} {object}")).into_owned();
        let target = text::shortened(&target, MAX_TARGET_BYTES).into_owned();
        let record = record_of(&self.authorizer.origin, RecordKind::Container.as_str(), target);
        Record { change: Some((*verb).into()), ..record }
    }

    fn topic(&self, judgement: &Judgement) -> Option<String> {
        // Where there are causes, the answer becomes a rule.
        judgement
            .causes
            .is_empty()
            .then(|| format!("{}: {}", self.describe().target, judgement.why()))
    }

    fn lasts_the_run(&self) -> bool {
        let needs = &self.operation.needs;
        !needs.is_empty() && needs.iter().all(|need| need.grant == Grant::Network)
    }
}
