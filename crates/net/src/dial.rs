//! Reaches the real server, directly or through the user's own proxy.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reins_model::{Endpoint, Transport};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::connection::{Connection, refusal};
use crate::proxy_settings::{Proxy, ProxySettings};
use crate::stream::Stream;
use crate::{Destination, Network, Origin, is_placeholder};

/// The head start that each address has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_REMEMBERED: usize = 10_000;
/// Names that are meant to have private addresses.
const PRIVATE_ENDINGS: [&str; 6] =
    [".internal", ".local", ".lan", ".corp", ".home.arpa", ".ts.net"];

/// What a connection carries, which decides whether the user's proxy applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Http,
    Https,
    Other,
}

impl Traffic {
    fn usual_on(port: u16) -> Self {
        match port {
            80 | 8080 => Self::Http,
            443 | 8443 => Self::Https,
            _ => Self::Other,
        }
    }
}

/// How a server is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Via {
    Direct,
    /// Through the proxy, with `CONNECT`.
    Tunnel(Proxy),
    /// By putting each request to the proxy.
    Forward(Proxy),
}

pub struct Dialer {
    proxies: ProxySettings,
    /// The servers that have been reached, and how.
    reached: Mutex<HashMap<String, Via>>,
    /// The servers that a connection has failed to reach.
    failed: Mutex<HashSet<String>>,
}

impl Dialer {
    pub fn new(proxies: ProxySettings) -> Self {
        Self { proxies, reached: Mutex::default(), failed: Mutex::default() }
    }

    pub fn has_reached(&self, to: &Destination) -> bool {
        self.reached.lock().contains_key(&to.endpoint().to_string())
    }

    /// Whether HTTPS to a name goes through the proxy, which then resolves it.
    pub fn proxies_name(&self, name: &str) -> bool {
        self.proxies.https.is_some() && !self.proxies.is_exempt(name, 443)
    }

    /// Web traffic goes through the proxy on any port. So does anything on the port of HTTPS, since
    /// that is how ssh and others get out of a closed network.
    pub fn via(&self, to: &Destination, traffic: Traffic) -> Via {
        let is_https = traffic == Traffic::Https || Traffic::usual_on(to.port()) == Traffic::Https;
        let via = match traffic {
            Traffic::Http => self.proxies.http.clone().map(Via::Forward),
            _ if is_https => self.proxies.https.clone().map(Via::Tunnel),
            _ => None,
        };
        match via {
            Some(via) if !to.is_loopback() && !self.proxies.is_exempt(&to.host(), to.port()) => via,
            _ => Via::Direct,
        }
    }

    /// The way to a server before the client has said anything, if it can be told.
    pub fn likely_way(&self, to: &Destination) -> Option<Via> {
        if let Some(via) = self.reached.lock().get(&to.endpoint().to_string()) {
            return Some(via.clone());
        }
        let usual = Traffic::usual_on(to.port());
        let is_direct = |traffic| self.via(to, traffic) == Via::Direct;
        let is_known =
            usual != Traffic::Other || is_direct(Traffic::Http) && is_direct(Traffic::Https);
        is_known.then(|| self.via(to, usual))
    }

    pub fn note_failed(&self, to: &Destination) {
        let mut failed = self.failed.lock();
        if failed.len() < MAX_REMEMBERED {
            failed.insert(to.endpoint().to_string());
        }
    }

    fn note_reached(&self, to: &Destination, via: &Via) {
        let mut reached = self.reached.lock();
        if reached.len() < MAX_REMEMBERED {
            reached.insert(to.endpoint().to_string(), via.clone());
        }
    }
}

/// Whether a name leads somewhere that allowing it did not mean, as in DNS rebinding.
pub fn is_surprising(name: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    };
    let is_private = match address {
        // With the shared address space, 100.64.0.0/10.
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    };
    let may_be_private =
        !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    is_local || is_private && !may_be_private
}

impl Network {
    /// Whether every connection to `HOST:PORT` has failed, though some caller was told otherwise.
    pub fn is_unreachable(&self, endpoint: &str) -> bool {
        let has_failed = self.dialer.failed.lock().contains(endpoint);
        has_failed && !self.dialer.reached.lock().contains_key(endpoint)
    }

    /// Resolves an allowed name if `given` only stands for it, and judges any surprising address.
    pub(crate) fn real_addresses(
        &self,
        origin: &Origin,
        name: &str,
        given: SocketAddr,
        transport: Transport,
    ) -> io::Result<Vec<SocketAddr>> {
        if !is_placeholder(given.ip()) {
            return Ok(vec![given]);
        }
        let found = self.resolver.resolve(name).map_err(|error| {
            self.authorizer.trouble(format!("cannot resolve {name}: {error}"));
            io::ErrorKind::HostUnreachable
        })?;
        let (surprising, expected): (Vec<_>, Vec<_>) = found
            .into_iter()
            .map(|ip| SocketAddr::new(ip, given.port()))
            .partition(|address| is_surprising(name, address.ip()));
        match surprising[..] {
            [address, ..] if expected.is_empty() => {
                let to = Endpoint::Inet { address, name: None, transport };
                self.authorizer.admit(origin, to).map_err(refusal)?;
                Ok(vec![address])
            }
            _ => Ok(expected),
        }
    }
}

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
        self.network.authorizer.trouble(line);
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
