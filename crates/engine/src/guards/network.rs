//! Decides for the resolver and the proxy, which act when no system call is waiting.

use std::sync::Arc;

use reins_model::{Action, Endpoint, Evidence, Peer, Record, Role, Verdict, text};
use reins_net::{
    Authorizer, CredentialUse, Destination, Lookup, McpServers, Message, Origin, Ruling,
};
use reins_policy::Judgement;
use reins_supervisor::evidence;

use super::ssh::SshAgent;
use super::tools::RemoteServers;
use super::undo::Effects;
use crate::decide::{
    ActionRequest, Conclusion, CredentialRequest, Judge, Request, RunContext, reason_for, record_of,
};
use crate::support::describe;

const MAX_TARGET_BYTES: usize = 4096;

pub struct NetworkAuthorizer {
    pub run: Arc<RunContext>,
    pub ssh: Arc<SshAgent>,
    pub effects: Arc<Effects>,
    pub remote_servers: RemoteServers,
}

impl NetworkAuthorizer {
    fn permit<'a>(&self, request: impl Request<'a>) -> Result<(), String> {
        let caller = self.run.background();
        self.run.decider.permit(request, &caller).map_err(|refused| refused.to_string())?;
        Ok(())
    }

    fn send(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        message: &Message,
        settled: Option<Judgement>,
    ) -> Result<(), String> {
        let judge = &self.run.judge;
        let evidence = &self.evidence(origin);
        self.permit(SendRequest { judge, origin, to, message, evidence, settled })?;
        if let Some(kind) = self.effect_of(to, message) {
            self.effects.record_sent(origin, kind, &message.target);
        }
        Ok(())
    }

    /// The kind of effect that a message has, if undo cannot reach it.
    fn effect_of(&self, to: Endpoint<'_>, message: &Message) -> Option<&'static str> {
        if message.writes {
            return Some("sql");
        }
        let line = message.request_line.as_ref()?;
        // A push is recorded with its command.
        let is_known =
            line.path.ends_with("/git-receive-pack") || self.run.policy.is_tunnelled(&to);
        let only_reads = reins_policy::is_download(&line.method, &line.path, false);
        if is_known || only_reads || message.is_for_mcp { None } else { Some("request") }
    }

    fn record(&self, mut record: Record<'_>) -> Result<(), String> {
        let caller = self.run.background();
        self.run.decider.record(&mut record, &caller).map_err(|refused| refused.to_string())?;
        Ok(())
    }

    fn evidence<'a>(&'a self, origin: &'a Origin) -> evidence::Process<'a> {
        evidence::Process {
            tree: &self.run.tree,
            pid: origin.pid,
            program: &origin.program,
            principal: origin.principal.clone(),
        }
    }
}

impl Authorizer for NetworkAuthorizer {
    fn hosts(&self, patterns: &[String]) -> Option<reins_net::Hosts> {
        let hosts = reins_policy::Hosts::try_from(patterns.to_vec()).ok()?;
        Some(Arc::new(move |to| hosts.cover(&to)))
    }

    fn allows_name(&self, name: &str) -> bool {
        self.run.policy.allows_name(name)
    }

    fn preview(&self, to: Endpoint<'_>) -> Verdict {
        self.run.policy.preview_connection(to)
    }

    fn record_lookup(&self, name: &str, lookup: Lookup) -> Result<(), String> {
        let change = if lookup == Lookup::Forwarded { "forwarded" } else { "placeholder" };
        let name = self.run.policy.redact(name);
        self.record(Record { change: Some(change.into()), ..Record::note("dns", name) })
    }

    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String> {
        let request = ActionRequest {
            judge: &self.run.judge,
            action: &Action::Connect { to, peer: Peer::Outside },
            evidence: &self.evidence(origin),
            actor: origin,
        };
        self.permit(request)
    }

    fn record_connection(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        ruling: &Ruling,
    ) -> Result<(), String> {
        let target = self.run.policy.redact(&to.to_string()).into_owned();
        self.record(Record {
            verdict: Some(Verdict::Allow),
            reasons: vec![reason_for(ruling)].into(),
            ..record_of(origin, "connect", target)
        })
    }

    fn inspect(&self, origin: &Origin, to: Endpoint<'_>, message: &Message) -> Result<(), String> {
        self.send(origin, to, message, None)
    }

    fn try_inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        message: &Message,
    ) -> Option<Result<(), String>> {
        let judgement = self.run.judge.judge_message(to, message, &self.evidence(origin));
        if judgement.verdict != Verdict::Allow {
            return None;
        }
        Some(self.send(origin, to, message, Some(judgement)))
    }

    fn database_rule(&self, origin: &Origin, to: Endpoint<'_>, database: &str) -> Option<Ruling> {
        self.run.judge.database_rule(to, database, &self.evidence(origin))
    }

    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool {
        self.run.policy.is_tunnelled(&to)
    }

    fn is_download_only(&self, origin: &Origin, to: Endpoint<'_>) -> bool {
        self.run.policy.is_download_only(&to, &self.evidence(origin))
    }

    fn has_read_a_token(&self) -> bool {
        self.run.policy.has_read_a_token()
    }

    fn use_credential(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        credential: &CredentialUse,
    ) -> Result<(), String> {
        let policy = &*self.run.policy;
        let token = describe::credential(policy, credential);
        let target = policy.redact(&to.to_string()).into_owned();
        let request = CredentialRequest {
            policy,
            origin,
            evidence: &self.evidence(origin),
            to,
            target,
            id: credential_id(credential),
            usage: format!("sends {token}"),
            file: Some(&credential.file),
            earlier: self.run.judge.logins().take_for_token(origin.pid, to, &token),
            lasts_the_run: true,
        };
        let caller = self.run.background();
        request.decide(&self.run.decider, &caller).map_err(|refused| refused.to_string())
    }

    fn saw_ssh_host(&self, origin: &Origin, to: &Destination, host_key: &str) {
        self.ssh.saw_host(origin, to, host_key);
    }

    fn record_failure(&self, origin: &Origin, to: Endpoint<'_>, error: &std::io::Error) {
        let target = self.run.policy.redact(&to.to_string()).into_owned();
        let error = Some(error.to_string());
        self.run.decider.note(&mut Record { error, ..record_of(origin, "failed", target) });
    }

    /// What a local server passes on to a remote one was judged when the agent sent it.
    fn mcp_servers(&self, origin: &Origin) -> Option<&dyn McpServers> {
        (origin.principal.role != Role::McpServer).then_some(&self.remote_servers)
    }

    fn warn(&self, line: String) {
        self.run.reporter.warn_at_end(self.run.policy.redact(&line).into_owned());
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
        // An application sends its token with every request, and should be asked about once.
        if judgement.reasons.iter().all(|reason| reason.source == "leak") {
            let program = self.judge.policy().program_name(self.evidence).unwrap_or_default();
            return Some(format!("secret to {} by {program}", self.to));
        }
        Some(format!("request {}: {}", self.describe().target, judgement.why()))
    }

    fn observe(&self, _: &Judgement, conclusion: Conclusion) {
        if conclusion == Conclusion::Performed {
            let bytes = self.message.content.len() + self.message.headers.len();
            self.judge.policy().observe_sent(bytes as u64, self.evidence.elapsed());
            if self.message.is_statement {
                self.judge.policy().observe_statement(&self.to);
            }
        }
    }
}
