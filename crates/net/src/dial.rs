//! Reaches the real server, directly or through the user's own proxy.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use parking_lot::Mutex;
use reins_policy::{Endpoint, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::connection::{Connection, Stream};
use crate::dns::is_placeholder;
use crate::{Destination, Network, Origin};

/// The head start that each address has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const MOST_REMEMBERED: usize = 10_000;
/// Names that are meant to have private addresses.
const PRIVATE_ENDINGS: [&str; 6] =
    [".internal", ".local", ".lan", ".corp", ".home.arpa", ".ts.net"];

pub struct Dialer {
    proxies: LazyLock<Matcher>,
    reached: Mutex<HashSet<String>>,
}

/// The run's connections go through the proxy named here without knowing, so it is not told of it.
pub fn is_proxy_variable(name: &OsStr, value: &OsStr) -> bool {
    let is_plain_http =
        value.to_str().is_some_and(|url| url.starts_with("http://") || !url.contains("://"));
    is_plain_http
        && ["http_proxy", "https_proxy", "all_proxy"]
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known))
}

impl Dialer {
    pub fn from_environment() -> Self {
        Self { proxies: LazyLock::new(Matcher::from_env), reached: Mutex::default() }
    }

    pub fn has_reached(&self, to: &Destination) -> bool {
        self.reached.lock().contains(&to.endpoint().to_string())
    }

    /// Only web traffic goes through it, as with the programs that read those variables.
    pub fn proxy_for(&self, host: &str, port: u16) -> Option<Intercept> {
        let scheme = match port {
            80 | 8080 => "http",
            443 | 8443 => "https",
            _ => return None,
        };
        let is_local = host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback());
        self.proxies
            .intercept(&format!("{scheme}://{host}:{port}").parse().ok()?)
            .filter(|proxy| !is_local && proxy.uri().scheme_str() == Some("http"))
    }
}

/// Whether a name that leads here has led somewhere that allowing it did not mean.
pub fn is_surprising(name: &str, address: IpAddr) -> bool {
    let (is_this_machine, is_private) = match address.to_canonical() {
        IpAddr::V4(ip) => (
            ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
            ip.is_private() || ip.octets()[0] == 100 && ip.octets()[1] >> 6 == 1,
        ),
        IpAddr::V6(ip) => (
            ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
            ip.is_unique_local(),
        ),
    };
    is_this_machine
        || is_private
            && name.contains('.')
            && !PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl Network {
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
            self.gate.trouble(format!("cannot resolve {name}: {error}"));
            io::ErrorKind::HostUnreachable
        })?;
        let (surprising, plain): (Vec<_>, Vec<_>) = found
            .into_iter()
            .map(|ip| SocketAddr::new(ip, given.port()))
            .partition(|address| is_surprising(name, address.ip()));
        let Some(&address) = surprising.first().filter(|_| plain.is_empty()) else {
            return Ok(plain);
        };
        self.gate
            .admit(origin, Endpoint::Inet { address, name: None, transport })
            .map_err(|why| io::Error::new(io::ErrorKind::PermissionDenied, why))?;
        Ok(vec![address])
    }
}

impl Connection {
    pub async fn dial(self: &Arc<Self>) -> io::Result<Stream> {
        let Destination::Inet { address, name } = self.to.clone() else {
            return Err(io::ErrorKind::NotConnected.into());
        };
        let dialer = &self.network.dialer;
        let server = match (dialer.proxy_for(&self.to.host(), address.port()), name) {
            (Some(proxy), _) => through(&proxy, &self.to).await?,
            (None, Some(name)) if is_placeholder(address.ip()) => {
                race(
                    self.waiting(move |this| {
                        this.network.real_addresses(&this.origin, &name, address, Transport::Tcp)
                    })
                    .await?,
                )
                .await?
            }
            (None, _) => TcpStream::connect(address).await?,
        };
        server.set_nodelay(true)?;
        let mut reached = dialer.reached.lock();
        if reached.len() < MOST_REMEMBERED {
            reached.insert(self.to.endpoint().to_string());
        }
        Ok(Box::new(server))
    }
}

/// Happy Eyeballs, for a client that was given only one address.
async fn race(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts, mut failure) =
        (addresses.into_iter(), JoinSet::new(), io::ErrorKind::HostUnreachable.into());
    loop {
        waiting.next().map(|address| attempts.spawn(TcpStream::connect(address)));
        match tokio::time::timeout(STAGGER, attempts.join_next()).await {
            Ok(None) => return Err(failure),
            Ok(Some(outcome)) => match outcome? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            },
            Err(_) => {}
        }
    }
}

/// Plain HTTP is put to the proxy request by request, and anything else goes through a tunnel.
pub fn is_asked_by_request(port: u16) -> bool {
    matches!(port, 80 | 8080)
}

async fn through(proxy: &Intercept, to: &Destination) -> io::Result<TcpStream> {
    let host = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let mut stream = TcpStream::connect((host, proxy.uri().port_u16().unwrap_or(80))).await?;
    if is_asked_by_request(to.port()) {
        return Ok(stream);
    }
    let login = proxy
        .basic_auth()
        .and_then(|value| value.to_str().ok())
        .map(|value| format!("Proxy-Authorization: {value}\r\n"));
    let target = format!("{}:{}", to.host(), to.port());
    stream
        .write_all(
            format!(
                "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
                login.unwrap_or_default()
            )
            .as_bytes(),
        )
        .await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < 16 << 10 {
        head.push(stream.read_u8().await?);
    }
    if head.get(9) == Some(&b'2') {
        Ok(stream)
    } else {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}
