//! The framing of PostgreSQL's messages.

use std::io;

use crate::database::sql::Row;
use crate::proxy::pipe::{Half, malformed};
use crate::wire::Reader;

// The kinds of message that the client sends.
pub const QUERY: u8 = b'Q';
pub const PARSE: u8 = b'P';
pub const BIND: u8 = b'B';
pub const EXECUTE: u8 = b'E';
pub const CLOSE: u8 = b'C';
pub const SYNC: u8 = b'S';
pub const FLUSH: u8 = b'H';
pub const FUNCTION_CALL: u8 = b'F';
pub const PASSWORD: u8 = b'p';
pub const COPY_DONE: u8 = b'c';
pub const COPY_FAIL: u8 = b'f';
// And those that the server sends.
pub const AUTHENTICATION: u8 = b'R';
pub const NEGOTIATION: u8 = b'v';
pub const ERROR: u8 = b'E';
pub const READY: u8 = b'Z';
pub const PARSED: u8 = b'1';
pub const BOUND: u8 = b'2';
pub const CLOSED: u8 = b'3';
pub const NOTICE: u8 = b'N';
pub const COMPLETE: u8 = b'C';
pub const EMPTY_QUERY: u8 = b'I';
pub const SUSPENDED: u8 = b's';
pub const ROW_DESCRIPTION: u8 = b'T';
pub const ROW: u8 = b'D';
pub const COPY_IN: u8 = b'G';

/// Names, logins and the errors of stand-ins are all shorter than this.
pub const MAX_SHORT_MESSAGE: usize = 8192;

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&header(kind, body.len()), body].concat()
}

pub fn header(kind: u8, body_length: usize) -> [u8; 5] {
    let [a, b, c, d] = (body_length as u32 + 4).to_be_bytes();
    [kind, a, b, c, d]
}

/// A message's kind, and the length of its body.
pub async fn read_header(pipe: &mut Half) -> io::Result<(u8, usize)> {
    let [kind, length @ ..] = pipe.read_array::<5>().await?;
    let length = u32::from_be_bytes(length).checked_sub(4).ok_or_else(|| malformed("length"))?;
    Ok((kind, length as usize))
}

pub fn error_fields(severity: &str, code: &str, text: &str) -> Vec<u8> {
    format!("S{severity}\0V{severity}\0C{code}\0M{}\0\0", text.replace('\0', "")).into_bytes()
}

/// Passes on a message whose header has been read.
pub async fn pass(pipe: &mut Half, kind: u8, length: usize) -> io::Result<()> {
    pipe.write(&header(kind, length)).await?;
    pipe.pass(length).await
}

/// The columns of a `DataRow` in text form.
pub fn parse_row(body: &[u8]) -> Option<Row> {
    const NULL: u32 = u32::MAX;
    let mut fields = Reader(body);
    let mut row = Row::new();
    for _ in 0..fields.u16_be()? {
        let length = fields.u32_be()?;
        let text = if length == NULL { &[] } else { fields.bytes(length as usize)? };
        row.push(String::from_utf8_lossy(text).into_owned());
    }
    Some(row)
}
