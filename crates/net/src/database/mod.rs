//! Databases, statement by statement: PostgreSQL, MySQL and Redis.
//!
//! A refused statement is swapped for a stand-in that must fail, and that failure is reworded on
//! its way back. So it is the server that keeps replies in order and aborts the transaction.

pub mod judge;
pub mod mysql;
pub mod ownership;
pub mod postgres;
pub mod redis;
pub mod socket;
pub mod sql;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::Verdict;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use self::judge::{Finding, Judge};
use self::ownership::{Created, Ledger, Plan};
use self::sql::Dialect;
use crate::connection::Connection;
use crate::stream::{BUFFER_SIZE, Stream};
use crate::{DatabaseProtocol, Message, Ruling};

/// Stands for a database in what concerns the whole server. Only the pattern `*` matches it.
pub const ALL_DATABASES: &str = "*";
/// The longest statement, or the most that is held of a Redis command.
pub const MAX_STATEMENT: usize = 32 << 20;
pub const TOO_LONG: &str = "it is longer than 32 MiB, which is more than reins can judge";
const NO_LONGER_OWNED: &str =
    "what it destroys is no longer something that the run created; prepare it again";

const MAX_PENDING_REFUSALS: usize = 4096;
const STAND_IN_MARK: &str = "reins-refusal-";

/// What a run has learnt about its database servers.
#[derive(Default)]
pub struct Servers {
    created: Mutex<HashMap<String, Arc<Mutex<Created>>>>,
    keys: Mutex<HashMap<String, Arc<Mutex<redis::Keys>>>>,
    /// The programs that could not talk to a server through reins's TLS, each with that server.
    uninspectable: Mutex<HashSet<(PathBuf, String)>>,
    /// Whether each TLS server on this machine that was asked answered as Redis does.
    speaks_redis: Mutex<HashMap<String, bool>>,
    pub sockets: socket::Sockets,
}

/// The same for `localhost` and its addresses.
fn server_key(connection: &Connection) -> String {
    if connection.to.is_loopback() {
        return format!("localhost:{}", connection.to.port());
    }
    connection.to.endpoint().to_string()
}

impl Connection {
    fn created(&self) -> Arc<Mutex<Created>> {
        self.network.databases.created.lock().entry(server_key(self)).or_default().clone()
    }

    fn with_judge<T>(
        &self,
        protocol: DatabaseProtocol,
        user: Option<&str>,
        work: impl FnOnce(&Judge<'_>) -> T,
    ) -> T {
        let authorizer = &self.network.authorizer;
        let database_rule =
            |name: &str| authorizer.database_rule(&self.origin, self.to.endpoint(), name);
        let rules = self.network.rules.as_ref();
        work(&Judge { rules, database_rule: &database_rule, protocol, to: &self.to, user })
    }

    /// Judges and records SQL. An error is the reason for a refusal.
    async fn authorize_sql(
        self: &Arc<Self>,
        text: &[u8],
        dialect: Dialect,
        user: Option<&str>,
        ledger: &Mutex<Ledger>,
    ) -> Result<Plan, String> {
        let text = String::from_utf8_lossy(text);
        let protocol = if dialect == Dialect::Postgres {
            DatabaseProtocol::Postgres
        } else {
            DatabaseProtocol::Mysql
        };
        let (finding, plan) =
            self.with_judge(protocol, user, |judge| judge.sql(&text, dialect, &ledger.lock()));
        self.inspect(finding.into_message(&self.to, &text, text.to_string())).await?;
        Ok(plan)
    }

    /// Records the refusal of a statement that is over the limit, and returns the reason.
    async fn refuse_too_long(self: &Arc<Self>) -> String {
        let ruling = Ruling { verdict: Verdict::Deny, source: "sql".into(), text: TOO_LONG.into() };
        let finding = Finding { ruling: Some(ruling), database: None };
        let outcome =
            self.inspect(finding.into_message(&self.to, "a long statement", String::new())).await;
        outcome.err().unwrap_or_else(|| TOO_LONG.into())
    }

    /// Notes that this program cannot talk to this server through reins, so that its next
    /// connection asks whether to go uninspected.
    pub fn note_uninspectable(&self, why: &str) {
        let key = (self.origin.program.clone(), server_key(self));
        self.network.databases.uninspectable.lock().insert(key);
        let to = self.to.endpoint();
        self.network.authorizer.trouble(format!(
            "cannot inspect the statements to {to}: {why}; to pass them unseen, add `tunnel: [\"{to}\"]` to the policy"
        ));
    }

    /// Whether to leave TLS to the client and the server. If that is refused, inspection is tried
    /// again, since the client may have been told to accept it.
    pub async fn may_go_uninspected(self: &Arc<Self>) -> bool {
        let key = (self.origin.program.clone(), server_key(self));
        let uninspectable = &self.network.databases.uninspectable;
        if !uninspectable.lock().contains(&key) {
            return false;
        }
        let to = self.to.endpoint();
        let by_rule = self.network.authorizer.database_rule(&self.origin, to, ALL_DATABASES);
        let ruling = by_rule.unwrap_or_else(|| Ruling {
            verdict: Verdict::Ask,
            source: "sql".into(),
            text: "the client insists on the server's own certificate, so its statements cannot be seen".into(),
        });
        let message = Message {
            target: format!("any SQL to {to}"),
            ruling: Some(ruling),
            database: Some(ALL_DATABASES.into()),
            ..Message::default()
        };
        let is_allowed = self.inspect(message).await.is_ok();
        if !is_allowed {
            uninspectable.lock().remove(&key);
        }
        is_allowed
    }
}

/// The refusals whose stand-ins the server has yet to answer.
struct Refusals<T> {
    pending: VecDeque<(u64, T)>,
    count: u64,
}

impl<T> Default for Refusals<T> {
    fn default() -> Self {
        Self { pending: VecDeque::new(), count: 0 }
    }
}

impl<T> Refusals<T> {
    /// Returns the mark to put in the stand-in, which the server will quote in its error.
    fn add(&mut self, refusal: T) -> String {
        if self.pending.len() == MAX_PENDING_REFUSALS {
            self.pending.pop_front();
        }
        self.count += 1;
        self.pending.push_back((self.count, refusal));
        format!("{STAND_IN_MARK}{}", self.count)
    }

    /// The refusal whose mark is in `error`.
    fn take(&mut self, error: &[u8]) -> Option<T> {
        let start = memchr::memmem::find(error, STAND_IN_MARK.as_bytes())? + STAND_IN_MARK.len();
        let digits = error[start..].split(|byte| !byte.is_ascii_digit()).next()?;
        let number: u64 = std::str::from_utf8(digits).ok()?.parse().ok()?;
        let index = self.pending.iter().position(|(pending, _)| *pending == number)?;
        self.pending.remove(index).map(|(_, refusal)| refusal)
    }
}

/// One direction of a connection.
pub struct Pipe<R, W> {
    from: BufReader<R>,
    to: BufWriter<W>,
}

type Half = Pipe<tokio::io::ReadHalf<Stream>, tokio::io::WriteHalf<Stream>>;

/// The direction towards the server, and the one back.
fn pipes(client: Stream, server: Stream) -> (Half, Half) {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    (Pipe::new(from_client, to_server), Pipe::new(from_server, to_client))
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Pipe<R, W> {
    fn new(from: R, to: W) -> Self {
        Self {
            from: BufReader::with_capacity(BUFFER_SIZE, from),
            to: BufWriter::with_capacity(BUFFER_SIZE, to),
        }
    }

    /// The next bytes, or none at the end. What was written is sent on before any wait for more.
    async fn peek(&mut self) -> io::Result<&[u8]> {
        if self.from.buffer().is_empty() {
            self.to.flush().await?;
        }
        match self.from.fill_buf().await {
            // Many clients close without ending TLS first.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(&[]),
            other => other,
        }
    }

    /// At the end, closes the other side too.
    async fn has_more(&mut self) -> io::Result<bool> {
        let has_more = !self.peek().await?.is_empty();
        if !has_more {
            self.to.shutdown().await?;
        }
        Ok(has_more)
    }

    /// Waits for some of the next `length` bytes, and returns how many are in the buffer.
    async fn available(&mut self, length: usize) -> io::Result<usize> {
        match self.peek().await?.len() {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count.min(length)),
        }
    }

    /// Memory grows only as bytes arrive, whatever length was announced.
    async fn read_into(&mut self, bytes: &mut Vec<u8>, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            bytes.extend_from_slice(&self.from.buffer()[..count]);
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    async fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(&mut bytes, length).await?;
        Ok(bytes)
    }

    async fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.read(N).await?.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
    }

    async fn pass(&mut self, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            self.to.write_all(&self.from.buffer()[..count]).await?;
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    async fn discard(&mut self, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.to.write_all(bytes).await
    }
}

/// Runs both directions. After the client's last message, the server's replies still arrive.
async fn relay(
    requests: impl Future<Output = io::Result<()>>,
    replies: impl Future<Output = io::Result<()>>,
) -> io::Result<()> {
    tokio::pin!(replies);
    tokio::select! {
        sent = requests => {
            // A write fails when the server has closed, and its last words may say why.
            if sent.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                return sent;
            }
            replies.await
        }
        ended = &mut replies => ended,
    }
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed {what}"))
}
