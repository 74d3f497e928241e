//! Gives hyper's client its connections, all to the server that the run connected to.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{self, Connected};
use hyper_util::rt::TokioIo;

use crate::connection::Connection;
use crate::dial::{Traffic, Via};
use crate::stream::Stream;

/// The latest version of HTTP that a connection may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Speaks {
    Http1,
    Http2,
}

#[derive(Clone)]
pub struct Connector {
    pub connection: Arc<Connection>,
    pub speaks: Speaks,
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
        Box::pin(self.clone().connect(uri))
    }
}

impl Connector {
    async fn connect(self, uri: Uri) -> io::Result<Upstream> {
        let connection = &self.connection;
        if uri.scheme_str() != Some("https") {
            let is_proxy = matches!(connection.via(Traffic::Http), Via::Forward(_));
            let stream = TokioIo::new(connection.server(Traffic::Http).await?);
            return Ok(Upstream { stream, is_http2: false, is_proxy });
        }
        let protocols: &[_] = match self.speaks {
            Speaks::Http1 => &["http/1.1"],
            Speaks::Http2 => &["h2", "http/1.1"],
        };
        let server = connection.server(Traffic::Https).await?;
        let server =
            connection.connect_tls(server, uri.host().unwrap_or_default(), protocols).await?;
        Ok(Upstream {
            stream: TokioIo::new(server.stream),
            is_http2: server.is_http2,
            is_proxy: false,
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
