//! A request to use a secret that stays outside the run.

use std::path::Path;

use reins_model::{Endpoint, Evidence, Reason, Record, Scope, Verdict};
use reins_net::Origin;
use reins_policy::{Judgement, Policy};

use super::decider::Decider;
use super::refused::Refused;
use super::request::{Request, record_of};
use crate::support::{Caller, OrWarn, describe_listener};

pub struct CredentialRequest<'a> {
    pub policy: &'a Policy,
    pub origin: &'a Origin,
    pub evidence: &'a dyn Evidence,
    pub to: Endpoint<'a>,
    /// What the record and the question name as its target.
    pub target: String,
    /// What rules call the credential.
    pub id: String,
    /// What the program does with it, as in "sends `TOKEN` from .env".
    pub usage: String,
    /// Where the secret is kept, if it is in a file.
    pub file: Option<&'a Path>,
    /// The scope of a yes to an earlier question that covered this one.
    pub earlier: Option<Scope>,
    /// A client sends its token with every request, and must not be asked about each.
    pub lasts_the_run: bool,
}

impl CredentialRequest<'_> {
    pub fn decide(self, decider: &Decider, caller: &dyn Caller) -> Result<(), Refused> {
        if let Some(mut scope) = self.earlier
            && self.by_policy().verdict == Verdict::Ask
        {
            if self.lasts_the_run && scope == Scope::Once {
                scope = Scope::Run;
            }
            let judgement = self.by_policy();
            let program = self.program(&judgement);
            let remembered = decider.asker.remember_yes(judgement.causes, program, scope);
            remembered.or_warn(&decider.reporter, "remember a login");
        }
        decider.permit(self, caller).map(drop)
    }

    fn by_policy(&self) -> Judgement {
        let program = self.policy.program_name(self.evidence).unwrap_or_else(|| "a program".into());
        let mut why = format!("{program} {}", self.usage);
        if self.file.is_some() {
            why += ", which stays outside the run";
        }
        self.policy.judge_credential(self.to, &self.id, self.file, why, self.evidence)
    }
}

impl<'a> Request<'a> for CredentialRequest<'a> {
    fn judge(&self) -> Judgement {
        let mut judgement = self.by_policy();
        if self.earlier.is_some() && judgement.verdict == Verdict::Ask {
            judgement.verdict = Verdict::Allow;
            let text = "the answer about the connection covers it".into();
            judgement.reasons.push(Reason { source: "answer".into(), score: 0.0, text });
        }
        if judgement.verdict == Verdict::Ask
            && let Some(listener) = describe_listener(&self.to)
        {
            let text = format!("the server is {listener}");
            judgement.reasons.push(Reason { source: "credential".into(), score: 0.0, text });
        }
        judgement
    }

    fn describe(&self) -> Record<'a> {
        record_of(self.origin, "credential", self.target.clone())
    }

    fn lasts_the_run(&self) -> bool {
        self.lasts_the_run
    }

    fn program(&self, _: &Judgement) -> Option<String> {
        // A program that has ended goes by its file.
        let file = || self.origin.program.to_string_lossy().into_owned();
        Some(self.policy.program_name(self.evidence).unwrap_or_else(file))
    }
}
