//! Decides for the resolver and the proxy, which act when no system call is waiting.

use std::sync::Arc;

use reins_model::{Action, Endpoint, Evidence, Peer, Reason, Record, Verdict, text};
use reins_net::{Authorizer, CredentialUse, Destination, Lookup, Message, Origin, Ruling};
use reins_policy::Judgement;
use reins_supervisor::{Tree, evidence};

use crate::decide::{
    ActionRequest, Background, CredentialRequest, Decider, Fate, Judge, Request, record_of,
};
use crate::describe;
use crate::report::Reporter;
use crate::ssh::SshAgent;
use crate::watchers::Shutdown;

const MAX_TARGET_BYTES: usize = 4096;

pub struct NetworkAuthorizer {
    pub judge: Judge,
    pub decider: Arc<Decider>,
    pub reporter: Arc<Reporter>,
    pub ssh: Arc<SshAgent>,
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

    fn record(&self, mut record: Record<'_>) -> Result<(), String> {
        let caller = Background(&self.shutdown);
        self.decider.record(&mut record, &caller).map_err(|refused| refused.to_string())?;
        Ok(())
    }

    fn evidence(&self, origin: &Origin) -> evidence::Process<'_> {
        evidence::Process { tree: &self.tree, pid: origin.pid }
    }
}

impl Authorizer for NetworkAuthorizer {
    fn allows_name(&self, name: &str) -> bool {
        self.judge.policy().allows_name(name)
    }

    fn preview(&self, to: Endpoint<'_>) -> Verdict {
        self.judge.judge(&Action::Connect { to, peer: Peer::Outside }, &evidence::Files).verdict
    }

    fn record_lookup(&self, name: &str, lookup: Lookup) -> Result<(), String> {
        let change = if lookup == Lookup::Forwarded { "forwarded" } else { "placeholder" };
        let name = self.judge.policy().redact(name);
        self.record(Record { change: Some(change.into()), ..Record::note("dns", name) })
    }

    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String> {
        let request = ActionRequest {
            judge: &self.judge,
            action: &Action::Connect { to, peer: Peer::Outside },
            evidence: &self.evidence(origin),
            actor: origin,
        };
        self.permit(request, to)
    }

    fn record_connection(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        ruling: &Ruling,
    ) -> Result<(), String> {
        let target = self.judge.policy().redact(&to.to_string()).into_owned();
        self.record(Record {
            verdict: Some(Verdict::Allow),
            reasons: vec![reason_for(ruling)].into(),
            ..record_of(origin, "connect", target)
        })
    }

    fn inspect(&self, origin: &Origin, to: Endpoint<'_>, message: &Message) -> Result<(), String> {
        let evidence = &self.evidence(origin);
        self.permit(
            SendRequest { judge: &self.judge, origin, to, message, evidence, settled: None },
            to,
        )
    }

    fn try_inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        message: &Message,
    ) -> Option<Result<(), String>> {
        let evidence = &self.evidence(origin);
        let judgement = self.judge.judge_message(to, message, evidence);
        if judgement.verdict != Verdict::Allow {
            return None;
        }
        let settled = Some(judgement);
        Some(
            self.permit(
                SendRequest { judge: &self.judge, origin, to, message, evidence, settled },
                to,
            ),
        )
    }

    fn database_rule(&self, origin: &Origin, to: Endpoint<'_>, database: &str) -> Option<Ruling> {
        self.judge.database_rule(to, database, &self.evidence(origin))
    }

    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool {
        self.judge.policy().is_tunnelled(&to)
    }

    fn is_download_only(&self, to: Endpoint<'_>) -> bool {
        self.judge.policy().is_download_only(&to)
    }

    fn use_credential(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        credential: &CredentialUse,
    ) -> Result<(), String> {
        let policy = self.judge.policy();
        let token = describe::credential(policy, credential);
        let target = policy.redact(&to.to_string()).into_owned();
        let request = CredentialRequest {
            policy,
            origin,
            evidence: &self.evidence(origin),
            to,
            target: target.clone(),
            id: credential_id(credential),
            deed: format!("sends {token}"),
            file: &credential.file,
            earlier: self.judge.logins().take_for_token(origin.pid, to, &token),
            lasts_the_run: true,
        };
        let caller = Background(&self.shutdown);
        request.decide(&self.decider, &caller).map_err(|refused| refused.to_string())?;
        self.reporter.summary().add_host(&target);
        Ok(())
    }

    fn saw_ssh_host(&self, origin: &Origin, to: &Destination, host_key: &str) {
        self.ssh.saw_host(origin, to, host_key);
    }

    fn record_failure(&self, origin: &Origin, to: Endpoint<'_>, error: &std::io::Error) {
        let target = self.judge.policy().redact(&to.to_string()).into_owned();
        let error = Some(error.to_string());
        self.decider.note(&mut Record { error, ..record_of(origin, "failed", target) });
    }

    fn trouble(&self, line: String) {
        self.reporter.warn_at_end(self.judge.policy().redact(&line).into_owned());
    }
}

/// What rules call a secret of a masked file. The run chooses some names, so none may be a pattern.
fn credential_id(CredentialUse { name, file, .. }: &CredentialUse) -> String {
    let is_plain = |next: char| next.is_alphanumeric() || "/._-:@".contains(next);
    format!("{}:{name}", text::of_path(file)).replace(|next| !is_plain(next), "-")
}

/// An HTTP request or a database statement.
struct SendRequest<'a> {
    judge: &'a Judge,
    origin: &'a Origin,
    to: Endpoint<'a>,
    message: &'a Message,
    evidence: &'a dyn Evidence,
    /// Its judgement, if that is known and needs no question.
    settled: Option<Judgement>,
}

impl<'a> Request<'a> for SendRequest<'a> {
    fn judge(&self) -> Judgement {
        let judge = || self.judge.judge_message(self.to, self.message, self.evidence);
        self.settled.clone().unwrap_or_else(judge)
    }

    fn describe(&self) -> Record<'a> {
        let target = self.judge.policy().redact(&self.message.target);
        record_of(self.origin, "request", text::shortened(&target, MAX_TARGET_BYTES).into_owned())
    }

    fn topic(&self, judgement: &Judgement) -> Option<String> {
        Some(format!("request {}: {}", self.describe().target, judgement.why()))
    }

    fn observe(&self, _: &Judgement, fate: Fate) {
        if fate == Fate::Happened {
            let bytes = self.message.content.len() + self.message.headers.len();
            self.judge.policy().observe_sent(bytes as u64, self.evidence.elapsed());
            if self.message.is_statement {
                self.judge.policy().observe_statement(&self.to);
            }
        }
    }
}

impl Judge {
    /// Judges a request or a statement: the strictest of the policy's verdict on its content, the
    /// rules' ruling, and any objection to what it asks of a package registry.
    pub fn judge_message(
        &self,
        to: Endpoint<'_>,
        message: &Message,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let action = Action::Send { to, content: &message.content, headers: &message.headers };
        let mut judgement = self.judge(&action, evidence);
        let mut ruling = message.ruling.clone();
        if let Some(database) = &message.database {
            // An answer may have become an `sql` rule since the message was read.
            ruling = self.database_rule(to, database, evidence).or(ruling);
            if judgement.verdict == Verdict::Allow {
                judgement.causes.extend(self.policy().rules_for_database(to, database));
            }
        }
        if let Some(ruling) = &ruling {
            add_reason(&mut judgement, ruling.verdict, reason_for(ruling));
        } else if let Some(line) = &message.request_line
            && let Some(objection) =
                self.policy().registry_objection(&to, &line.method, &line.path, line.has_body)
        {
            add_reason(&mut judgement, Verdict::Ask, objection);
        }
        if judgement.verdict == Verdict::Allow {
            judgement.causes.clear();
        }
        judgement.recorded = !message.is_continuation || judgement.verdict != Verdict::Allow;
        judgement
    }

    /// What the `sql` rules say about a database.
    pub fn database_rule(
        &self,
        to: Endpoint<'_>,
        database: &str,
        evidence: &dyn Evidence,
    ) -> Option<Ruling> {
        let (verdict, reason) = self.policy().judge_database(to, database, evidence)?;
        Some(Ruling { verdict, source: reason.source, text: reason.text })
    }
}

/// The weightiest reason comes first.
fn add_reason(judgement: &mut Judgement, verdict: Verdict, reason: Reason) {
    if verdict >= judgement.verdict {
        judgement.verdict = verdict;
        judgement.reasons.insert(0, reason);
    } else {
        judgement.reasons.push(reason);
    }
}

fn reason_for(ruling: &Ruling) -> Reason {
    Reason { source: ruling.source.clone(), score: 0.0, text: ruling.text.clone() }
}
