//! Talks to the server one statement at a time, while the client's next messages wait.
//!
//! PostgreSQL tells how many rows a statement changed before that is committed, provided that it is
//! in a transaction. So the statement runs, and its confirmation is held until the count is judged.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio::sync::MutexGuard;

use super::messages::{
    COMPLETE, COPY_DONE, COPY_FAIL, COPY_IN, EMPTY_QUERY, ERROR, FLUSH, QUERY, READY, ROW,
    ROW_DESCRIPTION, SUSPENDED, message, pass, read_header,
};
use super::session::{IDLE, Session};
use crate::database::counted::Counted;
use crate::database::sql::{Sql, pieces};
use crate::proxy::pipe::Half;

/// Who is to get the rows and errors of a query.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    Client,
    Nobody,
}

pub struct Turn<'a> {
    session: &'a Session,
    requests: &'a mut Half,
    replies: MutexGuard<'a, Half>,
}

impl<'a> Turn<'a> {
    /// Waits until the server has answered all that it was sent. `executed` is how many statements
    /// the open batch has.
    pub async fn take(
        session: &'a Session,
        requests: &'a mut Half,
        executed: usize,
    ) -> io::Result<Self> {
        let is_behind = || {
            let progress = *session.progress.lock();
            session.ledger.lock().awaits_answer()
                || progress.finished_statements < executed && !progress.has_failed
        };
        if is_behind() {
            requests.write(&message(FLUSH, b"")).await?;
            requests.to.flush().await?;
        }
        let mut replies = session.replies.take().await;
        while is_behind() {
            let (kind, length) = read_header(&mut replies).await?;
            session.pass_reply(&mut replies, kind, length).await?;
        }
        Ok(Self { session, requests, replies })
    }

    fn has_failed(&self) -> bool {
        self.session.progress.lock().has_failed
    }

    fn status(&self) -> u8 {
        self.session.progress.lock().status
    }

    /// Whether a query of reins's own succeeds with no rows.
    pub async fn finds_nothing(&mut self, query: &str) -> io::Result<bool> {
        self.send(query.as_bytes()).await?;
        Ok(self.answer(Audience::Nobody).await?.is_some_and(|tag| tag == b"SELECT 0\0"))
    }

    /// Sends `execute`, a whole message. Nothing is committed before the client's `Sync`.
    pub async fn execute(mut self, execute: &[u8], counted: &Counted) -> io::Result<()> {
        self.requests.write(execute).await?;
        if self.has_failed() {
            return Ok(());
        }
        self.requests.write(&message(FLUSH, b"")).await?;
        self.requests.to.flush().await?;
        let tag = loop {
            let (kind, length) = read_header(&mut self.replies).await?;
            if kind == COMPLETE {
                break self.replies.read(length).await?;
            }
            self.session.pass_reply(&mut self.replies, kind, length).await?;
            if matches!(kind, ERROR | EMPTY_QUERY | SUSPENDED) {
                return Ok(());
            }
        };
        if let Err(why) = self.session.connection.authorize_rows(counted, changed_rows(&tag)).await
        {
            return self.session.refuse_extended(self.requests, why).await;
        }
        self.session.progress.lock().finished_statements += 1;
        self.confirm(Some(tag)).await
    }

    /// Runs a simple query's statements one by one, so that none commits one that is yet to be
    /// judged. Where the server would put them in a transaction of its own, reins begins one.
    pub async fn query(mut self, bytes: &[u8], sql: &Sql, counted: &[Counted]) -> io::Result<()> {
        let mut counted = counted.iter().peekable();
        let mut has_own_transaction = false;
        let mut tag = None;
        for piece in pieces(&sql.text, sql.dialect) {
            self.confirm(tag.take()).await?;
            let begins = !piece.is_transaction_control && self.status() == IDLE;
            if begins {
                self.send(b"BEGIN").await?;
            }
            self.send(&bytes[piece.range.clone()]).await?;
            if begins {
                self.answer(Audience::Nobody).await?;
            }
            tag = self.answer(Audience::Client).await?;
            has_own_transaction = begins || has_own_transaction && !piece.is_transaction_control;
            if let Some(counted) = counted.next_if(|each| each.piece == piece.range)
                && let Some(rows) = tag.as_deref().map(changed_rows)
                && let Err(why) = self.session.connection.authorize_rows(counted, rows).await
            {
                self.send(self.session.stand_in(why).as_bytes()).await?;
                self.answer(Audience::Client).await?;
            }
            if self.has_failed() {
                break;
            }
        }
        if has_own_transaction {
            self.send(if self.has_failed() { b"ROLLBACK" } else { b"COMMIT" }).await?;
            self.answer(Audience::Client).await?;
        }
        if !self.has_failed() {
            self.confirm(tag).await?;
        }
        let status = self.status();
        self.session.end_batch(status);
        self.replies.write(&message(READY, &[status])).await
    }

    async fn send(&mut self, sql: &[u8]) -> io::Result<()> {
        self.requests.write(&message(QUERY, &[sql, b"\0"].concat())).await
    }

    async fn confirm(&mut self, tag: Option<Vec<u8>>) -> io::Result<()> {
        let Some(tag) = tag else { return Ok(()) };
        self.replies.write(&message(COMPLETE, &tag)).await
    }

    /// Reads the answer to one query. Returns the tag of its confirmation, which is not passed on.
    async fn answer(&mut self, audience: Audience) -> io::Result<Option<Vec<u8>>> {
        self.requests.to.flush().await?;
        let mut tag = None;
        loop {
            let (kind, length) = read_header(&mut self.replies).await?;
            match kind {
                COMPLETE => tag = Some(self.replies.read(length).await?),
                READY => {
                    let [status] = self.replies.read_array().await?;
                    self.session.progress.lock().status = status;
                    return Ok(tag);
                }
                ROW_DESCRIPTION | ROW | ERROR if audience == Audience::Nobody => {
                    self.replies.discard(length).await?;
                }
                _ => self.session.pass_reply(&mut self.replies, kind, length).await?,
            }
            if kind == COPY_IN {
                self.pass_copied_rows().await?;
            }
        }
    }

    async fn pass_copied_rows(&mut self) -> io::Result<()> {
        self.replies.to.flush().await?;
        loop {
            let (kind, length) = read_header(self.requests).await?;
            pass(self.requests, kind, length).await?;
            if matches!(kind, COPY_DONE | COPY_FAIL) {
                return self.requests.to.flush().await;
            }
        }
    }
}

/// The count in a tag such as `DELETE 12`.
fn changed_rows(tag: &[u8]) -> u64 {
    let tag = String::from_utf8_lossy(tag);
    let count = tag.strip_prefix("DELETE ").or(tag.strip_prefix("UPDATE "));
    count.and_then(|count| count.trim_end_matches('\0').parse().ok()).unwrap_or(0)
}
