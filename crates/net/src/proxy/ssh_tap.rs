//! Notices the key that an ssh server shows, which tells the run's ssh agent whose key it is.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use reins_ssh::{Handshake, host_key_in};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::connection::Connection;
use crate::stream::Stream;

/// A server's stream, passed on unchanged.
pub struct SshTap {
    server: Stream,
    connection: Arc<Connection>,
    /// What the server has sent, for as long as a key may follow.
    start: Option<Vec<u8>>,
}

impl SshTap {
    pub fn around(server: Stream, connection: Arc<Connection>) -> Stream {
        Box::new(Self { server, connection, start: Some(Vec::new()) })
    }

    fn note(&mut self, bytes: &[u8]) {
        let Some(mut start) = self.start.take() else { return };
        start.extend(bytes);
        match host_key_in(&start) {
            Handshake::Incomplete => self.start = Some(start),
            Handshake::HostKey(key) => {
                let Connection { network, origin, to, .. } = &*self.connection;
                network.authorizer.saw_ssh_host(origin, to, &key);
            }
            _ => {}
        }
    }
}

impl AsyncRead for SshTap {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.server).poll_read(context, buffer))?;
        self.note(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SshTap {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.server).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.server).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.server).poll_shutdown(context)
    }
}
