//! Turns an `ask` verdict into an answer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use reins_control::{MAX_OPEN_QUESTIONS, Outcome, QuestionQueue, Ticket};
use reins_model::{Answer, Cause, Question, Record, Response, Scope, Verdict, text};
use reins_policy::{Answers, Masking, Policy};
use reins_store::{RunDir, Runs};
use reins_supervisor::RESTART;

use super::alerts::Alerts;
use super::answers::LastingAnswers;
use super::desktop::DesktopPrompt;
use super::refused::Refused;
use crate::support::{Caller, OnAsk, Processes, Reporter, describe};

/// How often a waiting caller is checked for signals.
const POLL_INTERVAL: Duration = Duration::from_millis(40);
const MAX_CHAIN_COMMAND_BYTES: usize = 2000;

pub struct AskerSetup<'a> {
    pub run: &'a RunDir,
    pub runs: Runs,
    pub policy: Arc<Policy>,
    /// Where answers given with `always` are kept.
    pub answers: Answers,
    pub processes: Arc<dyn Processes>,
    pub reporter: Arc<Reporter>,
    pub on_ask: Option<OnAsk>,
    pub timeout: Duration,
    /// Whether a person can be asked at the run's own terminal.
    pub has_prompt: bool,
}

pub struct Asker {
    queue: Arc<QuestionQueue>,
    answers: Arc<LastingAnswers>,
    /// The queue's own count, which every action would otherwise have to lock it for.
    rules_made: Arc<AtomicU64>,
    alerts: Alerts,
    desktop: DesktopPrompt,
    name: Option<String>,
    folder: String,
    run_command: String,
    runs: Runs,
    policy: Arc<Policy>,
    processes: Arc<dyn Processes>,
    reporter: Arc<Reporter>,
    on_ask: Option<OnAsk>,
    has_prompt: bool,
}

/// What is asked.
pub struct Inquiry<'a> {
    pub record: &'a Record<'a>,
    pub causes: &'a [Cause],
    /// See [`Request::topic`](super::Request::topic).
    pub topic: Option<String>,
    pub diff: &'a dyn Fn() -> Option<String>,
    pub judge_again: &'a dyn Fn() -> Verdict,
    /// [`Asker::rules_made`] from before the request was judged.
    pub rules_seen: u64,
    pub masking: Option<Masking>,
    /// See [`Request::program`](super::Request::program).
    pub program: Option<String>,
    pub lasts_the_run: bool,
}

/// The answer to an [`Inquiry`].
pub struct Reply {
    pub answer: Answer,
    pub by: AnsweredBy,
    pub scope: Scope,
    /// What the person wants the agent to do instead.
    pub message: Option<String>,
    /// Whether the caller gets the masked copy.
    pub is_masked: bool,
}

pub enum AnsweredBy {
    /// A person, at this place.
    Person(String),
    EarlierAnswer,
    Monitor,
    /// `--on-ask`, with this value.
    Flag(&'static str),
    Timeout,
    Nobody,
    FullQueue,
}

impl Asker {
    pub fn new(setup: AskerSetup<'_>) -> std::io::Result<Self> {
        let answers = Arc::new(LastingAnswers::new(setup.policy.clone(), setup.answers));
        let rules_made = Arc::new(AtomicU64::new(0));
        let on_answer = {
            let answers = answers.clone();
            let rules_made = rules_made.clone();
            let processes = setup.processes.clone();
            move |question: &Question, decision: &Response| {
                answers.remember(question, decision)?;
                if decision.scope != Scope::Once {
                    rules_made.fetch_add(1, Ordering::SeqCst);
                }
                if decision.kill {
                    processes.kill();
                }
                Ok(())
            }
        };
        let queue = QuestionQueue::new(setup.run.id(), setup.timeout, Box::new(on_answer))?;
        Ok(Self {
            desktop: DesktopPrompt::new(setup.policy.clone(), queue.clone()),
            queue,
            answers,
            rules_made,
            alerts: Alerts::new(setup.policy.clone(), setup.reporter.clone()),
            name: setup.run.name().map(str::to_owned),
            folder: text::of_path(setup.run.base()).into_owned(),
            run_command: setup.run.info.command.clone(),
            runs: setup.runs,
            policy: setup.policy,
            processes: setup.processes,
            reporter: setup.reporter,
            on_ask: setup.on_ask,
            has_prompt: setup.has_prompt,
        })
    }

    pub fn queue(&self) -> &Arc<QuestionQueue> {
        &self.queue
    }

    /// How many answers have become rules.
    pub fn rules_made(&self) -> u64 {
        self.rules_made.load(Ordering::SeqCst)
    }

    pub(super) fn answers(&self) -> &LastingAnswers {
        &self.answers
    }

    pub(super) fn rules_changed(&self, place: &str) {
        self.rules_made.fetch_add(1, Ordering::SeqCst);
        self.queue.rules_changed(place);
    }

    /// Stores a yes that was given to another question, which covered these causes too.
    pub(super) fn remember_yes(
        &self,
        causes: Vec<Cause>,
        program: Option<String>,
        scope: Scope,
    ) -> Result<(), String> {
        let question = Question { causes, program, ..Question::default() };
        self.answers.remember(&question, &Response::allow().lasting(scope))
    }

    /// Fails only if the caller stops waiting.
    pub(super) fn ask(
        &self,
        mut inquiry: Inquiry<'_>,
        caller: &dyn Caller,
    ) -> Result<Reply, Refused> {
        // An answer about others never covers an install script.
        if let (Some(topic), Some(package)) = (&mut inquiry.topic, &inquiry.record.package) {
            *topic = format!("{package}: {topic}");
        }
        if let Some(reply) = self.reply_without_asking(&inquiry, caller) {
            return Ok(reply);
        }
        let question = Question { effect: caller.effect(), ..self.question(&inquiry) };
        let Some(ticket) = self.queue.ask(question, inquiry.rules_seen) else {
            return Ok(Reply::new(Answer::Unattended, AnsweredBy::FullQueue));
        };
        if ticket.is_first
            && let Some(question) = ticket.question()
        {
            self.reporter.asked(&question);
            if !self.has_prompt && self.queue.open_count() == 1 {
                self.reporter.waiting(&question);
            }
            if self.policy.is_in_editor {
                self.desktop.show(question.clone());
            }
            self.alerts.send(question);
        }
        let reply = self.wait(ticket, &inquiry, caller)?;
        if reply.answer == Answer::Approved
            && reply.scope != Scope::Once
            && let Some(topic) = inquiry.topic
        {
            self.answers.approve_topic(topic);
        }
        Ok(reply)
    }

    fn reply_without_asking(&self, inquiry: &Inquiry<'_>, caller: &dyn Caller) -> Option<Reply> {
        if inquiry.topic.as_ref().is_some_and(|topic| self.answers.is_approved(topic)) {
            let reply = Reply::new(Answer::Approved, AnsweredBy::EarlierAnswer);
            return Some(Reply { scope: Scope::Run, ..reply });
        }
        let is_masked = inquiry.masking == Some(Masking::Suggested);
        let nobody = Reply { is_masked, ..Reply::new(Answer::Unattended, AnsweredBy::Nobody) };
        match self.on_ask {
            Some(OnAsk::Monitor) => Some(Reply::new(Answer::Approved, AnsweredBy::Monitor)),
            Some(OnAsk::Allow) => Some(Reply::new(Answer::Approved, AnsweredBy::Flag("allow"))),
            Some(OnAsk::Deny) => Some(Reply::new(Answer::Unattended, AnsweredBy::Flag("deny"))),
            _ if !caller.can_wait() => Some(nobody),
            None if !self.is_attended() => Some(nobody),
            Some(OnAsk::Wait) | None => None,
        }
    }

    pub(super) fn is_monitoring(&self) -> bool {
        matches!(self.on_ask, Some(OnAsk::Monitor))
    }

    pub(super) fn approves_all(&self) -> bool {
        matches!(self.on_ask, Some(OnAsk::Monitor | OnAsk::Allow))
    }

    fn is_attended(&self) -> bool {
        self.has_prompt
            || self.policy.settings.notify_command.is_some()
            || reins_control::has_reviewer(&self.runs)
    }

    fn question(&self, inquiry: &Inquiry<'_>) -> Question {
        let record = inquiry.record;
        let mut chain = Vec::new();
        let ancestors = self.processes.ancestry(record.pid);
        for command in describe::ancestry(&self.policy, &self.run_command, ancestors) {
            chain.push(text::shortened(&command, MAX_CHAIN_COMMAND_BYTES).into_owned());
        }
        chain.dedup();
        // An answer for one file of an install or a new folder would only bring the next question.
        let is_about_folders = !inquiry.causes.is_empty()
            && inquiry.causes.iter().all(|cause| cause.exact.is_for_folder());
        Question {
            name: self.name.clone(),
            folder: self.folder.clone(),
            action: record.action.to_string(),
            target: record.target.to_string(),
            from: describe::old_path(record).map(str::to_owned),
            arguments: record.arguments.clone(),
            score: record.score,
            reasons: record.reasons.to_vec(),
            pid: record.pid,
            role: record.role,
            package: record.package.clone(),
            server: record.server.clone(),
            chain,
            diff: (inquiry.diff)(),
            causes: inquiry.causes.to_vec(),
            can_mask: inquiry.masking.is_some(),
            program: inquiry.program.clone(),
            lasts_the_run: inquiry.lasts_the_run || is_about_folders,
            ..Question::default()
        }
    }

    fn wait(
        &self,
        mut ticket: Ticket,
        inquiry: &Inquiry<'_>,
        caller: &dyn Caller,
    ) -> Result<Reply, Refused> {
        // The first round does not wait: `keep_waiting` frees the worker for other callers.
        let mut timeout = Duration::ZERO;
        loop {
            match ticket.wait(timeout) {
                Some(Outcome::Decided(decision)) => {
                    return Ok(Reply {
                        is_masked: decision.allow && decision.masked,
                        answer: if decision.allow { Answer::Approved } else { Answer::Denied },
                        by: AnsweredBy::Person(decision.from),
                        scope: decision.scope,
                        message: decision
                            .message
                            .map(|text| self.policy.redact(&text).into_owned()),
                    });
                }
                Some(Outcome::Expired) => {
                    return Ok(Reply::new(Answer::Expired, AnsweredBy::Timeout));
                }
                Some(Outcome::JudgeAgain) => {
                    if let Some(answer) = answer_for((inquiry.judge_again)()) {
                        ticket.leave_settled();
                        let person = AnsweredBy::Person(self.queue.last_rule_from());
                        return Ok(Reply::new(answer, person));
                    }
                }
                None => {}
            }
            if let Err(errno) = caller.keep_waiting() {
                if errno == RESTART {
                    ticket.leave_for_signal();
                }
                return Err(Refused::Interrupted(errno));
            }
            timeout = POLL_INTERVAL;
        }
    }
}

fn answer_for(verdict: Verdict) -> Option<Answer> {
    match verdict {
        Verdict::Allow => Some(Answer::Approved),
        Verdict::Ask => None,
        Verdict::Deny => Some(Answer::Denied),
    }
}

impl Reply {
    fn new(answer: Answer, by: AnsweredBy) -> Self {
        Self { answer, by, scope: Scope::Once, message: None, is_masked: false }
    }

    /// The end of a sentence that says why a request was refused.
    pub fn explanation(&self) -> String {
        if let Some(message) = &self.message {
            return format!("a person said no. They add: {message}");
        }
        let what_happened = match self.by {
            AnsweredBy::FullQueue => {
                return format!(
                    "{MAX_OPEN_QUESTIONS} questions are open already. Try again once some are answered."
                );
            }
            AnsweredBy::Person(_) | AnsweredBy::EarlierAnswer => "a person said no",
            AnsweredBy::Timeout => {
                return "nobody approved it in time. The user can find it with \
                    `reins pending --expired`; try again once they have allowed it."
                    .into();
            }
            AnsweredBy::Flag(_) | AnsweredBy::Monitor | AnsweredBy::Nobody => {
                "nobody is there to approve it"
            }
        };
        format!("{what_happened}. Trying again will not help.")
    }
}

/// The `answered_by` of a record.
impl fmt::Display for AnsweredBy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(place) => out.write_str(place),
            Self::Monitor => write!(out, "--monitor"),
            Self::EarlierAnswer => out.write_str("an earlier answer"),
            Self::Flag(value) => write!(out, "--on-ask {value}"),
            Self::Timeout => out.write_str("the timeout"),
            Self::Nobody => out.write_str("nobody"),
            Self::FullQueue => write!(out, "nobody: {MAX_OPEN_QUESTIONS} questions are open"),
        }
    }
}
