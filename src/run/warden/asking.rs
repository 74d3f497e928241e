//! Turns an `ask` verdict into an answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use reins_audit::{Answer, Record, Run, Store, text};
use reins_policy::{Answers, Cause, Places, Policy, Verdict};
use reins_review::{Decision, Desk, MOST_OPEN, Outcome, Question, Scope, control};
use reins_supervisor::{RESTART, Tree, facts};
use rustix::process::Signal;

use super::notifying::Notifier;
use crate::run::Request;

/// How often a waiting caller is checked for signals.
const GLANCE: Duration = Duration::from_millis(40);

/// How `answered_by` begins when there was no room for the question.
pub const CROWDED: &str = "nobody: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OnAsk {
    Wait,
    Deny,
    Allow,
}

pub struct Reply {
    pub answer: Answer,
    pub by: String,
    pub scope: Scope,
}

impl Reply {
    pub fn new(answer: Answer, by: impl Into<String>) -> Self {
        Self { answer, by: by.into(), scope: Scope::Once }
    }

    pub fn note_in(&self, record: &mut Record<'_>) {
        (record.verdict, record.answer, record.answered_by) =
            (Some(Verdict::Ask), Some(self.answer), Some(self.by.clone().into()));
    }
}

pub struct Asker {
    pub desk: Arc<Desk>,
    pub store: Store,
    on_ask: Option<OnAsk>,
    has_terminal: bool,
    notifier: Notifier,
    policy: Arc<Policy>,
    tree: Arc<Tree>,
    rules_made: Arc<AtomicU64>,
}

impl Asker {
    pub fn new(
        request: &Request,
        places: &Places,
        run: &Run,
        policy: &Arc<Policy>,
        tree: Arc<Tree>,
        has_terminal: bool,
    ) -> Result<Self> {
        let stored =
            Answers::of(places, policy.settings.workspace.as_deref().unwrap_or(&places.current));
        let rules_made = Arc::new(AtomicU64::new(0));
        let remember = {
            let (policy, tree, rules_made) = (policy.clone(), tree.clone(), rules_made.clone());
            move |question: &Question, decision: &Decision| {
                remember(&policy, &stored, question, decision)?;
                rules_made.fetch_add(u64::from(decision.scope != Scope::Once), SeqCst);
                decision.kill.then(|| tree.signal(Signal::KILL));
                Ok(())
            }
        };
        Ok(Self {
            desk: Desk::new(&run.info.id, request.ask_timeout, Box::new(remember))?,
            store: Store { root: places.state.clone() },
            on_ask: request.on_ask,
            notifier: Notifier::new(policy.clone()),
            policy: policy.clone(),
            has_terminal,
            tree,
            rules_made,
        })
    }

    /// To be read before judging, so that an answer given in between is not missed.
    pub fn rules_made(&self) -> u64 {
        self.rules_made.load(SeqCst)
    }

    pub fn question(
        &self,
        record: &Record<'_>,
        causes: Vec<Cause>,
        diff: Option<String>,
    ) -> Question {
        let lineage = self.tree.lineage(record.pid).unwrap_or_default();
        let commands = lineage
            .iter()
            .rev()
            .map(|process| crate::run::command_line(&self.policy, &facts::arguments(process.pid)));
        let mut chain: Vec<_> =
            commands.map(|command| text::shortened(&command, 400).into_owned()).collect();
        chain.dedup();
        Question {
            action: record.action.to_string(),
            target: record.target.to_string(),
            from: record
                .from
                .as_ref()
                .filter(|_| record.action != "exec")
                .map(|from| from.to_string()),
            score: record.score,
            reasons: record.reasons.to_vec(),
            pid: record.pid,
            chain,
            diff,
            causes,
            ..Question::default()
        }
    }

    /// Asks about something that no rule can settle, and notes the answer in its record.
    pub fn ask_about(
        &self,
        record: &mut Record<'_>,
        diff: Option<String>,
        keep_waiting: &dyn Fn() -> rustix::io::Result<()>,
    ) -> rustix::io::Result<Reply> {
        let question = || self.question(record, Vec::new(), diff);
        let reply = self.ask(question, self.rules_made(), &|| Verdict::Ask, keep_waiting)?;
        reply.note_in(record);
        Ok(reply)
    }

    /// `judge` is consulted whenever another answer has become a rule. An error from
    /// `keep_waiting` ends the wait.
    pub fn ask(
        &self,
        question: impl FnOnce() -> Question,
        rules_seen: u64,
        judge: &dyn Fn() -> Verdict,
        keep_waiting: &dyn Fn() -> rustix::io::Result<()>,
    ) -> rustix::io::Result<Reply> {
        let is_attended = || {
            self.has_terminal
                || self.policy.settings.notify_command.is_some()
                || control::is_attended(&self.store)
        };
        match self.on_ask {
            Some(OnAsk::Allow) => return Ok(Reply::new(Answer::Approved, "--on-ask allow")),
            Some(OnAsk::Deny) => return Ok(Reply::new(Answer::Unattended, "--on-ask deny")),
            None if !is_attended() => return Ok(Reply::new(Answer::Unattended, "nobody")),
            Some(OnAsk::Wait) | None => {}
        }
        let Some(mut ticket) = self.desk.ask(question(), rules_seen) else {
            return Ok(Reply::new(
                Answer::Unattended,
                format!("{CROWDED}{MOST_OPEN} questions are open"),
            ));
        };
        ticket
            .question()
            .filter(|_| ticket.is_first)
            .into_iter()
            .for_each(|question| self.notifier.announce(question));
        let answer = |allow| if allow { Answer::Approved } else { Answer::Denied };
        let mut patience = Duration::ZERO;
        loop {
            match ticket.wait(std::mem::replace(&mut patience, GLANCE)) {
                Some(Outcome::Decided(decision)) => {
                    return Ok(Reply {
                        answer: answer(decision.allow),
                        by: decision.from,
                        scope: decision.scope,
                    });
                }
                Some(Outcome::Expired) => return Ok(Reply::new(Answer::Expired, "the timeout")),
                Some(Outcome::JudgeAgain) => {
                    if let verdict @ (Verdict::Allow | Verdict::Deny) = judge() {
                        ticket.leave_served();
                        return Ok(Reply::new(
                            answer(verdict == Verdict::Allow),
                            self.desk.last_rule_from(),
                        ));
                    }
                }
                None => {}
            }
            if let Err(errno) = keep_waiting() {
                if errno == RESTART {
                    ticket.leave_for_now();
                }
                return Err(errno);
            }
        }
    }
}

fn remember(
    policy: &Policy,
    stored: &Answers,
    question: &Question,
    decision: &Decision,
) -> Result<(), String> {
    let verdict = if decision.allow { Verdict::Allow } else { Verdict::Deny };
    let rules =
        if decision.scope == Scope::Once { Vec::new() } else { question.rules(decision.widen) };
    if decision.scope == Scope::Always {
        let add = |answers: &mut Vec<_>| {
            answers.retain(|(_, rule)| !rules.contains(rule));
            answers.extend(rules.iter().map(|rule| (verdict, rule.clone())));
        };
        stored.edit(add).map_err(|error| format!("cannot store the answer: {error}"))?;
    }
    rules.into_iter().try_for_each(|rule| policy.remember(verdict, rule))
}
