//! What the agent's hooks have yet to pass on to its model.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Only the latest messages wait.
const MAX_MESSAGES: usize = 12;
/// How often a waiting hook is checked for having left.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a refused call is held while a waiting hook hands the reason to the agent.
const DELIVERY_TIME: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Messages {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Message>,
    /// How many times hooks have asked. Each request ends the wait of the one before.
    requests: u64,
    delivered_by: Option<Instant>,
}

struct Message {
    line: String,
    outlasts_turn: bool,
}

impl Messages {
    pub fn add(&self, line: String) {
        self.state.lock().push(Message { line, outlasts_turn: true });
        if self.changed.notify_all() > 0 {
            self.state.lock().delivered_by = Some(Instant::now() + DELIVERY_TIME);
        }
    }

    /// Sleeps while a waiting hook passes the latest message on. Hold no lock.
    pub fn await_delivery(&self) {
        let delivered_by = self.state.lock().delivered_by;
        if let Some(time) = delivered_by {
            std::thread::sleep(time.saturating_duration_since(Instant::now()));
        }
    }

    /// Adds a line that matters only if one of the model's tool calls caused it.
    pub fn add_for_this_turn(&self, line: String) {
        self.state.lock().push(Message { line, outlasts_turn: false });
    }

    pub fn begin_turn(&self) {
        self.state.lock().queue.retain(|message| message.outlasts_turn);
    }

    pub fn take(&self) -> Vec<String> {
        let mut state = self.state.lock();
        state.requests += 1;
        self.changed.notify_all();
        state.drain()
    }

    /// Waits for a message. Gives up when another hook asks, or when `is_wanted` turns false.
    pub fn wait(&self, is_wanted: impl Fn() -> bool) -> Vec<String> {
        let mut state = self.state.lock();
        state.requests += 1;
        self.changed.notify_all();
        let request = state.requests;
        while state.requests == request && is_wanted() {
            if state.queue.iter().any(|message| message.outlasts_turn) {
                return state.drain();
            }
            self.changed.wait_for(&mut state, POLL_INTERVAL);
        }
        Vec::new()
    }
}

impl State {
    fn push(&mut self, message: Message) {
        if self.queue.iter().any(|waiting| waiting.line == message.line) {
            return;
        }
        if self.queue.len() == MAX_MESSAGES {
            self.queue.pop_front();
        }
        self.queue.push_back(message);
    }

    fn drain(&mut self) -> Vec<String> {
        self.queue.drain(..).map(|message| message.line).collect()
    }
}
