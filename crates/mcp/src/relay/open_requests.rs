//! The requests that have no reply yet, so that each gets exactly one.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;

use reins_jsonrpc::Message;
use serde_json::Value;

const MAX_OPEN: usize = 10_000;

/// Names the requests of one batch, since a client may use an id twice.
pub type Ticket = u64;

pub enum Stage {
    /// It waits for its turn or for a person.
    Held(Ticket),
    Sent,
    /// reins itself has sent it, and the reply goes here.
    Own(Sender<Message>),
}

#[derive(Default)]
pub struct OpenRequests {
    requests: VecDeque<(Value, Stage)>,
    last_ticket: Ticket,
    has_server_ended: bool,
}

impl OpenRequests {
    /// An error says why the requests cannot be taken.
    pub fn hold<'a>(&mut self, ids: impl Iterator<Item = &'a Value>) -> Result<Ticket, String> {
        if self.has_server_ended {
            return Err("reins: the MCP server has ended".into());
        }
        if self.requests.len() >= MAX_OPEN {
            return Err(format!("reins: {MAX_OPEN} requests wait for the MCP server already"));
        }
        self.last_ticket += 1;
        self.requests.extend(ids.map(|id| (id.clone(), Stage::Held(self.last_ticket))));
        Ok(self.last_ticket)
    }

    /// Returns false if the server has ended.
    pub fn add_own(&mut self, id: Value, reply_to: Sender<Message>) -> bool {
        self.requests.push_back((id, Stage::Own(reply_to)));
        !self.has_server_ended
    }

    pub fn count_held(&self, ticket: Ticket) -> usize {
        self.requests.iter().filter(|(_, stage)| stage.is_held_by(ticket)).count()
    }

    pub fn mark_sent(&mut self, ticket: Ticket) {
        for (_, stage) in self.requests.iter_mut().filter(|(_, stage)| stage.is_held_by(ticket)) {
            *stage = Stage::Sent;
        }
    }

    /// Forgets the requests of a batch, and returns the ids of those that were still open.
    pub fn release(&mut self, ticket: Ticket) -> Vec<Value> {
        let held = self.requests.iter().filter(|(_, stage)| stage.is_held_by(ticket));
        let ids = Vec::from_iter(held.map(|(id, _)| id.clone()));
        self.requests.retain(|(_, stage)| !stage.is_held_by(ticket));
        ids
    }

    /// A server need not answer a request that the client has cancelled.
    pub fn cancel(&mut self, id: &Value) {
        self.requests.retain(|(open, _)| open != id);
    }

    /// Forgets the request that a reply with this id answers.
    pub fn answer(&mut self, id: &Value) -> Option<Stage> {
        let is_answered =
            |(open, stage): &(Value, Stage)| open == id && !matches!(stage, Stage::Held(_));
        let index = self.requests.iter().position(is_answered)?;
        self.requests.remove(index).map(|(_, stage)| stage)
    }

    /// The ids of the client's requests that the server has.
    pub fn sent(&self) -> Vec<Value> {
        let sent = self.requests.iter().filter(|(_, stage)| matches!(stage, Stage::Sent));
        sent.map(|(id, _)| id.clone()).collect()
    }

    /// Returns the ids of all the client's requests, and takes no more.
    pub fn end(&mut self) -> Vec<Value> {
        self.has_server_ended = true;
        let of_client =
            self.requests.drain(..).filter(|(_, stage)| !matches!(stage, Stage::Own(_)));
        of_client.map(|(id, _)| id).collect()
    }

    pub fn has_server_ended(&self) -> bool {
        self.has_server_ended
    }
}

impl Stage {
    fn is_held_by(&self, ticket: Ticket) -> bool {
        matches!(self, Self::Held(own) if *own == ticket)
    }
}
