//! From the client to the server.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

use reins_jsonrpc::{Kind, Reader, code};
use reins_sys::LogError;

use super::open_requests::Ticket;
use super::session::Session;
use super::streams::{ClientInput, LineWriter};
use crate::{Batch, Call, Gate, LISTING_TIMEOUT, Listing, Refusal};

/// A batch that has yet to be sent.
pub struct Held {
    batch: Batch,
    ticket: Ticket,
}

/// The server sees the end of its input when this is dropped, which is after the last held call.
pub struct Requests {
    pub session: Arc<Session>,
    pub to_server: LineWriter,
    pub gate: Arc<dyn Gate>,
}

impl Requests {
    /// Queues what the client sends. Its responses skip the queue, since a server may need one
    /// before it lists its tools.
    pub fn read(&self, input: ClientInput, queue: SyncSender<Held>) {
        let mut reader = Reader::new(input);
        while let Some(line) = reader.next_line() {
            match line.map(|line| Batch::parse(&line)) {
                Ok(Ok(batch)) if batch.has_only_responses() => self.tell_server(&batch.bytes()),
                Ok(Ok(batch)) => self.enqueue(batch, &queue),
                Ok(Err(reply)) => self.session.tell_client(&reply),
                Err(invalid) if invalid.kind() == Kind::Response => {
                    self.tell_server(&invalid.to_error().bytes());
                }
                Err(invalid) => self.session.tell_client(&invalid.to_error().bytes()),
            }
        }
    }

    fn enqueue(&self, batch: Batch, queue: &SyncSender<Held>) {
        for id in batch.cancelled_ids() {
            self.session.open.lock().cancel(id);
        }
        let held = self.session.open.lock().hold(batch.request_ids());
        match held {
            Ok(ticket) => {
                queue.send(Held { batch, ticket }).log_error("queue a request");
            }
            Err(why) => {
                if let Some(reply) = batch.failed(code::INTERNAL_ERROR, &why) {
                    self.session.tell_client(&reply);
                }
            }
        }
    }

    /// Sends the queue on in order. Only a call that waits for a person is overtaken.
    pub fn forward(self: Arc<Self>, queue: Receiver<Held>) {
        for held in queue {
            self.list_tools_for(&held.batch);
            let calls = held.batch.calls(&self.session.catalog);
            if calls.is_empty() {
                self.conclude(&held, Ok(()));
            } else if !self.is_wanted(&held) {
                self.abandon(held.ticket, "reins: not sent, because its batch was cancelled");
            } else if let Some(outcome) = self.gate.try_permit(&calls) {
                self.conclude(&held, outcome);
            } else {
                self.clone().ask_in_background(held, calls);
            }
        }
    }

    fn ask_in_background(self: Arc<Self>, held: Held, calls: Vec<Call>) {
        let ticket = held.ticket;
        let this = self.clone();
        let ask = move || {
            let outcome = this.gate.permit(&calls, &|| this.is_wanted(&held));
            this.conclude(&held, outcome);
        };
        if let Err(error) = std::thread::Builder::new().name("question".into()).spawn(ask) {
            self.abandon(ticket, &format!("reins: cannot ask about this call: {error}"));
        }
    }

    fn is_wanted(&self, held: &Held) -> bool {
        let open = self.session.open.lock();
        open.count_held(held.ticket) == held.batch.request_ids().count()
            && !open.has_server_ended()
            && self.session.to_client.has_reader()
    }

    fn conclude(&self, held: &Held, outcome: Result<(), Refusal>) {
        let Err(refusal) = outcome else {
            self.session.open.lock().mark_sent(held.ticket);
            if let Err(error) = self.to_server.write_line(&held.batch.bytes()) {
                self.fail_unsent(&held.batch, &format!("reins: the MCP server has ended: {error}"));
            }
            return;
        };
        let was_open = !self.session.open.lock().release(held.ticket).is_empty();
        if was_open && let Some(reply) = held.batch.refused(&refusal) {
            self.session.tell_client(&reply);
        }
    }

    fn fail_unsent(&self, batch: &Batch, text: &str) {
        let was_open = |id: &&_| self.session.open.lock().answer(id).is_some();
        let ids = Vec::from_iter(batch.request_ids().filter(was_open).cloned());
        self.session.fail(&ids, text);
    }

    fn abandon(&self, ticket: Ticket, text: &str) {
        let ids = self.session.open.lock().release(ticket);
        self.session.fail(&ids, text);
    }

    /// Asks the server for its tools, if the batch calls one that it has not listed.
    fn list_tools_for(&self, batch: &Batch) {
        let deadline = Instant::now() + LISTING_TIMEOUT;
        let mut page = batch.unlisted_call(&self.session.catalog).map(Listing::for_call);
        while let Some(listing) = page {
            let (sender, receiver) = mpsc::channel();
            if !self.session.open.lock().add_own(listing.request.id().clone(), sender) {
                return;
            }
            self.tell_server(&listing.request.bytes());
            let reply = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            page = reply.ok().and_then(|reply| listing.next_page(&reply));
        }
    }

    fn tell_server(&self, line: &[u8]) {
        self.to_server.write_line(line).log_error("write to an MCP server");
    }
}
