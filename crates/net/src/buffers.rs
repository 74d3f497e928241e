//! Buffers that take memory only while they hold bytes. Most connections are idle most of the time,
//! and a run may have thousands.

use std::future::poll_fn;
use std::io;
use std::pin::pin;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const BUFFER_SIZE: usize = 32 << 10;

pub struct BufferedReader<R> {
    reader: R,
    bytes: Vec<u8>,
    /// How many of them have been consumed.
    start: usize,
}

impl<R: AsyncRead + Unpin> BufferedReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, bytes: Vec::new(), start: 0 }
    }

    pub fn buffer(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Waits for bytes if there are none. It is empty at the end, and safe to cancel.
    pub async fn fill(&mut self) -> io::Result<&[u8]> {
        if self.buffer().is_empty() {
            self.start = 0;
            self.bytes.clear();
            let read = poll_fn(|context| {
                self.bytes.reserve_exact(BUFFER_SIZE);
                let polled = pin!(self.reader.read_buf(&mut self.bytes)).poll(context);
                if self.bytes.is_empty() {
                    self.bytes = Vec::new();
                }
                polled
            });
            read.await?;
        }
        Ok(self.buffer())
    }
}

pub struct BufferedWriter<W> {
    writer: W,
    bytes: Vec<u8>,
    /// How many of them have been written.
    start: usize,
}

impl<W: AsyncWrite + Unpin> BufferedWriter<W> {
    pub fn new(writer: W) -> Self {
        Self { writer, bytes: Vec::new(), start: 0 }
    }

    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > BUFFER_SIZE {
            self.write_out().await?;
        }
        if bytes.len() >= BUFFER_SIZE {
            return self.writer.write_all(bytes).await;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// It is safe to cancel.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.write_out().await?;
        self.writer.flush().await
    }

    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.write_out().await?;
        self.writer.shutdown().await
    }

    async fn write_out(&mut self) -> io::Result<()> {
        while self.start < self.bytes.len() {
            match self.writer.write(&self.bytes[self.start..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.start += count,
            }
        }
        (self.bytes, self.start) = (Vec::new(), 0);
        Ok(())
    }
}
