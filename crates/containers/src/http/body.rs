//! The body of a message, as a stream.

use std::io::{self, BufRead, Read, Write};

use super::head::{Headers, invalid};

const MAX_LINE_BYTES: u64 = 4096;

/// Reads one body, and nothing after it.
pub struct Body<R> {
    from: R,
    /// What is left of the body, or of its current chunk.
    left: u64,
    has_more_chunks: bool,
}

impl<R: BufRead> Body<R> {
    pub fn new(from: R, headers: &Headers) -> io::Result<Self> {
        let is_chunked = headers.is_chunked();
        let left = if is_chunked { 0 } else { headers.content_length()?.unwrap_or(0) };
        Ok(Self { from, left, has_more_chunks: is_chunked })
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        (&mut self.from).take(MAX_LINE_BYTES).read_line(&mut line)?;
        if !line.ends_with('\n') {
            return Err(invalid("its body is cut short"));
        }
        Ok(line.trim().to_owned())
    }

    fn start_chunk(&mut self) -> io::Result<()> {
        let mut line = self.read_line()?;
        // That was the end of the chunk before.
        if line.is_empty() {
            line = self.read_line()?;
        }
        let size = line.split(';').next().unwrap_or_default();
        self.left = u64::from_str_radix(size, 16).map_err(|_| invalid("a chunk has no size"))?;
        if self.left == 0 {
            self.has_more_chunks = false;
            while !self.read_line()?.is_empty() {}
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.has_more_chunks {
            self.start_chunk()?;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = (&mut self.from).take(self.left).read(buffer)?;
        if count == 0 {
            return Err(invalid("its body is cut short"));
        }
        self.left -= count as u64;
        Ok(count)
    }
}

pub fn read_whole(body: impl Read, limit_mib: u64) -> io::Result<Vec<u8>> {
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    if body.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(invalid(format!("it has over {limit_mib} MiB")));
    }
    Ok(bytes)
}

/// Writes a body of unknown length. Without [`ChunkedWriter::finish`], the reader sees it fail.
pub struct ChunkedWriter<W>(pub W);

impl<W: Write> ChunkedWriter<W> {
    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(b"0\r\n\r\n")
    }
}

impl<W: Write> Write for ChunkedWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            let size = format!("{:x}\r\n", bytes.len());
            self.0.write_all(&[size.as_bytes(), bytes, b"\r\n"].concat())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
