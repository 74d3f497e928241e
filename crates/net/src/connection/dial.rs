//! Opens the connection to the real server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use reins_model::Transport;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::Connection;
use crate::destination::Destination;
use crate::dial::{Traffic, Via};
use crate::dns::is_placeholder;
use crate::proxy_settings::Proxy;
use crate::stream::Stream;

/// The head start that each address has on the next.
const STAGGER: Duration = Duration::from_millis(250);
impl Connection {
    /// Opens a new connection to the server. Judging it first is up to the caller.
    pub async fn dial(self: &Arc<Self>, via: &Via) -> io::Result<Stream> {
        let server = match via {
            Via::Direct => self.dial_direct().await?,
            Via::Forward(proxy) => {
                Box::new(connect_to(proxy).await.map_err(|error| self.proxy_failed(error))?)
            }
            Via::Tunnel(proxy) => match tunnel_through(proxy, &self.to).await {
                Ok(server) => server,
                // Many proxies tunnel only to the usual ports, and leave the rest to go directly.
                Err(error) if Traffic::usual_on(self.to.port()) == Traffic::Other => {
                    self.dial_direct().await.map_err(|_| self.proxy_failed(error))?
                }
                Err(error) => return Err(self.proxy_failed(error)),
            },
        };
        self.has_outcome.store(true, Relaxed);
        self.network.dialer.note_reached(&self.to, via);
        Ok(server)
    }

    fn proxy_failed(&self, error: io::Error) -> io::Error {
        let line = format!("cannot reach {} through your proxy: {error}", self.to.endpoint());
        self.network.authorizer.warn(line);
        error
    }

    async fn dial_direct(self: &Arc<Self>) -> io::Result<Stream> {
        let server = match self.to.clone() {
            Destination::Unix(_) => return Err(io::ErrorKind::NotConnected.into()),
            Destination::Inet { address, name: Some(name) } if is_placeholder(address.ip()) => {
                let resolve = move |this: &Self| {
                    this.network.real_addresses(&this.origin, &name, address, Transport::Tcp)
                };
                race(self.blocking(resolve).await??).await?
            }
            Destination::Inet { address, .. } => TcpStream::connect(address).await?,
        };
        server.set_nodelay(true)?;
        // A server that has already closed has no address.
        if let Ok(peer) = server.peer_addr() {
            let is_local = peer.ip().is_loopback() || peer.ip() == server.local_addr()?.ip();
            self.is_on_this_machine.store(is_local, Relaxed);
        }
        Ok(Box::new(server))
    }
}

/// Happy Eyeballs (RFC 8305), for a client that was given only one address.
async fn race(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::ErrorKind::HostUnreachable.into();
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let Ok(finished) = tokio::time::timeout(STAGGER, attempts.join_next()).await else {
            continue;
        };
        match finished.transpose()? {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(error)) => failure = error,
            None => return Err(failure),
        }
    }
}

async fn connect_to(proxy: &Proxy) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((proxy.host.as_str(), proxy.port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Unlike hyper-util's `Tunnel`, this keeps the status, and any bytes that follow the response.
async fn tunnel_through(proxy: &Proxy, to: &Destination) -> io::Result<Stream> {
    let (mut sender, driver) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(connect_to(proxy).await?))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    let target = format!("{}:{}", to.host(), to.port());
    let mut request = Request::connect(&target).header(header::HOST, &target);
    if let Some(login) = &proxy.login {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    if !response.status().is_success() {
        let why = format!("it answered {}", response.status());
        return Err(io::Error::new(io::ErrorKind::ConnectionRefused, why));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
}
