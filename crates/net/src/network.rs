//! One run's resolver and proxy, and the runtime that they share.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_model::{Endpoint, Transport};
use reins_sys::LogError;
use tokio::runtime::Runtime;

use crate::authorizer::{Authorizer, CredentialUse, Origin, RemoteServer, refusal};
use crate::credentials::Broker;
use crate::database::Servers;
use crate::destination::Destination;
use crate::dial::{Dialer, is_surprising};
use crate::dns::{Resolver, StubAddresses, is_placeholder};
use crate::login::Login;
use crate::mcp_state::McpState;
use crate::rego::Rules;
use crate::setup::Setup;
use crate::tls::Tls;

/// How long what was sent last may take to get out, once the run has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// Each open question and each DNS look-up holds one.
const MAX_BLOCKING_THREADS: usize = 2048;

/// Fewer connections than this leave too little memory behind to be worth giving back.
const MIN_BURST: usize = 100;

/// One run's resolver and proxy.
pub struct Network {
    pub(crate) authorizer: Arc<dyn Authorizer>,
    pub(crate) login: Arc<dyn Login>,
    pub(crate) rules: Option<Arc<Rules>>,
    pub(crate) broker: Broker,
    pub(crate) tls: Tls,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) databases: Servers,
    pub(crate) mcp: McpState,
    /// The proxy's listeners that no ticket is using.
    pub(crate) idle_listeners: Mutex<Vec<TcpListener>>,
    runtime: OnceLock<io::Result<Runtime>>,
    stub: Mutex<Option<StubAddresses>>,
    open_connections: AtomicUsize,
    /// The most that were open since memory was last given back.
    peak_connections: AtomicUsize,
}

impl Network {
    /// Opens no socket and starts no thread until a connection needs one.
    pub fn new(setup: Setup, authorizer: Arc<dyn Authorizer>, login: Arc<dyn Login>) -> Arc<Self> {
        let dialer = Arc::new(Dialer::new(setup.proxies));
        Arc::new(Self {
            resolver: Arc::new(Resolver::new(authorizer.clone(), dialer.clone())),
            authorizer,
            login,
            rules: setup.rules,
            broker: setup.broker,
            tls: setup.tls,
            dialer,
            databases: Servers::default(),
            mcp: McpState::default(),
            idle_listeners: Mutex::default(),
            runtime: OnceLock::new(),
            stub: Mutex::default(),
            peak_connections: AtomicUsize::new(0),
            open_connections: AtomicUsize::new(0),
        })
    }

    /// To be called before the run opens a file. If it is one of the files of certificates, this
    /// writes them.
    pub fn before_read(&self, path: &Path) {
        let written = if self.tls.files.include(path) {
            self.tls.write_trust_files()
        } else {
            self.tls.load_clusters_if_overlay(path)
        };
        if let Err(error) = written {
            self.authorizer.warn(format!("cannot write {}: {error}", path.display()));
        }
    }

    /// Whether this is the added kubeconfig, whose keys only stand in for the user's.
    pub fn is_stand_in(&self, path: &Path) -> bool {
        self.tls
            .overlay
            .as_ref()
            .is_some_and(|overlay| overlay.path.as_os_str() == path.as_os_str())
    }

    /// Whether this is a kubeconfig of the user's that the added one goes in front of.
    pub fn is_behind_stand_in(&self, path: &Path) -> bool {
        self.tls.overlay.as_ref().is_some_and(|overlay| overlay.precedes(path))
    }

    /// The content of such a kubeconfig, without the entries that the added one repeats.
    pub fn without_repeated_entries(&self, kubeconfig: &[u8]) -> Option<Vec<u8>> {
        self.tls.clusters()?.without_repeated(kubeconfig)
    }

    /// Where the run's DNS queries are answered.
    pub fn resolver_address(self: &Arc<Self>, transport: Transport) -> io::Result<SocketAddr> {
        let _context = self.runtime()?.enter();
        let mut stub = self.stub.lock();
        let addresses = match *stub {
            Some(addresses) => addresses,
            None => *stub.insert(crate::dns::serve(&self.resolver)?),
        };
        Ok(if transport == Transport::Tcp { addresses.tcp } else { addresses.udp })
    }

    /// Whether request rules apply to a host, so that a question about the connection can wait
    /// until its requests are seen.
    pub fn judges_requests_to(&self, to: &Destination) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.concern_http)
            && !self.authorizer.is_tunnelled(to.endpoint())
    }

    /// What the request rules say about a request that another proxy has read.
    pub fn rule_on(&self, request: &serde_json::Value) -> Option<crate::authorizer::Ruling> {
        self.rules.as_ref()?.rule_on(request)
    }

    /// Lets the placeholders of a masked file become real on their way to their hosts.
    pub fn add_credentials(
        &self,
        file: &Path,
        credentials: impl Iterator<Item = reins_secrets::Credential>,
    ) {
        for credential in credentials {
            self.broker.add(file, credential, &*self.authorizer);
        }
    }

    /// Whether the run holds a stand-in for a secret of this host. The question about the connection
    /// can then wait, to be one with that about the secret.
    pub fn has_credential_for(&self, to: &Destination) -> bool {
        let has_stand_in =
            self.tls.clusters().is_some_and(|clusters| clusters.has_stand_in_for(to));
        (has_stand_in || self.broker.serves_masked(to.endpoint()))
            && !self.authorizer.is_tunnelled(to.endpoint())
    }

    /// Whether this process's requests to this host are put to the [`Login`]. The question about the
    /// connection can then wait, to be one with that about a credential.
    pub fn watches_login(&self, origin: &Origin, to: &Destination) -> bool {
        self.login.watches(origin, to.endpoint())
    }

    /// The MCP servers of the agent's settings at this host, if this process's calls to them are judged.
    pub fn mcp_servers_at(&self, origin: &Origin, to: Endpoint<'_>) -> Vec<RemoteServer> {
        self.authorizer.mcp_servers(origin).map(|servers| servers.at_host(to)).unwrap_or_default()
    }

    /// The secrets of masked files that may be sent to this host, once approved.
    pub fn credentials_for(&self, to: &Destination) -> Vec<CredentialUse> {
        self.broker.masked_for(to.endpoint())
    }

    /// The same for a login, if a database is there.
    pub fn passwords_for(&self, to: &Destination) -> Vec<CredentialUse> {
        let passwords = self.broker.passwords_for(to);
        passwords.iter().filter_map(|password| password.approval.clone()).collect()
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
        let reachable = addresses.into_iter().find(|address| address.is_ipv4() || given.is_ipv6());
        reachable.ok_or(io::ErrorKind::NetworkUnreachable.into())
    }

    /// Gives what the run sent last a moment to get out.
    pub fn drain(&self) {
        let started = Instant::now();
        while self.open_connections.load(SeqCst) > 0 && started.elapsed() < DRAIN_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Runs one connection's task.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        task: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> io::Result<()> {
        let runtime = self.runtime()?;
        let network = self.clone();
        let open = self.open_connections.fetch_add(1, SeqCst) + 1;
        self.peak_connections.fetch_max(open, SeqCst);
        // On the heap, so that the task around it does not keep room for a copy.
        let task = Box::pin(task);
        runtime.spawn(async move {
            // A task of its own, so that even a panic in a parser ends only this connection.
            let outcome = tokio::spawn(task).await.unwrap_or_else(|panic| Err(panic.into()));
            outcome.log_error("proxy a connection");
            network.note_closed();
        });
        Ok(())
    }

    /// Gives memory back each time that half of a burst's connections have closed.
    fn note_closed(&self) {
        let open = self.open_connections.fetch_sub(1, SeqCst) - 1;
        let peak = self.peak_connections.load(SeqCst);
        if peak >= MIN_BURST && open <= peak / 2 {
            self.peak_connections.store(open, SeqCst);
            reins_sys::memory::release_unused();
        }
    }

    fn runtime(&self) -> io::Result<&Runtime> {
        let runtime = self.runtime.get_or_init(|| {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .max_blocking_threads(MAX_BLOCKING_THREADS)
                .thread_name("network")
                .enable_all()
                .build()
        });
        runtime.as_ref().map_err(|error| error.kind().into())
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
            self.authorizer.warn(format!("cannot resolve {name}: {error}"));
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
