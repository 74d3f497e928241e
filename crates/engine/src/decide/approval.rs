//! A request on its way through a decision.

use reins_model::{Answer, Reason, Record, Scope, Verdict};
use reins_policy::Judgement;
use reins_supervisor::RESTART;
use rustix::io::Errno;

use super::asker::{Inquiry, Reply};
use super::decider::Decider;
use super::refused::Refused;
use super::request::{Concern, Conclusion, Request};
use crate::support::Caller;

impl Decider {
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
        let is_routine = !judgement.recorded && judgement.verdict == Verdict::Allow;
        let record = if is_routine { None } else { Some(judged_record(&request, &judgement)) };
        let mut approval =
            Approval { decider: self, caller, request, judgement, record, scope: Scope::Once };
        match approval.judgement.verdict {
            Verdict::Allow => {}
            Verdict::Ask => approval.ask(rules_seen)?,
            Verdict::Deny if self.asker.is_monitoring() && approval.can_be_let_through() => {
                approval.ask(rules_seen)?
            }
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
}

/// Permission for one request. [`Approval::begin`] must succeed before its effect.
pub struct Approval<'a, 'r, R> {
    decider: &'a Decider,
    caller: &'a dyn Caller,
    request: R,
    pub judgement: Judgement,
    /// `None` for a routine action, such as an ordinary read.
    pub record: Option<Record<'r>>,
    /// How long the person's answer lasts, if one was asked.
    pub scope: Scope,
}

impl<'a, 'r, R: Request<'r>> Approval<'a, 'r, R> {
    /// Asks about the request itself.
    fn ask(&mut self, rules_seen: u64) -> Result<(), Refused> {
        let record = self.take_record();
        let inquiry = Inquiry {
            record: &record,
            causes: &self.judgement.causes,
            topic: self.request.topic(&self.judgement),
            diff: &|| self.request.diff(),
            judge_again: &|| self.request.judge().verdict,
            rules_seen,
            masking: self.request.masking(),
            program: self.request.program(&self.judgement),
            lasts_the_run: self.request.lasts_the_run(),
        };
        let reply = self.decider.asker.ask(inquiry, self.caller)?;
        self.accept(reply, record)?;
        self.request.approved(&self.judgement, self.scope);
        Ok(())
    }

    /// Whether some rule could allow what has been denied. None opens reins's controls or other processes.
    fn can_be_let_through(&self) -> bool {
        !self.judgement.causes.is_empty()
            && self.judgement.reasons.iter().all(|reason| reason.source != "isolate")
    }

    pub fn request(&self) -> &R {
        &self.request
    }

    /// Asks about a further concern, such as that a file cannot be saved first.
    pub fn confirm(&mut self, concern: Concern) -> Result<(), Refused> {
        let mut record = self.take_record();
        let reason = Reason { source: concern.source.into(), score: 0.0, text: concern.why };
        record.reasons.to_mut().insert(0, reason);
        record.rules.clear();
        let inquiry = Inquiry {
            record: &record,
            causes: &[],
            topic: concern.topic,
            diff: &|| None,
            judge_again: &|| Verdict::Ask,
            rules_seen: self.decider.asker.rules_made(),
            masking: None,
            program: None,
            lasts_the_run: false,
        };
        let reply = self.decider.asker.ask(inquiry, self.caller)?;
        self.accept(reply, record)
    }

    fn accept(&mut self, reply: Reply, mut record: Record<'r>) -> Result<(), Refused> {
        record.verdict = Some(self.judgement.verdict.max(Verdict::Ask));
        if self.decider.asker.is_monitoring() {
            self.decider.reporter.monitored(&record);
        }
        record.answer = Some(reply.answer);
        record.answered_by = Some(reply.by.to_string().into());
        record.masked = reply.is_masked;
        self.record = Some(record);
        self.scope = reply.scope;
        if reply.answer == Answer::Approved || reply.is_masked {
            Ok(())
        } else {
            Err(self.refuse(Some(&reply)))
        }
    }

    fn refuse(&mut self, reply: Option<&Reply>) -> Refused {
        let mut record = self.take_record();
        let message = reply.and_then(|reply| reply.message.as_deref());
        if let Some(message) = message {
            let reason = Reason { source: "message".into(), score: 0.0, text: message.into() };
            record.reasons.to_mut().push(reason);
        }
        self.decider.note(&mut record);
        self.request.observe(&self.judgement, Conclusion::Refused);
        let explanation = explain(&record, reply);
        self.decider.reporter.refused(&record, &explanation, self.caller);
        if record.is_housekeeping() {
            Refused::Declined(explanation)
        } else {
            Refused::Denied(explanation)
        }
    }

    fn take_record(&mut self) -> Record<'r> {
        self.record.take().unwrap_or_else(|| judged_record(&self.request, &self.judgement))
    }

    /// Gives even a routine action a record.
    pub fn require_record(&mut self) {
        self.record = Some(self.take_record());
    }

    pub fn was_asked(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.answer.is_some())
    }

    /// Whether the verdict holds for the files as they are now.
    pub fn still_holds(&self) -> bool {
        let now = self.request.judge();
        let is_unchanged = now.verdict == self.judgement.verdict
            && now.reasons.first() == self.judgement.reasons.first();
        now.verdict == Verdict::Allow || is_unchanged
    }

    /// Writes the record. The effect must not happen if this fails.
    pub fn begin(&mut self) -> Result<(), Refused> {
        if let Some(record) = &mut self.record {
            self.decider.record(record, self.caller)?;
        }
        Ok(())
    }

    pub fn succeeded(&self) {
        self.request.observe(&self.judgement, Conclusion::Performed);
    }

    /// Corrects the record, which said that the effect was about to happen.
    pub fn failed(&self, errno: Errno) {
        let Some(record) = &self.record else { return };
        let errno = if errno == RESTART { Errno::INTR } else { errno };
        self.decider.note(&mut Record {
            pid: record.pid,
            program: record.program.clone(),
            action: "failed".into(),
            target: record.target.clone(),
            of: Some(record.seq),
            error: Some(errno.to_string()),
            ..Record::default()
        });
    }
}

fn judged_record<'r>(request: &impl Request<'r>, judgement: &Judgement) -> Record<'r> {
    Record {
        verdict: Some(judgement.verdict),
        score: judgement.score,
        reasons: judgement.reasons.clone().into(),
        rules: judgement.causes.iter().map(|cause| cause.exact.clone()).collect(),
        ..request.describe()
    }
}

/// Why a request was refused, worded so that an agent changes course instead of retrying.
fn explain(record: &Record<'_>, reply: Option<&Reply>) -> String {
    let why = record.reasons.first().map_or("", |reason| reason.text.trim_end_matches('.'));
    match reply {
        Some(reply) => format!("{why}, and {}", reply.explanation()),
        None => format!("{why}. Trying again will not help."),
    }
}
