//! One agent behind the router, and the requests that it owes a response to.

use std::collections::VecDeque;
use std::time::Instant;

use reins_jsonrpc::{Kind, Message};
use serde_json::Value;

use crate::questions::Questions;
use crate::run::{MAX_HELD_NOTES, Run};

/// What is to become of a response.
pub enum Purpose {
    /// It goes to the editor.
    Pass,
    /// It goes to the editor. If it is an error, later agents are not sent the request.
    Prepare,
    /// It goes to the editor, and opens the session that it names, or else this one.
    Open(Option<String>),
    /// It goes to the editor, and ends a turn of this session.
    Prompt(String),
    /// It goes to the editor, and closes this session.
    Close(String),
    /// It is for the handshake, which the editor has had from an earlier agent.
    Replay,
    /// It names the folder for this request of the editor's.
    Locate(Message),
    /// If it reports success, the editor is sent this.
    Confirm(Message),
}

pub struct Pending {
    pub id: Value,
    pub purpose: Purpose,
}

impl Pending {
    /// The id of the editor's request that waits for this.
    pub fn editors_id(&self) -> Option<&Value> {
        match &self.purpose {
            Purpose::Replay | Purpose::Confirm(_) => None,
            Purpose::Locate(request) => Some(request.id()),
            _ => Some(&self.id),
        }
    }
}

pub struct Agent {
    pub run: Run,
    pub questions: Questions,
    pub pending: Vec<Pending>,
    /// What it is sent once it has answered the handshake so far.
    queue: VecDeque<Message>,
    /// The request of the handshake that it has been sent, and has not answered.
    awaited: Option<Value>,
    /// Lines for a conversation, while it has none.
    pub held_notes: Vec<String>,
    /// The latest line from its run, which may say why that ended.
    pub last_note: Option<String>,
    /// When its input was closed.
    pub retired: Option<Instant>,
}

impl Agent {
    pub fn new(run: Run, questions: Questions) -> Self {
        Self {
            run,
            questions,
            pending: Vec::new(),
            queue: VecDeque::new(),
            awaited: None,
            held_notes: Vec::new(),
            last_note: None,
            retired: None,
        }
    }

    /// Sends a request or a notification, in its turn.
    pub fn send(&mut self, message: Message, purpose: Purpose) {
        if message.kind() == Kind::Request {
            self.pending.push(Pending { id: message.id().clone(), purpose });
        }
        self.queue.push_back(message);
        self.flush();
    }

    /// The request that a response is for. `None` if there is none.
    pub fn settle(&mut self, id: &Value) -> Option<Pending> {
        let at = self.pending.iter().position(|pending| pending.id == *id)?;
        let pending = self.pending.remove(at);
        if self.awaited.take_if(|awaited| awaited == id).is_some() {
            self.flush();
        }
        Some(pending)
    }

    fn flush(&mut self) {
        while self.awaited.is_none()
            && let Some(message) = self.queue.pop_front()
        {
            let is_its_replay = |pending: &Pending| {
                pending.id == *message.id() && matches!(pending.purpose, Purpose::Replay)
            };
            if self.pending.iter().any(is_its_replay) {
                self.awaited = Some(message.id().clone());
            }
            self.run.send(message);
        }
        if self.retired.is_some() && self.queue.is_empty() {
            self.run.close_input();
        }
    }

    /// Closes its input, at which an agent ends.
    pub fn retire(&mut self) {
        self.retired.get_or_insert_with(Instant::now);
        self.flush();
    }

    pub fn hold_note(&mut self, line: String) {
        if self.held_notes.len() < MAX_HELD_NOTES {
            self.held_notes.push(line);
        }
    }

    /// The session whose turn began last, of those that are under way.
    pub fn busy_session(&self) -> Option<&str> {
        self.pending.iter().rev().find_map(|pending| match &pending.purpose {
            Purpose::Prompt(session) => Some(session.as_str()),
            _ => None,
        })
    }
}
