//! Decides for the resolver and the proxy, which act when no system call is waiting.

use std::sync::Arc;

use reins_audit::{Record, text};
use reins_net::{Gate, Inspection, Origin};
use reins_policy::{Action, Endpoint, Evidence, Judgement, Peer, Reason, Verdict};
use reins_supervisor::{Tree, evidence};

use crate::decide::{ActionRequest, Background, Decider, Fate, Judge, Request, record_of};
use crate::report::Reporter;
use crate::watchers::Shutdown;

const MAX_TARGET_BYTES: usize = 4096;

pub struct NetworkAuthorizer {
    pub judge: Judge,
    pub decider: Arc<Decider>,
    pub reporter: Arc<Reporter>,
    pub tree: Arc<Tree>,
    pub shutdown: Arc<Shutdown>,
}

impl NetworkAuthorizer {
    fn permit<'a>(&self, request: impl Request<'a>, to: Endpoint<'_>) -> Result<(), String> {
        let caller = Background(&self.shutdown);
        self.decider.permit(request, &caller).map_err(|refused| refused.to_string())?;
        self.reporter.summary().add_host(&self.judge.policy().redact(&to.to_string()));
        Ok(())
    }
}

impl Gate for NetworkAuthorizer {
    fn allows_name(&self, name: &str) -> bool {
        self.judge.policy().allows_name(name)
    }

    fn looked_up(&self, name: &str, is_forwarded: bool) {
        let mut record = Record::note("dns", self.judge.policy().redact(name));
        record.change = Some(if is_forwarded { "forwarded" } else { "placeholder" }.into());
        self.decider.note(&mut record);
    }

    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String> {
        let request = ActionRequest {
            judge: &self.judge,
            action: &Action::Connect { to, peer: Peer::Outside },
            evidence: &evidence::Process { tree: &self.tree, pid: origin.pid },
            actor: origin,
        };
        self.permit(request, to)
    }

    fn inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        inspection: &Inspection,
    ) -> Result<(), String> {
        let evidence = &evidence::Process { tree: &self.tree, pid: origin.pid };
        self.permit(SendRequest { judge: &self.judge, origin, to, inspection, evidence }, to)
    }

    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool {
        self.judge.policy().is_tunnelled(&to)
    }

    fn trouble(&self, line: String) {
        self.reporter.warn_at_end(self.judge.policy().redact(&line).into_owned());
    }
}

/// An HTTP request or a database statement.
struct SendRequest<'a> {
    judge: &'a Judge,
    origin: &'a Origin,
    to: Endpoint<'a>,
    inspection: &'a Inspection,
    evidence: &'a dyn Evidence,
}

impl<'a> Request<'a> for SendRequest<'a> {
    /// The stricter of the policy's verdict and that of the request rules.
    fn judge(&self) -> Judgement {
        let Inspection { content, headers, ruling, is_continuation, .. } = self.inspection;
        let action = Action::Send { to: self.to, content, headers };
        let mut judgement = self.judge.judge(&action, self.evidence);
        if let Some(ruling) = ruling {
            let reason =
                Reason { source: ruling.source.clone(), score: 0.0, text: ruling.text.clone() };
            if ruling.verdict >= judgement.verdict {
                judgement.verdict = ruling.verdict;
                judgement.reasons.insert(0, reason);
            } else {
                judgement.reasons.push(reason);
            }
        }
        judgement.recorded = !is_continuation || judgement.verdict != Verdict::Allow;
        judgement
    }

    fn describe(&self) -> Record<'a> {
        let target = self.judge.policy().redact(&self.inspection.target);
        record_of(self.origin, "request", text::shortened(&target, MAX_TARGET_BYTES).into_owned())
    }

    fn topic(&self, judgement: &Judgement) -> Option<String> {
        Some(format!("request {}: {}", self.describe().target, judgement.why()))
    }

    fn observe(&self, _: &Judgement, fate: Fate) {
        if fate == Fate::Happened {
            let bytes = self.inspection.content.len() + self.inspection.headers.len();
            self.judge.policy().observe_sent(bytes as u64, self.evidence.elapsed());
        }
    }
}
