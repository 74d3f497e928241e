//! A connection of any kind: TCP, Unix or TLS.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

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

/// Copies bytes both ways without looking at them.
pub async fn tunnel(mut client: Stream, mut server: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_SIZE, BUFFER_SIZE)
        .await?;
    Ok(())
}
