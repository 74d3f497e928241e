//! What both directions of a session share, and the direction from the server to the client.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::packets::{Command, ERROR, PREPARE, packet, pass_payload, read_header};
use super::replies::{Expected, Observed, Replies};
use crate::connection::Connection;
use crate::database::ownership::{Ledger, Location, Plan};
use crate::proxy::pipe::{Half, SharedPipe};
use crate::proxy::refusals::Refusals;

/// Errors, confirmations and a prepared statement's id all fit in this much of a packet.
const MAX_SHORT_PACKET: usize = 2048;
/// `ER_SPECIFIC_ACCESS_DENIED_ERROR`, and its SQLSTATE.
const ACCESS_DENIED: u16 = 1227;
const ACCESS_DENIED_STATE: &str = "#42000";

/// An error for the client, in the place of a command's reply.
struct Refusal {
    error: Vec<u8>,
    reply_sequence: u8,
}

pub struct Session {
    pub connection: Arc<Connection>,
    pub ledger: Mutex<Ledger>,
    pub replies: Mutex<Replies>,
    pub pipe: SharedPipe,
    /// The plans of the prepared statements that have any, by id.
    pub prepared: Mutex<HashMap<u32, Arc<Plan>>>,
    refusals: Mutex<Refusals<Refusal>>,
}

/// The payload of the error for a refusal.
pub fn refused(why: impl std::fmt::Display) -> Vec<u8> {
    let text = format!("{ACCESS_DENIED_STATE}reins refused this statement: {why}");
    [&[ERROR][..], &ACCESS_DENIED.to_le_bytes(), text.as_bytes()].concat()
}

impl Session {
    pub fn new(connection: Arc<Connection>, location: Location, replies: Half) -> Self {
        Self {
            ledger: Mutex::new(Ledger::new(location, connection.created())),
            connection,
            replies: Mutex::default(),
            pipe: SharedPipe::new(replies),
            prepared: Mutex::default(),
            refusals: Mutex::default(),
        }
    }

    /// A syntax error, which the server quotes, and for which the client is to get `error`.
    pub fn stand_in(&self, refused: &Command, error: Vec<u8>) -> Command {
        let mark =
            self.refusals.lock().add(Refusal { error, reply_sequence: refused.reply_sequence });
        // Unlike a query, a `PREPARE` has one form whatever the capabilities. In place of another, it
        // also fails an `EXECUTE` of the last statement that the client has sent ahead.
        Command::new([&[PREPARE], mark.as_bytes()].concat())
    }

    /// Sends a command, which gets this kind of reply, if any.
    pub async fn send(
        &self,
        requests: &mut Half,
        command: &Command,
        expected: Option<Expected>,
    ) -> io::Result<()> {
        self.expect(expected, command.reply_sequence)?;
        command.write(requests).await
    }

    fn expect(&self, expected: Option<Expected>, sequence: u8) -> io::Result<()> {
        let mut replies = self.replies.lock();
        replies.has_seen_command = true;
        let Some(expected) = expected else { return Ok(()) };
        let mut ledger = self.ledger.lock();
        if let Expected::Results(plan) = &expected {
            ledger.send(plan)?;
        }
        ledger.end_batch()?;
        replies.expect(expected, sequence);
        Ok(())
    }

    pub async fn relay_replies(&self) -> io::Result<()> {
        while let Some(mut pipe) = self.pipe.next().await? {
            self.pass_reply(&mut pipe).await?;
        }
        Ok(())
    }

    /// Passes on one payload. If it starts the reply to a command of reins's own, returns it instead.
    pub async fn pass_reply(&self, pipe: &mut Half) -> io::Result<Option<Vec<u8>>> {
        let (length, sequence) = read_header(pipe).await?;
        let mut start = pipe.read(length.min(MAX_SHORT_PACKET)).await?;
        let observed = self.replies.lock().observe(&start, sequence, &mut self.ledger.lock());
        match observed {
            Some(Observed::Prepared(id, plan)) => _ = self.prepared.lock().insert(id, plan),
            Some(Observed::OwnReply) => {
                let rest = length - start.len();
                pipe.read_into(&mut start, rest).await?;
                return Ok(Some(start));
            }
            None => {}
        }
        let is_error = start.first() == Some(&ERROR) && length == start.len();
        let refusal = if is_error { self.refusals.lock().take(&start) } else { None };
        match refusal {
            Some(Refusal { error, reply_sequence }) => {
                pipe.write(&packet(reply_sequence, &error)).await?
            }
            None => {
                let last = pass_payload(pipe, &start, length, sequence).await?;
                self.replies.lock().last_sequence = last;
            }
        }
        Ok(None)
    }
}
