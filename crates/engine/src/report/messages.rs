//! What the agent's hooks have yet to pass on to its model.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// Only the latest messages wait.
const MAX_MESSAGES: usize = 12;

#[derive(Default)]
pub struct Messages {
    waiting: Mutex<VecDeque<Message>>,
    /// Whether a person has said what they want, which should not wait for the next prompt.
    is_urgent: AtomicBool,
}

struct Message {
    line: String,
    outlasts_turn: bool,
}

impl Messages {
    pub fn add(&self, line: String) {
        self.push(Message { line, outlasts_turn: true });
    }

    /// Adds a line that matters only if one of the model's tool calls caused it.
    pub fn add_for_this_turn(&self, line: String) {
        self.push(Message { line, outlasts_turn: false });
    }

    pub fn begin_turn(&self) {
        self.waiting.lock().retain(|message| message.outlasts_turn);
    }

    pub fn mark_urgent(&self) {
        self.is_urgent.store(true, Ordering::Relaxed);
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent.load(Ordering::Relaxed)
    }

    pub fn take(&self) -> Vec<String> {
        self.is_urgent.store(false, Ordering::Relaxed);
        self.waiting.lock().drain(..).map(|message| message.line).collect()
    }

    fn push(&self, message: Message) {
        let mut messages = self.waiting.lock();
        if messages.iter().any(|waiting| waiting.line == message.line) {
            return;
        }
        if messages.len() == MAX_MESSAGES {
            messages.pop_front();
        }
        messages.push_back(message);
    }
}
