//! What both directions of a session share, and the direction from the server to the client.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::messages::{
    COMPLETE, EMPTY_QUERY, ERROR, MAX_SHORT_MESSAGE, PARSE, READY, SUSPENDED, error_fields,
    message, pass, read_header,
};
use crate::connection::Connection;
use crate::database::ownership::{Ledger, Location, Outcome, Transaction};
use crate::proxy::pipe::{Half, SharedPipe};
use crate::proxy::refusals::Refusals;

/// The body of a `ReadyForQuery` outside a transaction.
pub const IDLE: u8 = b'I';

/// How far the server has got with the batch that it is answering.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub finished_statements: usize,
    pub has_failed: bool,
    /// The state of the transaction before the batch.
    pub status: u8,
}

pub struct Session {
    pub connection: Arc<Connection>,
    pub ledger: Mutex<Ledger>,
    pub progress: Mutex<Progress>,
    pub replies: SharedPipe,
    refusals: Mutex<Refusals<String>>,
}

impl Session {
    pub fn new(connection: Arc<Connection>, location: Location, replies: Half) -> Self {
        Self {
            ledger: Mutex::new(Ledger::new(location, connection.created())),
            connection,
            progress: Mutex::default(),
            replies: SharedPipe::new(replies),
            refusals: Mutex::default(),
        }
    }

    /// SQL that fails as soon as it is parsed.
    pub fn stand_in(&self, why: String) -> String {
        format!("SELECT '{}'::integer", self.refusals.lock().add(why))
    }

    /// Parses a stand-in as the unnamed statement. The server then skips to the next `Sync`.
    pub async fn refuse_extended(&self, requests: &mut Half, why: String) -> io::Result<()> {
        requests.write(&message(PARSE, format!("\0{}\0\0\0", self.stand_in(why)).as_bytes())).await
    }

    pub async fn relay_replies(&self) -> io::Result<()> {
        while let Some(mut pipe) = self.replies.next().await? {
            let (kind, length) = read_header(&mut pipe).await?;
            self.pass_reply(&mut pipe, kind, length).await?;
        }
        Ok(())
    }

    /// Passes on a message whose header has been read.
    pub async fn pass_reply(&self, pipe: &mut Half, kind: u8, length: usize) -> io::Result<()> {
        match kind {
            ERROR => self.progress.lock().has_failed = true,
            COMPLETE | EMPTY_QUERY | SUSPENDED => self.progress.lock().finished_statements += 1,
            _ => {}
        }
        if !matches!(kind, ERROR | READY) || length > MAX_SHORT_MESSAGE {
            return pass(pipe, kind, length).await;
        }
        let mut body = pipe.read(length).await?;
        if kind == READY {
            self.end_batch(body.first().copied().unwrap_or_default());
        } else if let Some(why) = self.refusals.lock().take(&body) {
            body = error_fields("ERROR", "42501", &format!("reins refused this statement: {why}"));
        }
        pipe.write(&message(kind, &body)).await
    }

    pub fn end_batch(&self, status: u8) {
        let ended = std::mem::replace(
            &mut *self.progress.lock(),
            Progress { status, ..Progress::default() },
        );
        let outcome = if ended.has_failed { Outcome::Failed } else { Outcome::Succeeded };
        let transaction = if status == IDLE { Transaction::Closed } else { Transaction::Open };
        self.ledger.lock().settle(outcome, transaction);
    }
}
