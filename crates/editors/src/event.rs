//! What a relay waits for. Threads read the streams, and the relay's own thread does all the rest.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use reins_control::embedding::Report;
use reins_jsonrpc::{Invalid, Message, Reader};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::output::Output;

/// A stream whose messages are not taken stops being read.
const MAX_QUEUED: usize = 16;
/// How soon the relay sees that a question was answered elsewhere.
pub const TICK: Duration = Duration::from_millis(200);

/// Counts a relay's runs.
pub type RunNumber = usize;

pub enum Event {
    FromEditor(Result<Message, Invalid>),
    EditorClosed,
    FromAgent(RunNumber, Result<Message, Invalid>),
    /// The agent's standard output has closed. It may still be alive.
    OutputClosed(RunNumber),
    /// The run has ended, and all its messages and reports have come.
    AgentClosed(RunNumber),
    Report(RunNumber, Report),
    /// A `/reins-` command has finished, which this prompt asked for.
    CommandDone(Message, Output),
    /// The run has judged this call of one of the editor's tools.
    ToolJudged(RunNumber, Message, Result<(), String>),
}

pub struct Events {
    sender: SyncSender<Event>,
    receiver: Receiver<Event>,
}

impl Events {
    /// Starts to read the editor's messages from standard input. A relay calls this first.
    pub fn new() -> io::Result<Self> {
        // What an editor leaves open is a mistake of its own, and is not for the agent.
        for descriptor in reins_sys::process::inherited_descriptors()? {
            fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
        }
        let (sender, receiver) = sync_channel(MAX_QUEUED);
        let events = Self { sender, receiver };
        events
            .add(|| Reader::new(io::stdin()).map(Event::FromEditor).chain([Event::EditorClosed]))?;
        Ok(events)
    }

    /// Takes events from `source`, which may block, on a new thread.
    pub fn add<I: IntoIterator<Item = Event>>(
        &self,
        source: impl FnOnce() -> I + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let sender = self.sender.clone();
        std::thread::Builder::new().spawn(move || {
            source().into_iter().try_for_each(|event| sender.send(event).ok());
        })
    }

    /// `None` if nothing has happened for a [`TICK`].
    pub fn next(&self) -> Option<Event> {
        self.receiver.recv_timeout(TICK).ok()
    }
}
