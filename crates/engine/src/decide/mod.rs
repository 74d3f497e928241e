//! The one path from a request to a decision.
//!
//! ```text
//! judge ─ ask a person, if need be ─┬─ refuse: record, observe, tell the caller
//!                                   └─ Approval ─ begin: record ─ (the effect) ─ observe
//! ```
//!
//! Files, commands, the network, settings, the disk guard and secrets each describe what they want
//! as a [`Request`], on behalf of a [`Caller`]. Only that caller's thread waits for an answer.

mod alerts;
mod answers;
mod approval;
mod asker;
mod caller;
mod credential;
mod judge;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use reins_audit::Log;
use reins_model::{Answer, Reason, Record, Scope, Verdict};
use reins_policy::Judgement;
use reins_sys::LogError;

pub use self::approval::{Approval, Refused};
pub use self::asker::{Asker, AskerSetup};
pub use self::caller::{Background, Caller, Processes};
pub use self::credential::CredentialRequest;
pub use self::judge::Judge;
pub use self::request::{ActionRequest, Actor, Concern, Fate, GuardRequest, Request, record_of};
use crate::report::Reporter;

pub struct Decider {
    log: Arc<Log>,
    asker: Asker,
    reporter: Arc<Reporter>,
}

impl Decider {
    pub fn new(log: Arc<Log>, asker: Asker, reporter: Arc<Reporter>) -> Self {
        Self { log, asker, reporter }
    }

    /// Judges a request, and waits for a person if need be. A refusal is complete when this
    /// returns. An approval is not recorded until [`Approval::begin`].
    pub fn decide<'a, 'r, R: Request<'r>>(
        &'a self,
        request: R,
        caller: &'a dyn Caller,
    ) -> Result<Approval<'a, 'r, R>, Refused> {
        // Read before judging, so that an answer given in between is not missed.
        let rules_seen = self.asker.rules_made();
        let judgement = request.judge();
        let mut approval = Approval::new(self, caller, request, judgement);
        match approval.judgement.verdict {
            Verdict::Allow => {}
            Verdict::Ask => approval.ask(rules_seen)?,
            Verdict::Deny => return Err(approval.refuse(None)),
        }
        Ok(approval)
    }

    /// Decides and records a request whose effect cannot fail. Returns how long the answer lasts.
    pub fn permit<'r>(
        &self,
        request: impl Request<'r>,
        caller: &dyn Caller,
    ) -> Result<Scope, Refused> {
        let mut approval = self.decide(request, caller)?;
        approval.begin()?;
        approval.succeeded();
        Ok(approval.scope)
    }

    /// Records and observes something that the kernel has already let happen. It has no verdict.
    pub fn witness<'a>(&self, request: &impl Request<'a>, caller: &dyn Caller) {
        let judgement = request.judge();
        request.observe(&judgement, Fate::Happened);
        let mut record = Record { reasons: judgement.reasons.into(), ..request.describe() };
        // It is too late to refuse this one, but the user is told, and later requests fail.
        self.record(&mut record, caller).log_error("record what has happened");
    }

    /// Writes a record whose effect must not happen without it.
    pub fn record(&self, record: &mut Record<'_>, caller: &dyn Caller) -> Result<u64, Refused> {
        self.log.append(record).map_err(|error| self.unrecorded("the run's log", error, caller))
    }

    /// Writes a record on which no effect depends.
    pub fn note(&self, record: &mut Record<'_>) {
        self.log.append(record).log_error("write to the run's log");
    }

    /// The refusal for an effect that `file` has no room to account for.
    pub fn unrecorded(
        &self,
        file: &'static str,
        cause: std::io::Error,
        caller: &dyn Caller,
    ) -> Refused {
        let refused = Refused::Unrecorded { file, cause };
        self.reporter.tell_once(caller, file, &format!("refused, because {refused}"));
        self.reporter.warn_at_end(format!("some actions were refused, because {refused}"));
        refused
    }

    /// Settles the open questions that the policy's new rules cover.
    pub fn rules_changed(&self) {
        self.asker.rules_changed();
    }

    /// Records the questions whose callers have left with no answer.
    pub fn record_abandoned_questions(&self) {
        self.record_unanswered(self.asker.queue().remove_finished());
    }

    /// Records every question that is still open, at the end of the run.
    pub fn close(&self) {
        self.record_unanswered(self.asker.queue().close());
    }

    fn record_unanswered(&self, questions: Vec<reins_model::Question>) {
        for question in questions {
            self.note(&mut Record {
                rules: question.exact_rules(),
                pid: question.pid,
                action: question.action.into(),
                target: question.target.into(),
                verdict: Some(Verdict::Ask),
                answer: Some(Answer::Expired),
                answered_by: Some("its caller, which stopped waiting".into()),
                score: question.score,
                reasons: question.reasons.into(),
                ..Record::default()
            });
        }
    }
}

/// A judgement that no policy had a part in.
pub fn fixed_judgement(verdict: Verdict, source: &str, text: &str) -> Judgement {
    Judgement {
        verdict,
        score: 0.0,
        reasons: vec![Reason { source: source.into(), score: 0.0, text: text.into() }],
        causes: Vec::new(),
        recorded: true,
        is_provisional: false,
    }
}
