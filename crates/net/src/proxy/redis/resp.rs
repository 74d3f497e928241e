//! The framing of the Redis protocol, RESP 2 and 3.

use std::io;

use crate::credentials::Credential;
use crate::proxy::pipe::{Half, malformed};
use crate::proxy::statements::MAX_STATEMENT;

/// The server's own limit on a command that is typed as one line.
const MAX_LINE: usize = 64 << 10;
/// What holding one argument costs beyond its bytes.
const WORD_OVERHEAD: usize = 24;

pub fn number(digits: &[u8]) -> Option<i64> {
    std::str::from_utf8(digits.trim_ascii_end()).ok()?.parse().ok()
}

/// A line with its end. One that is over the limit comes in parts, of which only the last has one.
pub async fn read_line(pipe: &mut Half) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") && line.len() <= MAX_LINE {
        pipe.available(1).await?;
        let buffer = pipe.from.buffer();
        let count = memchr::memchr(b'\n', buffer).map_or(buffer.len(), |end| end + 1);
        line.extend_from_slice(&buffer[..count]);
        pipe.from.consume(count);
    }
    Ok(line)
}

/// A command's words, or `None` if it is over the limit.
pub async fn read_command(pipe: &mut Half) -> io::Result<Option<Vec<Vec<u8>>>> {
    let line = read_line(pipe).await?;
    let Some(count) = line.strip_prefix(b"*") else {
        if !line.ends_with(b"\n") {
            return Err(malformed("inline command"));
        }
        return split_inline(&line).map(Some).ok_or_else(|| malformed("quotes"));
    };
    let mut words = Vec::new();
    let mut size = 0_usize;
    for _ in 0..number(count).ok_or_else(|| malformed("count"))? {
        let line = read_line(pipe).await?;
        let length =
            line.strip_prefix(b"$").and_then(number).and_then(|length| length.try_into().ok());
        let length: usize = length.ok_or_else(|| malformed("length"))?;
        size = size.saturating_add(length).saturating_add(WORD_OVERHEAD);
        if size > MAX_STATEMENT {
            pipe.discard(length).await?;
        } else {
            words.push(pipe.read(length).await?);
        }
        pipe.discard(2).await?;
    }
    Ok((size <= MAX_STATEMENT).then_some(words))
}

/// Commands are always sent on in this form, so the server cannot split one differently.
pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
        bytes.extend_from_slice(word);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

pub fn error(text: &str) -> Vec<u8> {
    format!("-{}\r\n", text.replace(['\r', '\n'], " ")).into_bytes()
}

fn bulk_string(string: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", string.len()).as_bytes(), string, b"\r\n"].concat()
}

/// Splits a typed command as the server does. `None` if a quote is not closed.
pub fn split_inline(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let mut word = Vec::new();
        while let Some(&byte) = rest.split_off_first() {
            match byte {
                b'"' | b'\'' => rest = read_quoted(rest, byte, &mut word)?,
                _ if byte.is_ascii_whitespace() => break,
                _ => word.push(byte),
            }
        }
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Some(words)
}

/// Returns what follows the closing quote.
fn read_quoted<'a>(mut rest: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, length) = match *rest {
            [] => return None,
            [first, ..] if first == quote => return Some(&rest[1..]),
            [b'\\', b'x', high, low, ..]
                if quote == b'"' && high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                (hex::decode([high, low]).ok()?[0], 4)
            }
            [b'\\', escaped, ..] if quote == b'"' => (unescaped(escaped), 2),
            [b'\\', b'\'', ..] => (b'\'', 2),
            [first, ..] => (first, 1),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

fn unescaped(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

/// Passes on a reply whose first line has been read, with any string that is `hidden` as its placeholder.
pub async fn pass_reply(
    pipe: &mut Half,
    mut line: Vec<u8>,
    hidden: Option<&Credential>,
) -> io::Result<()> {
    let mut remaining = 1_u64;
    loop {
        // A null has the size -1.
        let size = number(&line[1..]).and_then(|size| u64::try_from(size).ok());
        let may_be =
            |password: &&Credential| line[0] == b'$' && size == Some(password.real.len() as u64);
        let suspect = hidden.filter(may_be);
        if suspect.is_none() {
            pipe.write(&line).await?;
        }
        let elements = match (line[0], size, suspect) {
            (_, _, Some(Credential { real, placeholder, .. })) => {
                let string = pipe.read(real.len()).await?;
                pipe.discard(2).await?;
                let is_real = string == real.as_bytes();
                pipe.write(&bulk_string(if is_real { placeholder.as_bytes() } else { &string }))
                    .await?;
                0
            }
            (b'$' | b'=' | b'!', Some(size), _) => {
                pipe.pass((size as usize).saturating_add(2)).await?;
                0
            }
            (b'*' | b'~' | b'>', Some(size), _) => size,
            (b'%', Some(size), _) => size.saturating_mul(2),
            // Attributes come before the value that they describe.
            (b'|', Some(size), _) => size.saturating_mul(2).saturating_add(1),
            _ => 0,
        };
        while !line.ends_with(b"\n") {
            line = read_line(pipe).await?;
            pipe.write(&line).await?;
        }
        remaining = (remaining - 1).saturating_add(elements);
        if remaining == 0 {
            return Ok(());
        }
        line = read_line(pipe).await?;
    }
}
