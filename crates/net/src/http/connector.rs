//! Gives hyper's client its connections, all to the server that the run connected to.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use hyper_util::rt::TokioIo;

use crate::connection::{Connection, Stream};
use crate::dial::is_asked_by_request;

#[derive(Clone)]
pub struct Connector {
    pub connection: Arc<Connection>,
    pub may_be_http2: bool,
}

pub struct Upstream {
    stream: TokioIo<Stream>,
    is_http2: bool,
    is_proxy: bool,
}

impl tower_service::Service<Uri> for Connector {
    type Response = Upstream;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Upstream>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Self { connection, may_be_http2 } = self.clone();
        Box::pin(async move {
            let (server, network, to) =
                (connection.server().await?, &connection.network, &connection.to);
            if uri.scheme_str() != Some("https") {
                let is_proxy = is_asked_by_request(to.port())
                    && network.dialer.proxy_for(&to.host(), to.port()).is_some();
                return Ok(Upstream { stream: TokioIo::new(server), is_http2: false, is_proxy });
            }
            let protocols = &["h2", "http/1.1"][usize::from(!may_be_http2)..];
            let (stream, chosen) = network
                .tls
                .connect(server, uri.host().unwrap_or_default(), protocols, None)
                .await?;
            Ok(Upstream {
                stream: TokioIo::new(stream),
                is_http2: chosen == b"h2",
                is_proxy: false,
            })
        })
    }
}

impl connect::Connection for Upstream {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_proxy);
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Upstream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Upstream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
