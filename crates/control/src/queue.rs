//! The questions of one run, and the threads that wait for them.
//!
//! An entry's [`Status`] moves from open to settled, once. Apart from that, an entry outlives its
//! last caller for a time:
//!
//! | The last caller left | The entry stays for | So that |
//! |---|---|---|
//! | after a refusal | [`REFUSAL_LIFETIME`] | a retry loop does not ask again |
//! | to handle a signal | [`SIGNAL_GRACE`] | the restarted call rejoins its question |
//! | for any other reason | no time | |

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use reins_model::{Question, Response, Scope};
use reins_sys::LogError;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;

const SIGNAL_GRACE: Duration = Duration::from_millis(300);
const REFUSAL_LIFETIME: Duration = Duration::from_secs(10);
/// How many questions a run may have open. Each waiting caller holds a thread.
pub const MAX_OPEN_QUESTIONS: usize = 1000;

/// How a wait ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A person answered.
    Decided(Response),
    /// Nobody answered in time.
    Expired,
    /// Another question's answer became a rule that may settle this one too.
    JudgeAgain,
}

type Remember = Box<dyn Fn(&Question, &Response) -> Result<(), String> + Send + Sync>;

/// Where callers wait and people answer.
pub struct QuestionQueue {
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
    last_number: u64,
    /// How many answers have become rules.
    rules_made: u64,
    last_rule_from: String,
}

struct Entry {
    question: Question,
    status: Status,
    deadline: Instant,
    /// When to forget the entry. Set once its last caller has left.
    keep_until: Option<Instant>,
}

enum Status {
    Open,
    /// An answer is being stored, with the queue unlocked.
    Answering,
    Answered(Response),
    Expired,
    /// Its callers were allowed or denied by a rule that was made meanwhile.
    SettledByRule,
}

impl State {
    fn open_count(&self) -> usize {
        self.entries.values().filter(|entry| entry.is_open()).count()
    }
}

impl Entry {
    fn is_stale(&self) -> bool {
        self.keep_until.is_some_and(|until| Instant::now() >= until)
    }

    fn is_unanswered(&self) -> bool {
        matches!(self.status, Status::Open | Status::Answering)
    }

    fn is_open(&self) -> bool {
        self.is_unanswered() && !self.is_stale()
    }

    fn is_refused(&self) -> bool {
        match &self.status {
            Status::Answered(response) => !response.allow,
            Status::Expired => true,
            _ => false,
        }
    }

    /// An approval is for the callers that it found, including one that is away for a signal.
    fn can_be_joined(&self) -> bool {
        let is_approved = matches!(self.status, Status::Answered(_)) && !self.is_refused();
        let is_used_up = is_approved && self.keep_until.is_none();
        !self.is_stale() && !is_used_up
    }
}

impl QuestionQueue {
    /// `remember` turns a lasting answer into rules, before any caller is released.
    pub fn new(run: &str, timeout: Duration, remember: Remember) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            run: run.to_owned(),
            timeout,
            remember,
            state: Mutex::default(),
            changed: Condvar::new(),
            waker: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        }))
    }

    /// Opens a question, or joins the same one. Returns `None` when too many are open.
    /// `rules_seen` is [`QuestionQueue::rules_made`] from before the action was judged.
    pub fn ask(self: &Arc<Self>, question: Question, rules_seen: u64) -> Option<Ticket> {
        let mut state = self.state.lock();
        let joined = state
            .entries
            .iter()
            .find(|(_, entry)| entry.can_be_joined() && entry.question.is_same_as(&question))
            .map(|(number, _)| *number);
        let number = match joined {
            Some(number) => number,
            None => self.open(&mut state, question)?,
        };
        let entry = state.entries.get_mut(&number)?;
        entry.question.waiting += 1;
        // A refusal runs out on time, however often it is retried.
        if !entry.is_refused() {
            entry.keep_until = None;
        }
        self.notify();
        Some(Ticket {
            queue: self.clone(),
            number,
            rules_seen,
            is_first: joined.is_none(),
            departure: Departure::Done,
        })
    }

    fn open(&self, state: &mut State, mut question: Question) -> Option<u64> {
        if state.open_count() >= MAX_OPEN_QUESTIONS {
            return None;
        }
        state.last_number += 1;
        let number = state.last_number;
        question.id = format!("{:.6}-{number}", self.run);
        question.run = self.run.clone();
        question.expires = Timestamp::now().saturating_add(self.timeout).unwrap_or(Timestamp::MAX);
        let deadline = Instant::now() + self.timeout;
        let entry = Entry { question, status: Status::Open, deadline, keep_until: None };
        state.entries.insert(number, entry);
        Some(number)
    }

    /// How many questions are open.
    pub fn open_count(&self) -> usize {
        self.state.lock().open_count()
    }

    /// The open questions, oldest first.
    pub fn open_questions(&self) -> Vec<Question> {
        let state = self.state.lock();
        let open = state.entries.values().filter(|entry| entry.is_open());
        open.map(|entry| entry.question.clone()).collect()
    }

    /// Answers a question. A widened answer also settles the others that it covers.
    pub fn respond(&self, id: &str, response: &Response) -> Result<(), String> {
        let mut state = self.state.lock();
        let (&number, entry) = state
            .entries
            .iter_mut()
            .find(|(_, entry)| {
                entry.question.id == id && matches!(entry.status, Status::Open) && !entry.is_stale()
            })
            .ok_or_else(|| format!("question {id} is not open"))?;
        if response.masked && !entry.question.can_mask {
            return Err(format!("question {id} is not about a file that has a masked copy"));
        }
        let mut decision = response.clone();
        if entry.question.lasts_the_run && decision.scope == Scope::Once {
            decision.scope = Scope::Run;
        }
        entry.status = Status::Answering;
        let asked = entry.question.clone();
        let kept = if response.masked { asked.clone().masked() } else { asked.clone() };

        // Storing an answer takes a file lock, and the terminal relay needs this mutex.
        let stored = MutexGuard::unlocked(&mut state, || (self.remember)(&kept, &decision));
        if let Some(entry) = state.entries.get_mut(&number) {
            entry.status = Status::Open;
        }
        stored?;

        for entry in state.entries.values_mut() {
            let is_covered = entry.question.id == id
                || decision.kill
                || (decision.widen && asked.widens_to_cover(&entry.question));
            if is_covered && matches!(entry.status, Status::Open) && !entry.is_stale() {
                entry.status = Status::Answered(response.clone());
            }
        }
        if decision.scope != Scope::Once {
            state.rules_made += 1;
            state.last_rule_from = decision.from.clone();
        }
        self.notify();
        Ok(())
    }

    /// Has every waiting caller judge its action again, since the rules changed at `place`.
    pub fn rules_changed(&self, place: &str) {
        let mut state = self.state.lock();
        state.rules_made += 1;
        state.last_rule_from = place.to_owned();
        drop(state);
        self.notify();
    }

    /// How many answers have become rules.
    pub fn rules_made(&self) -> u64 {
        self.state.lock().rules_made
    }

    /// Where the last answer that became a rule was given.
    pub fn last_rule_from(&self) -> String {
        self.state.lock().last_rule_from.clone()
    }

    /// Forgets the entries that are over. Returns the questions whose callers left unanswered.
    pub fn remove_finished(&self) -> Vec<Question> {
        self.remove(|entry| entry.is_stale() && entry.question.waiting == 0)
    }

    /// Forgets every entry, at the end of the run. Returns the questions that had no answer.
    pub fn close(&self) -> Vec<Question> {
        self.remove(|_| true)
    }

    fn remove(&self, is_over: impl Fn(&Entry) -> bool) -> Vec<Question> {
        let mut state = self.state.lock();
        let removed = state.entries.extract_if(.., |_, entry| is_over(entry));
        let unanswered = removed.map(|(_, entry)| entry).filter(Entry::is_unanswered);
        unanswered.map(|entry| entry.question).collect()
    }

    /// Readable once the questions have changed, until [`QuestionQueue::reset_waker`].
    pub fn waker(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }

    /// Call this before looking at the questions, so that no later change is missed.
    pub fn reset_waker(&self) {
        let outcome = rustix::io::read(&self.waker, &mut [0; 8]);
        if outcome != Err(Errno::AGAIN) {
            outcome.log_error("reset the question queue's eventfd");
        }
    }

    /// Waits at most `timeout` for the questions to change.
    pub(crate) fn await_change(&self, timeout: Duration) {
        self.changed.wait_for(&mut self.state.lock(), timeout);
    }

    fn notify(&self) {
        self.changed.notify_all();
        rustix::io::write(&self.waker, &1u64.to_ne_bytes()).log_error("wake the prompt");
    }
}

/// A caller's place at a question. Dropping it leaves the question.
pub struct Ticket {
    queue: Arc<QuestionQueue>,
    number: u64,
    rules_seen: u64,
    /// Whether this caller opened the question.
    pub is_first: bool,
    departure: Departure,
}

/// Why a caller leaves its question.
#[derive(Clone, Copy, PartialEq)]
enum Departure {
    Done,
    SettledByRule,
    Signal,
}

impl Ticket {
    /// The question, as others see it.
    pub fn question(&self) -> Option<Question> {
        let state = self.queue.state.lock();
        state.entries.get(&self.number).map(|entry| entry.question.clone())
    }

    /// Waits at most `timeout` for something to happen.
    pub fn wait(&mut self, timeout: Duration) -> Option<Outcome> {
        let until = Instant::now() + timeout;
        let mut state = self.queue.state.lock();
        loop {
            let rules_made = state.rules_made;
            let Some(entry) = state.entries.get_mut(&self.number) else {
                return Some(Outcome::Expired);
            };
            if matches!(entry.status, Status::Open) && Instant::now() >= entry.deadline {
                entry.status = Status::Expired;
            }
            match &entry.status {
                Status::Answered(response) => {
                    return Some(Outcome::Decided(response.clone()));
                }
                Status::Expired => return Some(Outcome::Expired),
                Status::SettledByRule => return Some(Outcome::JudgeAgain),
                Status::Open | Status::Answering => {}
            }
            if self.rules_seen != rules_made {
                self.rules_seen = rules_made;
                return Some(Outcome::JudgeAgain);
            }
            if self.queue.changed.wait_until(&mut state, until).timed_out() {
                return None;
            }
        }
    }

    /// Leaves because a rule has settled the caller's action.
    pub fn leave_settled(mut self) {
        self.departure = Departure::SettledByRule;
    }

    /// Leaves to handle a signal. The question stays open for a moment.
    pub fn leave_for_signal(mut self) {
        self.departure = Departure::Signal;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        let Some(entry) = state.entries.get_mut(&self.number) else { return };
        entry.question.waiting -= 1;
        if entry.question.waiting == 0 && entry.keep_until.is_none() {
            if self.departure == Departure::SettledByRule && entry.is_unanswered() {
                entry.status = Status::SettledByRule;
            }
            let lifetime = if entry.is_refused() {
                REFUSAL_LIFETIME
            } else if self.departure == Departure::Signal {
                SIGNAL_GRACE
            } else {
                Duration::ZERO
            };
            entry.keep_until = Some(Instant::now() + lifetime);
        }
        self.queue.notify();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn queue_with(remember: Remember) -> Arc<QuestionQueue> {
        QuestionQueue::new("abc123", Duration::from_secs(60), remember).unwrap()
    }

    fn queue() -> Arc<QuestionQueue> {
        queue_with(Box::new(|_, _| Ok(())))
    }

    fn ask(queue: &Arc<QuestionQueue>, target: &str) -> Ticket {
        let question = Question { target: target.into(), ..Question::default() };
        queue.ask(question, queue.rules_made()).unwrap()
    }

    #[test]
    fn the_same_question_is_shown_once_and_answers_all_its_callers() {
        let queue = queue();
        let tickets = [ask(&queue, "a"), ask(&queue, "a")];
        assert_eq!(queue.open_questions().len(), 1);
        let response = Response::deny().with_message("use b");
        queue.respond("abc123-1", &response).unwrap();
        for mut ticket in tickets {
            assert_eq!(ticket.wait(Duration::ZERO), Some(Outcome::Decided(response.clone())));
        }
    }

    #[test]
    fn a_retry_meets_the_refusal_but_not_the_approval() {
        for (response, is_asked_again) in [(Response::deny(), false), (Response::allow(), true)] {
            let queue = queue();
            let ticket = ask(&queue, "a");
            queue.respond("abc123-1", &response).unwrap();
            drop(ticket);
            assert_eq!(ask(&queue, "a").is_first, is_asked_again, "{response:?}");
        }
    }

    #[test]
    fn a_question_whose_caller_left_is_reported_once() {
        let queue = queue();
        drop(ask(&queue, "a"));
        assert_eq!(queue.open_questions(), []);
        assert_eq!(queue.remove_finished().len(), 1);
        assert_eq!(queue.close(), []);
    }

    #[test]
    fn a_lasting_answer_has_other_callers_judged_again() {
        let queue = queue();
        let _first = ask(&queue, "a");
        let mut second = ask(&queue, "b");
        queue.respond("abc123-1", &Response::allow().lasting(Scope::Run)).unwrap();
        assert_eq!(second.wait(Duration::ZERO), Some(Outcome::JudgeAgain));
        assert_eq!(second.wait(Duration::ZERO), None);
    }

    #[test]
    fn storing_an_answer_blocks_nobody_and_a_failure_reopens_the_question() {
        let (started, has_started) = mpsc::channel();
        let (release, is_released) = mpsc::channel::<()>();
        let is_released = Mutex::new(is_released);
        let queue = queue_with(Box::new(move |_, _| {
            started.send(()).unwrap();
            is_released.lock().recv().unwrap();
            Err("the disk is full".into())
        }));
        let mut ticket = ask(&queue, "a");
        std::thread::scope(|scope| {
            let answering = scope.spawn(|| queue.respond("abc123-1", &Response::allow()));
            has_started.recv().unwrap();
            assert_eq!(queue.open_questions().len(), 1);
            assert!(queue.respond("abc123-1", &Response::deny()).is_err());
            release.send(()).unwrap();
            assert_eq!(answering.join().unwrap(), Err("the disk is full".into()));
        });
        assert_eq!(ticket.wait(Duration::ZERO), None);
    }
}
