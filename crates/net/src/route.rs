//! Decides which way a socket goes, and takes over those that go through the proxy.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use reins_model::{Endpoint, Peer, Transport, Verdict};
use reins_sys::LogError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;
use tokio::sync::oneshot;

use crate::authorizer::{Admission, Origin};
use crate::connection::Connection;
use crate::credentials::random_text;
use crate::destination::Destination;
use crate::dns::{self, is_placeholder};
use crate::network::Network;
use crate::stream::Stream;

/// How long a first `connect` waits to learn the true outcome. After that it seems to succeed, and
/// a failure shows as a reset.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_TIMEOUT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// What to do with a `connect`, or with a datagram that has an address.
#[derive(Clone, Debug)]
pub enum Route {
    /// Judge it and perform it as it is.
    Direct,
    /// Send it to [`Network::resolver_address`].
    Resolver(Transport),
    /// Judge it by name, and send it to [`Network::address_for_datagrams`].
    Datagrams {
        /// The address that the run gave.
        address: SocketAddr,
        /// The name that it stands for.
        name: String,
    },
    /// Judge it, and connect it as [`Network::open`] says.
    Proxy(Destination),
    /// Judge it, and connect it as [`Network::open_unix`] says.
    UnixProxy,
}

impl Network {
    /// `peer` is `None` at a port of this machine on which nobody listens. For a Unix stream socket,
    /// `pinned` is a path that can lead only to the socket that the caller named.
    pub fn route(&self, to: Endpoint<'_>, peer: Option<Peer>, pinned: Option<&Path>) -> Route {
        let is_outside = peer == Some(Peer::Outside);
        match (to, pinned) {
            _ if peer == Some(Peer::Run) => Route::Direct,
            (Endpoint::Inet { address, transport, .. }, _) if address.port() == dns::PORT => {
                Route::Resolver(transport)
            }
            (Endpoint::Inet { address, transport, .. }, _) => {
                match (transport, self.name_for(address, transport)) {
                    (Transport::Udp, Some(name)) => Route::Datagrams { address, name },
                    (Transport::Tcp, name) if name.is_some() || is_outside => {
                        Route::Proxy(Destination::Inet { address, name })
                    }
                    _ => Route::Direct,
                }
            }
            (Endpoint::Unix(path), Some(pinned))
                if is_outside && self.databases.sockets.may_be_database(path, pinned) =>
            {
                Route::UnixProxy
            }
            _ => Route::Direct,
        }
    }

    /// The name by which the run most likely found an address. Names in /etc/hosts are resolved
    /// without a query, so where an address has several this is a guess. The name that the client
    /// gives in TLS or HTTP is judged as well.
    fn name_for(&self, address: SocketAddr, transport: Transport) -> Option<String> {
        let names = self.resolver.names_of(address.ip());
        if names.listed.is_empty() || is_placeholder(address.ip()) {
            return names.looked_up;
        }
        let candidates = names.looked_up.iter().chain(&names.listed);
        let allowed = candidates.clone().find(|name| {
            let to = Endpoint::Inet { address, name: Some(name), transport };
            self.authorizer.allows_name(name) && self.authorizer.preview(to) == Verdict::Allow
        });
        // Loopback has many names, and its address says more than any of them.
        if allowed.is_some() || address.ip().is_loopback() {
            return allowed.cloned();
        }
        // A name that is allowed on other ports is unlikely to be the one in use on this port.
        let unexplained = candidates.clone().find(|name| !self.authorizer.allows_name(name));
        unexplained.or(candidates.clone().next()).cloned()
    }

    /// Starts to proxy a TCP connection. Fails as `connect` would if the server cannot be reached.
    pub fn open(
        self: &Arc<Self>,
        origin: Origin,
        to: Destination,
        admission: Admission,
    ) -> io::Result<Ticket> {
        let has_reached_before = self.dialer.has_reached(&to);
        let connection = Connection::new(self.clone(), origin, to, admission);
        let (report, failure) = mpsc::channel();
        let (hand_over, client) = oneshot::channel();
        self.spawn(serve_tcp(connection, report, client))?;
        // Waiting holds up the caller's whole event loop, so it is done only until a first success.
        if admission == Admission::Granted
            && !has_reached_before
            && let Ok(error) = failure.recv_timeout(OUTCOME_TIMEOUT)
        {
            return Err(error);
        }
        let listener = self.take_listener()?;
        Ok(Ticket { network: self.clone(), address: listener.local_addr()?, listener, hand_over })
    }

    /// Each ticket has a listener to itself, so that no connection waits for another.
    fn take_listener(&self) -> io::Result<TcpListener> {
        let idle = self.idle_listeners.lock().pop();
        let listener = idle.map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), Ok)?;
        listener.set_nonblocking(true)?;
        // Drops whoever connected while it was idle.
        while listener.accept().is_ok() {}
        Ok(listener)
    }

    /// Starts to proxy an allowed connection to the Unix socket at `path`, to which `pinned` also
    /// leads. `None` if it turns out to be no database's, and should be connected directly.
    pub fn open_unix(
        self: &Arc<Self>,
        origin: Origin,
        path: &Path,
        pinned: &Path,
    ) -> io::Result<Option<UnixTicket>> {
        let Some(server) = self.databases.sockets.connect(path, pinned)? else { return Ok(None) };
        let name = format!("reins-{}", random_text(24)?);
        let listener = UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let to = Destination::Unix(path.to_owned());
        let connection = Connection::new(self.clone(), origin, to, Admission::Granted);
        Ok(Some(UnixTicket { connection, name, listener, server }))
    }
}

/// Connects to the server, reports if that fails, and then serves the client.
async fn serve_tcp(
    connection: Arc<Connection>,
    report: mpsc::Sender<io::Error>,
    client: oneshot::Receiver<TcpStream>,
) -> io::Result<()> {
    if let Err(error) = connection.open_early().await {
        let copy = io::Error::new(error.kind(), error.to_string());
        report.send(error).log_error("fail a `connect` that has returned");
        // If the caller was told that it is connected, it gets a reset.
        if let Ok(client) = client.await {
            connection.record_failure(&copy);
            sockopt::set_socket_linger(client, Some(Duration::ZERO))?;
        }
        return Ok(());
    }
    drop(report);
    let client = tokio::net::TcpStream::from_std(client.await.map_err(io::Error::other)?)?;
    client.set_nodelay(true)?;
    connection.serve(Box::new(client)).await
}

/// The proxy's side of one TCP connection, waiting for the caller's socket.
pub struct Ticket {
    network: Arc<Network>,
    address: SocketAddr,
    listener: TcpListener,
    hand_over: oneshot::Sender<TcpStream>,
}

impl Ticket {
    /// Where the caller's socket must connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Accepts the connection that comes from `port`, which is the caller's, and drops any other.
    pub fn accept(self, port: u16) -> io::Result<()> {
        while poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&ACCEPT_TIMEOUT))? > 0 {
            let (client, from) = self.listener.accept()?;
            if from.port() == port {
                self.network.idle_listeners.lock().push(self.listener);
                client.set_nonblocking(true)?;
                return self
                    .hand_over
                    .send(client)
                    .map_err(|_| io::ErrorKind::ConnectionReset.into());
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// The proxy's side of one Unix connection, waiting for the caller's socket.
pub struct UnixTicket {
    connection: Arc<Connection>,
    name: String,
    listener: UnixListener,
    server: UnixStream,
}

impl UnixTicket {
    /// The name in the abstract namespace to which this process must connect the caller's socket.
    pub fn abstract_name(&self) -> &[u8] {
        self.name.as_bytes()
    }

    /// Accepts that connection.
    pub fn accept(self) -> io::Result<()> {
        let Self { connection, listener, server, .. } = self;
        let (client, _) = listener.accept()?;
        if sockopt::socket_peercred(&client)?.pid != rustix::process::getpid() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        connection.network.clone().spawn(async move {
            connection.keep_direct(register(server)?);
            connection.serve(register(client)?).await
        })
    }
}

/// Hands a socket to the runtime.
fn register(stream: UnixStream) -> io::Result<Stream> {
    stream.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::UnixStream::from_std(stream)?))
}
