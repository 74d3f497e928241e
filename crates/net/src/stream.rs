//! A connection of any kind: TCP, Unix or TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};

use crate::buffers::BufferedReader;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

/// Puts back what was read from a stream.
pub fn rewound(read: Vec<u8>, stream: Stream) -> Stream {
    if read.is_empty() {
        return stream;
    }
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(io::Cursor::new(read).chain(reader), writer))
}

/// Shows `look` all that has been read, after each read, until it returns `true` or an error.
pub fn watched(
    stream: Stream,
    look: impl FnMut(&[u8]) -> io::Result<bool> + Send + Unpin + 'static,
) -> Stream {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(Watched { reader, look, read: Some(Vec::new()) }, writer))
}

struct Watched<F> {
    reader: ReadHalf<Stream>,
    look: F,
    /// `None` once `look` has seen enough.
    read: Option<Vec<u8>>,
}

impl<F: FnMut(&[u8]) -> io::Result<bool> + Unpin> AsyncRead for Watched<F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { reader, look, read } = &mut *self;
        let start = buffer.filled().len();
        ready!(Pin::new(reader).poll_read(context, buffer))?;
        if let Some(bytes) = read {
            bytes.extend_from_slice(&buffer.filled()[start..]);
            if look(bytes).inspect_err(|_| buffer.set_filled(start))? {
                *read = None;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Copies bytes both ways without looking at them.
pub async fn tunnel(client: Stream, server: Stream) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    tokio::try_join!(copy(from_client, to_server), copy(from_server, to_client)).map(drop)
}

/// At the end, closes the other side too.
async fn copy(from: ReadHalf<Stream>, mut to: WriteHalf<Stream>) -> io::Result<()> {
    let mut from = BufferedReader::new(from);
    while let bytes @ [_, ..] = from.fill().await? {
        to.write_all(bytes).await?;
        to.flush().await?;
        let count = bytes.len();
        from.consume(count);
    }
    to.shutdown().await
}
