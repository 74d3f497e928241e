//! A connection of any kind: TCP, Unix or TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, ReadHalf};

pub const BUFFER_SIZE: usize = 32 << 10;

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
pub async fn tunnel(mut client: Stream, mut server: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_SIZE, BUFFER_SIZE)
        .await?;
    Ok(())
}
