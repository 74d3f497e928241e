//! Released names and signatures that have since been replaced.

use std::io;
use std::sync::Arc;

use reins_audit::{Run, Store};
use reins_sys::LogError;

use crate::{Decision, Question, QuestionQueue, control};
pub use crate::{MAX_OPEN_QUESTIONS as MOST_OPEN, QuestionQueue as Desk};

impl QuestionQueue {
    /// [`QuestionQueue::open_questions`], after [`QuestionQueue::reset_waker`] if `reset` is set.
    pub fn questions(&self, reset: bool) -> Vec<Question> {
        if reset {
            self.reset_waker();
        }
        self.open_questions()
    }

    /// [`QuestionQueue::respond`] with no message.
    pub fn answer(&self, id: &str, decision: &Decision) -> Result<(), String> {
        self.respond(id, &decision.clone().into())
    }

    /// [`QuestionQueue::close`] if `all` is set, and else [`QuestionQueue::remove_finished`].
    pub fn sweep(&self, all: bool) -> Vec<Question> {
        if all { self.close() } else { self.remove_finished() }
    }
}

impl crate::Prompt {
    /// [`Prompt::queue`](crate::Prompt::queue).
    pub fn desk(&self) -> &QuestionQueue {
        self.queue()
    }
}

/// Starts a [`control::Server`] that lasts as long as the process.
pub fn serve(run: &Run, desk: Arc<QuestionQueue>) -> io::Result<()> {
    control::Server::start(run, desk).map(std::mem::forget)
}

/// Removes the socket that [`serve`] made.
pub fn close(run: &Run) {
    let socket = reins_store::RunDir::from(run.clone()).control_socket();
    std::fs::remove_file(socket).log_error("remove the control socket");
}

/// [`control::respond`] with no message.
pub fn answer(store: &Store, id: &str, decision: Decision) -> io::Result<()> {
    control::respond(store, id, decision.into())
}
