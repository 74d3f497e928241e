//! What the rest of reins sees of the network.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_policy::{Endpoint, Policy, Transport};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::runtime::Runtime;

use crate::connection::{Connection, Stream};
use crate::credentials::Broker;
use crate::dial::Dialer;
use crate::dns::Resolver;
use crate::rego::Rules;
use crate::tls::Tls;
use crate::{Gate, Origin};

/// How long a first `connect` waits to learn the true outcome. After that it seems to succeed, and
/// a failure shows as a reset.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(1);
/// How long what was sent last may take to get out, once the run has ended.
const DRAIN_PATIENCE: Duration = Duration::from_millis(500);

/// Where a connection is going.
#[derive(Clone, Debug)]
pub enum Destination {
    /// An address, which is a placeholder if the name has not been resolved.
    Inet {
        /// The address that the run gave.
        address: SocketAddr,
        /// The name that it looked up to get it.
        name: Option<String>,
    },
    /// A Unix socket.
    Unix(PathBuf),
}

impl Destination {
    /// As the policy judges it.
    pub fn endpoint(&self) -> Endpoint<'_> {
        match self {
            Self::Inet { address, name } => Endpoint::Inet {
                address: *address,
                name: name.as_deref(),
                transport: Transport::Tcp,
            },
            Self::Unix(path) => Endpoint::Unix(path),
        }
    }

    /// Its name, or else its address as a URL spells it.
    pub(crate) fn host(&self) -> String {
        match self {
            Self::Inet { name: Some(name), .. } => name.clone(),
            Self::Inet { address: SocketAddr::V6(address), .. } => format!("[{}]", address.ip()),
            Self::Inet { address, .. } => address.ip().to_string(),
            Self::Unix(_) => "localhost".into(),
        }
    }

    pub(crate) fn port(&self) -> u16 {
        match self {
            Self::Inet { address, .. } => address.port(),
            Self::Unix(path) => {
                path.extension().and_then(|port| port.to_str()?.parse().ok()).unwrap_or(0)
            }
        }
    }
}

/// What must be settled before the run starts. Making it starts no thread.
pub struct Setup {
    rules: Option<Rules>,
    broker: Broker,
    tls: Tls,
    dialer: Dialer,
}

impl Setup {
    /// Loads the request rules and credentials, and gives `environment` what goes with them.
    /// `bundle` is where to write the certificates that the run must trust, if it needs any.
    pub fn new(
        policy: &Policy,
        environment: &mut Vec<(OsString, OsString)>,
        bundle: &Path,
    ) -> io::Result<Self> {
        let (rules, broker) = (Rules::load(&policy.settings.request_rules)?, Broker::new(policy)?);
        let (tls, dialer) = (Tls::default(), Dialer::from_environment());
        let mut added = broker.placeholders();
        if rules.is_some() || !added.is_empty() {
            added.extend(tls.write_bundle(bundle)?);
        }
        // A login that is bound to the server's certificate cannot pass through a proxy.
        added.extend(
            environment
                .iter()
                .all(|(name, _)| name != "PGCHANNELBINDING")
                .then(|| ("PGCHANNELBINDING".into(), "disable".into())),
        );
        environment.retain(|(name, value)| {
            !crate::dial::is_proxy_variable(name, value) && added.iter().all(|(new, _)| new != name)
        });
        environment.extend(added);
        Ok(Self { rules, broker, tls, dialer })
    }

    /// Mistakes in the request rules that the user should hear of, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        self.rules.as_ref().map_or(&[], |rules| &rules.warnings)
    }
}

/// One run's resolver and proxy.
pub struct Network {
    pub(crate) gate: Arc<dyn Gate>,
    pub(crate) rules: Option<Rules>,
    pub(crate) broker: Broker,
    pub(crate) tls: Tls,
    pub(crate) dialer: Dialer,
    pub(crate) resolver: Resolver,
    /// The PostgreSQL servers for which a client has refused the proxy's certificate.
    pub(crate) pinning_hosts: Mutex<std::collections::HashSet<String>>,
    runtime: OnceLock<io::Result<Runtime>>,
    stub: Mutex<Option<[SocketAddr; 2]>>,
    door: Mutex<Option<TcpListener>>,
    open_connections: AtomicUsize,
}

impl Network {
    /// Does nothing yet.
    pub fn new(Setup { rules, broker, tls, dialer }: Setup, gate: Arc<dyn Gate>) -> Arc<Self> {
        let (resolver, pinning_hosts, runtime, stub, door, open_connections) = Default::default();
        Arc::new(Self {
            gate,
            rules,
            broker,
            tls,
            dialer,
            resolver,
            pinning_hosts,
            runtime,
            stub,
            door,
            open_connections,
        })
    }

    fn runtime(&self) -> io::Result<&Runtime> {
        let build = || {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .max_blocking_threads(2048)
                .thread_name("network")
                .enable_all()
                .build()
        };
        self.runtime.get_or_init(build).as_ref().map_err(|error| error.kind().into())
    }

    /// Where the run's DNS queries are answered.
    pub fn resolver_address(self: &Arc<Self>, transport: Transport) -> io::Result<SocketAddr> {
        let (mut stub, _context) = (self.stub.lock(), self.runtime()?.enter());
        let addresses = stub.map_or_else(|| crate::dns::serve(self), Ok)?;
        let [tcp, udp] = *stub.insert(addresses);
        Ok(if transport == Transport::Tcp { tcp } else { udp })
    }

    /// The name that the run looked up to get an address.
    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        self.resolver.name_of(address, &*self.gate)
    }

    /// Whether the question about a connection can wait until its requests are seen.
    pub fn judges_requests_to(&self, to: &Destination) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.concern_http)
            && !self.gate.is_tunnelled(to.endpoint())
    }

    /// The real address for datagrams to an allowed name.
    pub fn address_for_datagrams(
        &self,
        origin: &Origin,
        name: &str,
        given: SocketAddr,
    ) -> io::Result<SocketAddr> {
        let addresses = self.real_addresses(origin, name, given, Transport::Udp)?;
        // An IPv6 socket can reach either kind.
        addresses
            .iter()
            .find(|address| address.is_ipv4() || given.is_ipv6())
            .copied()
            .ok_or(io::ErrorKind::NetworkUnreachable.into())
    }

    /// Carries a TCP connection. `connect` must connect the caller's socket to the address that it
    /// is given, and return that socket's own port.
    pub fn carry(
        self: &Arc<Self>,
        origin: Origin,
        to: Destination,
        is_admitted: bool,
        connect: &dyn Fn(SocketAddr) -> io::Result<u16>,
    ) -> io::Result<()> {
        let connection = Connection::new(self.clone(), origin, to, is_admitted);
        let ((report, outcome), (hand_over, client)) =
            (mpsc::channel(), tokio::sync::oneshot::channel::<std::net::TcpStream>());
        let is_proven = self.dialer.has_reached(&connection.to);
        self.spawn(async move {
            if is_admitted && let Err(error) = connection.open_early().await {
                // Nobody hears the report once the caller has been told that it is connected.
                let _ = report.send(error);
                return client.await.map_or(Ok(()), |client| {
                    Ok(rustix::net::sockopt::set_socket_linger(client, Some(Duration::ZERO))?)
                });
            }
            drop(report);
            let client = tokio::net::TcpStream::from_std(client.await.map_err(io::Error::other)?)?;
            client.set_nodelay(true)?;
            connection.serve(Box::new(client)).await
        })?;
        // Waiting holds the caller's whole event loop, so it is done only until a first success.
        if is_admitted
            && !is_proven
            && let Ok(error) = outcome.recv_timeout(OUTCOME_PATIENCE)
        {
            return Err(error);
        }
        let client = self.accept(connect)?;
        client.set_nonblocking(true).map(|()| drop(hand_over.send(client)))
    }

    /// Nobody else is served at this door: whoever knocks uninvited is dropped at the next visit.
    fn accept(
        &self,
        connect: &dyn Fn(SocketAddr) -> io::Result<u16>,
    ) -> io::Result<std::net::TcpStream> {
        let mut door = self.door.lock();
        let listener =
            door.take().map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), Ok)?;
        let listener = &*door.insert(listener);
        listener.set_nonblocking(true)?;
        while listener.accept().is_ok() {}
        let port = connect(listener.local_addr()?)?;
        while poll(
            &mut [PollFd::new(listener, PollFlags::IN)],
            Some(&Timespec { tv_sec: 1, tv_nsec: 0 }),
        )? > 0
        {
            match listener.accept()? {
                (client, from) if from.port() == port => return Ok(client),
                _ => {}
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Carries an allowed connection to the Unix socket at `path`, which `pinned` also leads to.
    /// `connect` must connect the caller's socket to the abstract name that it is given.
    pub fn carry_unix(
        self: &Arc<Self>,
        origin: Origin,
        path: &Path,
        pinned: &Path,
        connect: &dyn Fn(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (server, name) = (
            UnixStream::connect(pinned)?,
            format!("reins-{}", crate::credentials::random_text(24)?),
        );
        let listener = UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        connect(name.as_bytes())?;
        let (client, _) = listener.accept()?;
        if rustix::net::sockopt::socket_peercred(&client)?.pid != rustix::process::getpid() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let connection =
            Connection::new(self.clone(), origin, Destination::Unix(path.to_owned()), true);
        let adopt = |stream: UnixStream| {
            stream
                .set_nonblocking(true)
                .and_then(|()| tokio::net::UnixStream::from_std(stream))
                .map(|stream| Box::new(stream) as Stream)
        };
        self.spawn(async move {
            connection.keep(adopt(server)?);
            connection.serve(adopt(client)?).await
        })
    }

    fn spawn(
        self: &Arc<Self>,
        task: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> io::Result<()> {
        let (runtime, network) = (self.runtime()?, self.clone());
        self.open_connections.fetch_add(1, SeqCst);
        runtime.spawn(async move {
            // Bad bytes, or a panic in a parser, end this connection and no other.
            let _ = tokio::spawn(task).await;
            network.open_connections.fetch_sub(1, SeqCst);
        });
        Ok(())
    }

    /// Gives what the run sent last a moment to get out.
    pub fn drain(&self) {
        let started = Instant::now();
        while self.open_connections.load(SeqCst) > 0 && started.elapsed() < DRAIN_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
