//! Splits a stream into messages, in bounded memory.

use std::io::{BufRead, BufReader, Read};

use crate::invalid::{Cause, Invalid};
use crate::message::Message;
use crate::outline::Outline;
use crate::parse::parse;

/// The longest line. A prompt can hold several pictures.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// The messages of a stream. Blank lines are skipped, and an error in reading ends it.
pub struct Reader<R> {
    input: BufReader<R>,
    limit: usize,
}

impl<R: Read> Reader<R> {
    /// Reads lines of up to [`MAX_MESSAGE_BYTES`].
    pub fn new(input: R) -> Self {
        Self::with_limit(input, MAX_MESSAGE_BYTES)
    }

    /// Reads lines of up to `limit` bytes.
    pub fn with_limit(input: R, limit: usize) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, input), limit }
    }

    /// The next line that is not blank, unparsed.
    pub fn next_line(&mut self) -> Option<Result<Vec<u8>, Invalid>> {
        loop {
            let line = self.read_part(self.limit + 1)?;
            if line.len() > self.limit && !line.ends_with(b"\n") {
                return Some(Err(self.skip_line(&line)));
            }
            if !line.trim_ascii().is_empty() {
                return Some(Ok(line));
            }
        }
    }

    /// Reads to the end of the line, but no more than `most` bytes. `None` at the end of the stream.
    fn read_part(&mut self, most: usize) -> Option<Vec<u8>> {
        let mut part = Vec::new();
        let length = self.input.by_ref().take(most as u64).read_until(b'\n', &mut part).ok()?;
        (length > 0).then_some(part)
    }

    /// The id may come last, so the whole line is read.
    fn skip_line(&mut self, start: &[u8]) -> Invalid {
        let mut outline = Outline::of(start);
        while let Some(part) = self.read_part(BUFFER_BYTES) {
            outline.feed(&part);
            if part.ends_with(b"\n") {
                break;
            }
        }
        Invalid { cause: Cause::TooLong(self.limit), outline: outline.finish() }
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Message, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_line()?.and_then(|line| parse(&line)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Kind;

    #[test]
    fn a_long_line_is_refused_by_its_id_and_the_next_is_read() {
        let long = "x".repeat(200_000);
        let input = format!("{{\"result\": \"{long}\", \"id\": 7}}\n\r\n\n{{\"method\": \"m\"}}");
        let mut reader = Reader::with_limit(input.as_bytes(), 100);
        let invalid = reader.next().unwrap().unwrap_err();
        assert_eq!((&invalid.cause, invalid.kind()), (&Cause::TooLong(100), Kind::Response));
        assert_eq!(invalid.to_error().id(), 7);
        assert_eq!(reader.next().unwrap().unwrap().kind(), Kind::Notification);
        assert!(reader.next().is_none());
    }
}
