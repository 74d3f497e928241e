//! Buffered reading and passing on of a database's messages.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, MutexGuard, Notify};

use crate::buffers::{BufferedReader, BufferedWriter};
use crate::stream::Stream;

/// One direction of a connection.
pub struct Pipe<R, W> {
    pub from: BufferedReader<R>,
    pub to: BufferedWriter<W>,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Pipe<R, W> {
    pub fn new(from: R, to: W) -> Self {
        Self { from: BufferedReader::new(from), to: BufferedWriter::new(to) }
    }

    /// The next bytes, or none at the end. What was written is sent on before any wait for more.
    pub async fn peek(&mut self) -> io::Result<&[u8]> {
        if self.from.buffer().is_empty() {
            self.to.flush().await?;
        }
        match self.from.fill().await {
            // Many clients close without ending TLS first.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(&[]),
            other => other,
        }
    }

    /// At the end, closes the other side too.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        let has_more = !self.peek().await?.is_empty();
        if !has_more {
            self.to.shutdown().await?;
        }
        Ok(has_more)
    }

    /// Waits for some of the next `length` bytes, and returns how many are in the buffer.
    pub async fn available(&mut self, length: usize) -> io::Result<usize> {
        match self.peek().await?.len() {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count.min(length)),
        }
    }

    /// Memory grows only as bytes arrive, whatever length was announced.
    pub async fn read_into(&mut self, bytes: &mut Vec<u8>, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            bytes.extend_from_slice(&self.from.buffer()[..count]);
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    pub async fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(&mut bytes, length).await?;
        Ok(bytes)
    }

    pub async fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.read(N).await?.try_into().map_err(|_| io::ErrorKind::UnexpectedEof.into())
    }

    pub async fn pass(&mut self, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            self.to.write_all(&self.from.buffer()[..count]).await?;
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    pub async fn discard(&mut self, mut length: usize) -> io::Result<()> {
        while length > 0 {
            let count = self.available(length).await?;
            self.from.consume(count);
            length -= count;
        }
        Ok(())
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.to.write_all(bytes).await
    }
}

pub type Half = Pipe<tokio::io::ReadHalf<Stream>, tokio::io::WriteHalf<Stream>>;

/// The server's replies. The side that relays requests takes them over while it must see one.
pub struct SharedPipe {
    pipe: Mutex<Half>,
    is_wanted: Notify,
}

impl SharedPipe {
    pub fn new(pipe: Half) -> Self {
        Self { pipe: Mutex::new(pipe), is_wanted: Notify::new() }
    }

    /// Waits for the start of a message, and lets [`Self::take`] go first. `None` at the end.
    pub async fn next(&self) -> io::Result<Option<MutexGuard<'_, Half>>> {
        loop {
            let mut pipe = self.pipe.lock().await;
            let has_more = tokio::select! {
                biased;
                has_more = pipe.has_more() => has_more?,
                () = self.is_wanted.notified() => continue,
            };
            return Ok(has_more.then_some(pipe));
        }
    }

    /// Gets the pipe between two messages.
    pub async fn take(&self) -> MutexGuard<'_, Half> {
        self.is_wanted.notify_one();
        self.pipe.lock().await
    }
}

/// The direction towards the server, and the one back.
pub fn pipes(client: Stream, server: Stream) -> (Half, Half) {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    (Pipe::new(from_client, to_server), Pipe::new(from_server, to_client))
}

/// Runs both directions. After the client's last message, the server's replies still arrive.
pub async fn relay(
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

pub fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed {what}"))
}
