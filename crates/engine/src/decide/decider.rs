//! Writes the records of decisions. [`Decider::decide`] is in `approval`.

use std::sync::Arc;

use reins_audit::Log;
use reins_control::{AnswersReply, AnswersRequest};
use reins_model::{Answer, Record, RecordKind, Verdict};
use reins_sys::LogError;

use super::asker::Asker;
use super::refused::Refused;
use super::request::{Conclusion, Request};
use crate::support::{Caller, OrWarn, Reporter};

pub struct Decider {
    pub(super) log: Arc<Log>,
    pub(super) asker: Asker,
    pub(super) reporter: Arc<Reporter>,
}

impl Decider {
    pub fn new(log: Arc<Log>, asker: Asker, reporter: Arc<Reporter>) -> Self {
        Self { log, asker, reporter }
    }

    /// Records and observes something that the kernel has already let happen. It has no verdict.
    pub fn record_after_the_fact<'a>(&self, request: &impl Request<'a>, caller: &dyn Caller) {
        let judgement = request.judge();
        request.observe(&judgement, Conclusion::Performed);
        let mut record = Record { reasons: judgement.reasons.into(), ..request.describe() };
        // It is too late to refuse this one, but the user is told, and later requests fail.
        self.record(&mut record, caller).log_error("record what has happened");
    }

    /// Writes a record whose effect must not happen without it.
    pub fn record(&self, record: &mut Record<'_>, caller: &dyn Caller) -> Result<u64, Refused> {
        self.append(record).map_err(|error| self.unrecorded("the run's log", error, caller))
    }

    /// Writes a record on which no effect depends.
    pub fn note(&self, record: &mut Record<'_>) {
        self.append(record).or_warn(&self.reporter, "write to the run's log");
    }

    fn append(&self, record: &mut Record<'_>) -> std::io::Result<u64> {
        let seq = self.log.append(record)?;
        if matches!(record.kind(), RecordKind::Connect | RecordKind::Failed) {
            self.reporter.summary().add_connection(record);
        }
        Ok(seq)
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

    /// Whether every question gets a yes, with no person asked.
    pub fn approves_all(&self) -> bool {
        self.asker.approves_all()
    }

    /// Settles the open questions that the policy's new rules cover.
    pub fn rules_changed(&self) {
        self.asker.rules_changed("an edit of the policy");
    }

    /// Serves `reins allow` and `reins answers`.
    pub fn serve_answers(&self, request: AnswersRequest) -> AnswersReply {
        let answers = self.asker.answers();
        match request {
            AnswersRequest::List => {}
            AnswersRequest::Allow(rules) => {
                for rule in rules {
                    let line = format!("you allowed {rule}");
                    answers.allow(rule)?;
                    self.note(&mut Record::note("policy", line));
                }
                self.asker.rules_changed("reins allow");
            }
            AnswersRequest::Withdraw(withdrawn) => {
                let held = answers.list();
                answers.withdraw(&withdrawn);
                for (verdict, rule) in withdrawn.iter().filter(|answer| held.contains(answer)) {
                    let line = format!("you withdrew the answer {} {rule}", rule.keyword(*verdict));
                    self.note(&mut Record::note("policy", line));
                }
            }
        }
        Ok(answers.list())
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
                role: question.role,
                package: question.package,
                server: question.server,
                action: question.action.into(),
                target: question.target.into(),
                arguments: question.arguments,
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
