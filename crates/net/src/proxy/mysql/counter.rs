//! Has the server count rows, with commands of reins's own whose replies the client does not get.
//!
//! Not every table in MySQL can be rolled back, so rows are counted before their statement runs.

use std::io;

use tokio::sync::MutexGuard;

use super::handshake::Login;
use super::packets::{Command, EOF, ERROR, EXECUTE, PREPARE, QUERY, RESET_STATEMENT, read_header};
use super::replies::Expected;
use super::session::Session;
use crate::database::sql::Row;
use crate::proxy::catalog::{Answer, Catalog};
use crate::proxy::pipe::{Half, malformed};
use crate::wire::Reader;

/// The form of a result depends on many capabilities, so the count is found by what precedes it.
const MARK: &str = "reins-rows-";
const MAX_OWN_ROWS: usize = 100_000;
/// The flag of an `EXECUTE` that tells how its parameters are laid out. The others ask for a cursor.
const HAS_PARAMETER_COUNT: u8 = 0x08;
/// A changed row, a lock's timeout, a deadlock, a kill and the time limits. These may have ended
/// the transaction, and would have met the statement itself.
const INTERRUPTIONS: [u16; 6] = [1020, 1205, 1213, 1317, 1969, 3024];

pub enum Count {
    Rows(u64),
    /// The server could not count, as for a table that does not exist yet.
    Unknown,
    /// An error that the client must get.
    Interrupted(Vec<u8>),
}

pub struct Counter<'a> {
    pub session: &'a Session,
    pub requests: &'a mut Half,
    pub login: &'a Login,
}

impl<'a> Counter<'a> {
    /// The rows of a `SELECT`.
    pub async fn count(&mut self, select: &[u8]) -> io::Result<Count> {
        self.run([&[QUERY], self.login.empty_attributes(), &counting(select)].concat()).await
    }

    /// Returns the id of a statement that counts the rows of a `SELECT`.
    pub async fn prepare(&mut self, select: &[u8]) -> io::Result<Option<u32>> {
        let (mut replies, first) = self.send([&[PREPARE], &counting(select)[..]].concat()).await?;
        if first.first() == Some(&ERROR) {
            return Ok(None);
        }
        let mut fields = Reader(first.get(1..).unwrap_or_default());
        let (Some(id), Some(columns), Some(parameters)) =
            (fields.u32_le(), fields.u16_le(), fields.u16_le())
        else {
            return Err(malformed("prepared statement"));
        };
        for length in [parameters, columns] {
            let has_eof = length > 0 && self.login.has_eof_packets();
            for _ in 0..usize::from(length) + usize::from(has_eof) {
                read_payload(&mut replies).await?;
            }
        }
        Ok(Some(id))
    }

    /// Runs that statement with the parameters of the client's `EXECUTE`.
    pub async fn execute(&mut self, id: u32, execute: &[u8]) -> io::Result<Count> {
        let Some([flags, rest @ ..]) = execute.get(5..) else { return Ok(Count::Unknown) };
        self.run([&[EXECUTE][..], &id.to_le_bytes(), &[flags & HAS_PARAMETER_COUNT], rest].concat())
            .await
    }

    /// Drops the long parameters that were sent ahead for a statement which is not to run.
    pub async fn reset(&mut self, id: u32) -> io::Result<()> {
        self.send([&[RESET_STATEMENT][..], &id.to_le_bytes()].concat()).await.map(drop)
    }

    async fn run(&mut self, payload: Vec<u8>) -> io::Result<Count> {
        let (mut replies, mut packet) = self.send(payload).await?;
        let mut rows = None;
        loop {
            match (&packet[..], rows) {
                ([ERROR, low, high, ..], _) => match u16::from_le_bytes([*low, *high]) {
                    // MariaDB reports progress so.
                    u16::MAX => {}
                    code if INTERRUPTIONS.contains(&code) => return Ok(Count::Interrupted(packet)),
                    _ => return Ok(Count::Unknown),
                },
                ([EOF, ..], Some(rows)) => return Ok(Count::Rows(rows)),
                _ => rows = rows.or_else(|| marked_count(&packet)),
            }
            packet = read_payload(&mut replies).await?;
        }
    }

    /// Passes on the replies to earlier commands, and returns the first packet of this one's.
    async fn send(&mut self, payload: Vec<u8>) -> io::Result<(MutexGuard<'a, Half>, Vec<u8>)> {
        let session = self.session;
        let mut replies = session.pipe.take().await;
        let send = async {
            session.send(self.requests, &Command::new(payload), Some(Expected::Own)).await?;
            self.requests.to.flush().await
        };
        let receive = async {
            loop {
                if let Some(first) = session.pass_reply(&mut replies).await? {
                    return Ok(first);
                }
            }
        };
        let ((), first) = tokio::try_join!(send, receive)?;
        // Whatever comes after this reply starts a new one.
        session.replies.lock().last_sequence = u8::MAX;
        Ok((replies, first))
    }
}

impl Catalog for Counter<'_> {
    async fn ask(&mut self, query: &str, columns: usize) -> io::Result<Answer> {
        let query = marking_rows(query, columns);
        let payload = [&[QUERY], self.login.empty_attributes(), query.as_bytes()].concat();
        let (mut replies, mut packet) = self.send(payload).await?;
        let mut rows = Vec::new();
        let mut ends_left = 1 + usize::from(self.login.has_eof_packets());
        loop {
            match packet[..] {
                [ERROR, 0xff, 0xff, ..] => {}
                [ERROR, ..] => return Ok(Answer::Failed),
                [EOF, ..] if ends_left == 1 => return Ok(Answer::Rows(rows)),
                [EOF, ..] => ends_left -= 1,
                _ => rows.extend(marked_row(&packet)),
            }
            packet = read_payload(&mut replies).await?;
        }
    }
}

/// Makes each row one value: the mark, and then its columns in hex with commas between.
fn marking_rows(select: &str, columns: usize) -> String {
    let column = |number| format!("HEX(IFNULL(CAST(c{number} AS BINARY), ''))");
    let columns = Vec::from_iter((1..=columns).map(column)).join(", ',', ");
    format!(
        "SELECT CAST(CONCAT(_latin1'{MARK}', {columns}) AS BINARY) AS n FROM ({select}) AS reins LIMIT {MAX_OWN_ROWS}"
    )
}

fn marked_row(packet: &[u8]) -> Option<Row> {
    let columns = after_mark(packet)?.split(',').map(|column| hex::decode(column).ok());
    columns.map(|bytes| Some(String::from_utf8_lossy(&bytes?).into_owned())).collect()
}

/// The cast and the limit make the result the same whatever the session has set.
fn counting(select: &[u8]) -> Vec<u8> {
    let start = format!("SELECT CAST(CONCAT(_latin1'{MARK}', COUNT(*)) AS BINARY) AS n FROM (");
    [start.as_bytes(), select, b") AS reins LIMIT 1"].concat()
}

fn marked_count(row: &[u8]) -> Option<u64> {
    after_mark(row)?.parse().ok()
}

fn after_mark(row: &[u8]) -> Option<&str> {
    let start = memchr::memmem::find(row, MARK.as_bytes())? + MARK.len();
    str::from_utf8(&row[start..]).ok()
}

async fn read_payload(replies: &mut Half) -> io::Result<Vec<u8>> {
    let (length, _) = read_header(replies).await?;
    replies.read(length).await
}
