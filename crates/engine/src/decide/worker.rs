//! A thread that takes questions from a queue.

use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use reins_control::MAX_OPEN_QUESTIONS;
use reins_model::Question;
use reins_sys::LogError;

/// Its thread starts at the first question, and ends when this is dropped.
#[derive(Default)]
pub struct Worker(OnceLock<SyncSender<Question>>);

impl Worker {
    /// Never waits, so a full queue drops the question. Only the first call uses `name` and `serve`.
    pub fn send(
        &self,
        question: Question,
        name: &str,
        serve: impl FnOnce(Receiver<Question>) + Send + 'static,
    ) -> io::Result<()> {
        let mut started = Ok(());
        let sender = self.0.get_or_init(|| {
            let (sender, questions) = sync_channel(MAX_OPEN_QUESTIONS);
            let thread = std::thread::Builder::new().name(name.into());
            started = thread.spawn(move || serve(questions)).map(drop);
            sender
        });
        sender.try_send(question).log_error("queue a question");
        started
    }
}
