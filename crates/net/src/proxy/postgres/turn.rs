//! Talks to the server one statement at a time, while the client's next messages wait.
//!
//! PostgreSQL tells how many rows a statement changed before that is committed, provided that it is
//! in a transaction. So the statement runs, and its confirmation is held until the count is judged.

use std::io;

use tokio::sync::MutexGuard;

use super::messages::{
    BIND, BOUND, CLOSE, CLOSED, COMPLETE, COPY_DONE, COPY_FAIL, COPY_IN, EMPTY_QUERY, ERROR,
    EXECUTE, FLUSH, NOTICE, PARSE, PARSED, QUERY, READY, ROW, ROW_DESCRIPTION, SUSPENDED, message,
    parse_row, pass, read_header,
};
use super::session::{IDLE, Session};
use super::statistics::{self, Statistics};
use crate::credentials::random_text;
use crate::database::counted::Counted;
use crate::database::sql::{Row, Sql, pieces};
use crate::proxy::pipe::{Half, malformed};

/// Who is to get the rows and errors of a query.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    Client,
    Nobody,
}

/// Where the count of a statement's rows comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Its confirmation, such as `DELETE 12`.
    Tag,
    Statistics,
}

pub struct Turn<'a> {
    session: &'a Session,
    requests: &'a mut Half,
    replies: MutexGuard<'a, Half>,
    /// The rows of the latest query of reins's own.
    own_rows: Vec<Row>,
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
        Ok(Self { session, requests, replies, own_rows: Vec::new() })
    }

    fn has_failed(&self) -> bool {
        self.session.progress.lock().has_failed
    }

    fn status(&self) -> u8 {
        self.session.progress.lock().status
    }

    /// The rows of a query of reins's own, unless it fails. No batch may be open.
    pub async fn rows(&mut self, query: &str) -> io::Result<Option<Vec<Row>>> {
        self.send(query.as_bytes()).await?;
        let tag = self.answer(Audience::Nobody).await?;
        let rows = std::mem::take(&mut self.own_rows);
        Ok(tag.map(|_| rows))
    }

    /// Sends `execute`, a whole message. Nothing is committed before the client's `Sync`.
    pub async fn execute(
        mut self,
        execute: &[u8],
        counted: &Counted,
        source: Source,
    ) -> io::Result<()> {
        let mut before = None;
        if source == Source::Statistics && !self.has_failed() {
            before = self.statistics_in_batch().await?;
        }
        self.requests.write(execute).await?;
        if self.has_failed() {
            return Ok(());
        }
        self.flush().await?;
        // A portal that is suspended has made all its changes, and holds only rows back.
        let (kind, tag) = loop {
            let (kind, length) = read_header(&mut self.replies).await?;
            if matches!(kind, COMPLETE | SUSPENDED) {
                break (kind, self.replies.read(length).await?);
            }
            self.session.pass_reply(&mut self.replies, kind, length).await?;
            if matches!(kind, ERROR | EMPTY_QUERY) {
                return Ok(());
            }
        };
        let rows = match source {
            Source::Tag => Some(changed_rows(&tag)),
            Source::Statistics => {
                let after = self.statistics_in_batch().await?;
                self.rows_between(before, after)
            }
        };
        if self.has_failed() {
            return Ok(());
        }
        if let Err(why) = self.authorize(counted, rows).await {
            return self.session.refuse_extended(self.requests, why).await;
        }
        self.session.progress.lock().finished_statements += 1;
        self.replies.write(&message(kind, &tag)).await
    }

    async fn authorize(&mut self, counted: &Counted, rows: Option<u64>) -> Result<(), String> {
        match rows {
            Some(rows) => self.session.connection.authorize_rows(counted, rows).await,
            None => self.session.connection.authorize_unknown_rows(counted, "a table").await,
        }
    }

    fn rows_between(&self, before: Option<Statistics>, after: Option<Statistics>) -> Option<u64> {
        Some(after?.users_rows_since(&before?, &self.session.ledger.lock()))
    }

    async fn statistics(&mut self) -> io::Result<Option<Statistics>> {
        Ok(self.rows(statistics::QUERY).await?.and_then(Statistics::from_rows))
    }

    /// The same inside the client's open batch, under names that leave its own statements alone.
    async fn statistics_in_batch(&mut self) -> io::Result<Option<Statistics>> {
        let name = format!("reins-{}\0", random_text(12)?);
        let own_messages = [
            (PARSE, format!("{name}{}\0\0\0", statistics::QUERY)),
            (BIND, format!("{name}{name}\0\0\0\0\0\0")),
            (EXECUTE, format!("{name}\0\0\0\0")),
            (CLOSE, format!("P{name}")),
            (CLOSE, format!("S{name}")),
        ];
        for (kind, body) in own_messages {
            self.requests.write(&message(kind, body.as_bytes())).await?;
        }
        self.flush().await?;
        let Some(mut length) = self.pass_until_own_row().await? else { return Ok(None) };
        let mut kind = ROW;
        let mut left_to_close = 2;
        loop {
            match kind {
                ROW => self.keep_row(length).await?,
                COMPLETE => self.replies.discard(length).await?,
                CLOSED => left_to_close -= 1,
                _ => self.session.pass_reply(&mut self.replies, kind, length).await?,
            }
            if left_to_close == 0 || kind == ERROR {
                return Ok(Statistics::from_rows(std::mem::take(&mut self.own_rows)));
            }
            (kind, length) = read_header(&mut self.replies).await?;
        }
    }

    /// Passes on what the server still owes the client, and returns the length of the first row of
    /// reins's own query. `None` after an error. The two confirmations before that row are reins's.
    async fn pass_until_own_row(&mut self) -> io::Result<Option<usize>> {
        let mut held = Vec::new();
        loop {
            let (kind, length) = read_header(&mut self.replies).await?;
            match kind {
                PARSED | BOUND => held.push(kind),
                ROW => held.truncate(held.len().saturating_sub(2)),
                _ => {}
            }
            if !matches!(kind, PARSED | BOUND | NOTICE) {
                for kind in held.drain(..) {
                    self.replies.write(&message(kind, b"")).await?;
                }
            }
            match kind {
                PARSED | BOUND => {}
                ROW => return Ok(Some(length)),
                _ => self.session.pass_reply(&mut self.replies, kind, length).await?,
            }
            if kind == ERROR {
                return Ok(None);
            }
        }
    }

    async fn keep_row(&mut self, length: usize) -> io::Result<()> {
        let body = self.replies.read(length).await?;
        self.own_rows.push(parse_row(&body).ok_or_else(|| malformed("row"))?);
        Ok(())
    }

    /// Has the server send what it has, though the batch is still open.
    async fn flush(&mut self) -> io::Result<()> {
        self.requests.write(&message(FLUSH, b"")).await?;
        self.requests.to.flush().await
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
            let counted = counted.next_if(|each| each.piece == piece.range);
            let uses_statistics = counted.is_some_and(|counted| counted.direct_change().is_none());
            if begins {
                self.send(b"BEGIN").await?;
            }
            if uses_statistics {
                self.send(statistics::QUERY.as_bytes()).await?;
            }
            self.send(&bytes[piece.range.clone()]).await?;
            for _ in 0..usize::from(begins) + usize::from(uses_statistics) {
                self.answer(Audience::Nobody).await?;
            }
            let before = Statistics::from_rows(std::mem::take(&mut self.own_rows));
            tag = self.answer(Audience::Client).await?;
            has_own_transaction = begins || has_own_transaction && !piece.is_transaction_control;
            let mut rows = tag.as_deref().map(changed_rows);
            if uses_statistics && tag.is_some() {
                let after = self.statistics().await?;
                rows = self.rows_between(before, after);
            }
            if let Some(counted) = counted.filter(|_| tag.is_some())
                && let Err(why) = self.authorize(counted, rows).await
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
                ROW if audience == Audience::Nobody => self.keep_row(length).await?,
                ROW_DESCRIPTION | ERROR if audience == Audience::Nobody => {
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
