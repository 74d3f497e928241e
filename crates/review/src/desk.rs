//! The open questions of one run.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{EventfdFlags, eventfd};

use crate::{Decision, Question, Scope};

/// A caller that left to handle a signal has this long to come back to its question.
const GRACE: Duration = Duration::from_millis(300);
/// A refusal stands for this long, so that a retry loop does not ask again.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);
/// How many questions a run may have open. Each waiting caller holds a thread.
pub const MOST_OPEN: usize = 1000;

/// How a wait ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A person answered.
    Decided(Decision),
    /// Nobody did in time.
    Expired,
    /// Another question's answer became a rule that may settle this one too.
    JudgeAgain,
}

type Remember = Box<dyn Fn(&Question, &Decision) -> Result<(), String> + Send + Sync>;

/// Where callers wait and people answer.
pub struct Desk {
    run: String,
    timeout: Duration,
    remember: Remember,
    state: Mutex<State>,
    changed: Condvar,
    waker: OwnedFd,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<u64, Entry>,
    asked: u64,
    /// Counts the answers that became rules, and where the last came from.
    rules: (u64, String),
}

struct Entry {
    question: Question,
    outcome: Option<Outcome>,
    deadline: Instant,
    /// When the last caller left, and for how long the entry stays after that.
    idle: Option<(Instant, Duration)>,
}

impl Entry {
    fn is_stale(&self) -> bool {
        self.idle.is_some_and(|(since, lasts)| since.elapsed() >= lasts)
    }

    fn is_open(&self) -> bool {
        self.outcome.is_none() && !self.is_stale()
    }
}

/// A caller's place at a question. Dropping it leaves the question.
pub struct Ticket {
    desk: Arc<Desk>,
    number: u64,
    rules_seen: u64,
    /// Whether this caller opened the question.
    pub is_first: bool,
    may_return: bool,
    is_served: bool,
}

impl Desk {
    /// `remember` turns a lasting answer into rules, before any caller is released.
    pub fn new(run: &str, timeout: Duration, remember: Remember) -> io::Result<Arc<Self>> {
        let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self {
            run: run.to_owned(),
            timeout,
            remember,
            state: Mutex::default(),
            changed: Condvar::new(),
            waker,
        }))
    }

    /// Readable after the questions have changed, until [`Desk::questions`] is told to `reset` it.
    pub fn waker(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }

    fn announce(&self) {
        self.changed.notify_all();
        let _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }

    /// Where the last answer that became a rule was given.
    pub fn last_rule_from(&self) -> String {
        self.state.lock().rules.1.clone()
    }

    /// Opens a question, or joins the same one. `None` when too many are open. `rules_seen` is how
    /// many lasting answers there had been when the action was judged.
    pub fn ask(self: &Arc<Self>, question: Question, rules_seen: u64) -> Option<Ticket> {
        let mut state = self.state.lock();
        let is_same = |entry: &Entry| {
            let (old, is_spent) = (
                &entry.question,
                matches!(&entry.outcome, Some(Outcome::Decided(decision)) if decision.allow && entry.idle.is_none()),
            );
            (&old.action, &old.target, &old.from, &old.diff, &old.causes)
                == (
                    &question.action,
                    &question.target,
                    &question.from,
                    &question.diff,
                    &question.causes,
                )
                && !entry.is_stale()
                && !is_spent
        };
        let joined =
            state.entries.iter().find(|(_, entry)| is_same(entry)).map(|(number, _)| *number);
        let number = joined.unwrap_or(state.asked + 1);
        if joined.is_none()
            && state.entries.values().filter(|entry| entry.is_open()).count() >= MOST_OPEN
        {
            return None;
        }
        state.asked = state.asked.max(number);
        let entry = state.entries.entry(number).or_insert_with(|| {
            let id = format!("{}-{number}", &self.run[..self.run.len().min(6)]);
            let expires =
                jiff::Timestamp::now().saturating_add(self.timeout).unwrap_or(jiff::Timestamp::MAX);
            let question = Question { id, run: self.run.clone(), expires, ..question };
            Entry { question, outcome: None, deadline: Instant::now() + self.timeout, idle: None }
        });
        entry.question.waiting += 1;
        // A standing refusal runs out on time, however often it is tried.
        if !entry.outcome.as_ref().is_some_and(is_refusal) {
            entry.idle = None;
        }
        self.announce();
        Some(Ticket {
            desk: self.clone(),
            number,
            rules_seen,
            is_first: joined.is_none(),
            may_return: false,
            is_served: false,
        })
    }

    /// The open questions, oldest first.
    pub fn questions(&self, reset: bool) -> Vec<Question> {
        if reset {
            let _ = rustix::io::read(&self.waker, &mut [0; 8]);
        }
        self.state
            .lock()
            .entries
            .values()
            .filter(|entry| entry.is_open())
            .map(|entry| entry.question.clone())
            .collect()
    }

    /// Answers a question. A widened answer also settles the others that it covers.
    pub fn answer(&self, id: &str, decision: &Decision) -> Result<(), String> {
        let mut state = self.state.lock();
        let asked = state.entries.values().find(|entry| entry.question.id == id && entry.is_open());
        let asked = asked
            .map(|entry| entry.question.clone())
            .ok_or_else(|| format!("question {id} is not open"))?;
        (self.remember)(&asked, decision)?;
        let is_covered = |other: &Question| {
            other.id == id
                || decision.kill
                || decision.widen && asked.can_widen() && other.rules(true) == asked.rules(true)
        };
        for entry in state
            .entries
            .values_mut()
            .filter(|entry| entry.is_open() && is_covered(&entry.question))
        {
            entry.outcome = Some(Outcome::Decided(decision.clone()));
        }
        if decision.scope != Scope::Once {
            state.rules = (state.rules.0 + 1, decision.from.clone());
        }
        self.announce();
        Ok(())
    }

    /// Forgets what is over, and returns the questions whose callers left before any answer.
    /// With `all`, nobody is waited for any longer.
    pub fn sweep(&self, all: bool) -> Vec<Question> {
        let mut state = self.state.lock();
        let over: Vec<_> = state
            .entries
            .extract_if(.., |_, entry| all || entry.is_stale() && entry.question.waiting == 0)
            .collect();
        over.into_iter()
            .filter(|(_, entry)| entry.outcome.is_none())
            .map(|(_, entry)| entry.question)
            .collect()
    }
}

fn is_refusal(outcome: &Outcome) -> bool {
    !matches!(outcome, Outcome::Decided(Decision { allow: true, .. }) | Outcome::JudgeAgain)
}

impl Ticket {
    /// The question, as others see it.
    pub fn question(&self) -> Option<Question> {
        self.desk.state.lock().entries.get(&self.number).map(|entry| entry.question.clone())
    }

    /// Waits at most this long for something to happen.
    pub fn wait(&mut self, patience: Duration) -> Option<Outcome> {
        let (desk, until) = (&self.desk, Instant::now() + patience);
        let mut state = desk.state.lock();
        loop {
            let rules = state.rules.0;
            let Some(entry) = state.entries.get_mut(&self.number) else {
                return Some(Outcome::Expired);
            };
            if entry.outcome.is_none() && Instant::now() >= entry.deadline {
                entry.outcome = Some(Outcome::Expired);
            }
            if entry.outcome.is_some() {
                return entry.outcome.clone();
            }
            if std::mem::replace(&mut self.rules_seen, rules) != rules {
                return Some(Outcome::JudgeAgain);
            }
            if desk.changed.wait_until(&mut state, until).timed_out() {
                return None;
            }
        }
    }

    /// Leaves because a rule has settled the caller's action.
    pub fn leave_served(mut self) {
        self.is_served = true;
    }

    /// Leaves to handle a signal. The question stays open for a moment.
    pub fn leave_for_now(mut self) {
        self.may_return = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.desk.state.lock();
        let Some(entry) = state.entries.get_mut(&self.number) else { return };
        entry.question.waiting -= 1;
        if entry.question.waiting == 0 && entry.idle.is_none() {
            if self.is_served {
                entry.outcome.get_or_insert(Outcome::JudgeAgain);
            }
            let lasts = match &entry.outcome {
                Some(outcome) if is_refusal(outcome) => REFUSAL_LASTS,
                _ if self.may_return => GRACE,
                _ => Duration::ZERO,
            };
            entry.idle = Some((Instant::now(), lasts));
        }
        self.desk.announce();
    }
}
