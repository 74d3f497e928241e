//! One connection through the proxy: finds out what it speaks, and hands it on.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::sniff::{Protocol, sniff};
use crate::{Destination, Inspection, Network, Origin, http, postgres};

const BUFFER: usize = 32 << 10;
/// A client that is silent for this long is waiting for its server to speak first.
const SILENCE: Duration = Duration::from_millis(500);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub struct Connection {
    pub network: Arc<Network>,
    pub origin: Origin,
    pub to: Destination,
    /// The hosts and ports that have been allowed on this connection.
    admitted: Mutex<HashSet<(String, u16)>>,
    /// The connection to the server, if it was opened before it was needed.
    early: Mutex<Option<Stream>>,
}

/// Puts back what was read from a stream.
pub fn rewound(read: Vec<u8>, stream: Stream) -> Stream {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(io::Cursor::new(read).chain(reader), writer))
}

pub async fn tunnel(mut client: Stream, mut server: Stream) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER)
        .await
        .map(drop)
}

fn refused(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

impl Connection {
    pub fn new(
        network: Arc<Network>,
        origin: Origin,
        to: Destination,
        is_admitted: bool,
    ) -> Arc<Self> {
        let admitted =
            Mutex::new(is_admitted.then(|| (to.host(), to.port())).into_iter().collect());
        Arc::new(Self { network, origin, to, admitted, early: Mutex::default() })
    }

    /// Runs something that may wait for a person.
    pub async fn waiting<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let connection = self.clone();
        tokio::task::spawn_blocking(move || job(&connection)).await?
    }

    /// Judges a host that this connection leads to or asks for, unless that has been done.
    pub async fn admit(self: &Arc<Self>, to: Destination) -> io::Result<()> {
        let key = (to.host(), to.port());
        if !self.admitted.lock().contains(&key) {
            self.waiting(move |this| {
                this.network.gate.admit(&this.origin, to.endpoint()).map_err(refused)
            })
            .await?;
            self.admitted.lock().insert(key);
        }
        Ok(())
    }

    pub async fn inspect(self: &Arc<Self>, inspection: Inspection) -> io::Result<()> {
        self.waiting(move |this| {
            this.network
                .gate
                .inspect(&this.origin, this.to.endpoint(), &inspection)
                .map_err(refused)
        })
        .await
    }

    pub fn keep(&self, server: Stream) {
        *self.early.lock() = Some(server);
    }

    pub async fn open_early(self: &Arc<Self>) -> io::Result<()> {
        self.dial().await.map(|server| self.keep(server))
    }

    /// A connection to the server. Judging it first is up to the caller.
    pub async fn server(self: &Arc<Self>) -> io::Result<Stream> {
        let early = self.early.lock().take();
        if let Some(server) = early { Ok(server) } else { self.dial().await }
    }

    /// The destination of a host that is named inside this connection. An allowed address may be
    /// asked for any name, but an allowed name opens its address to no other.
    pub fn named(&self, host: &str) -> Destination {
        let Destination::Inet { address, name: Some(_) } = self.to else { return self.to.clone() };
        let is_name =
            !host.is_empty() && host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_err();
        match is_name.then(|| host.trim_end_matches('.').to_ascii_lowercase()) {
            None if crate::is_placeholder(address.ip()) => self.to.clone(),
            name => Destination::Inet { address, name },
        }
    }

    pub async fn serve(self: Arc<Self>, mut client: Stream) -> io::Result<()> {
        let mut read = Vec::new();
        let protocol = self.identify(&mut client, &mut read).await?;
        let (client, network, endpoint) =
            (rewound(read, client), &self.network, self.to.endpoint());
        let is_tunnelled = network.gate.is_tunnelled(endpoint);
        let is_inspected = network.broker.serves(endpoint) || network.judges_requests_to(&self.to);
        let is_named = matches!(self.to, Destination::Inet { name: Some(_), .. });
        match protocol {
            Protocol::Postgres if !is_tunnelled => {
                return postgres::serve(self, client, false).await;
            }
            Protocol::Tls { is_postgres: true, .. } if !is_tunnelled => {
                return postgres::serve(self, client, true).await;
            }
            Protocol::Http { is_for_a_proxy } if is_inspected || is_named || is_for_a_proxy => {
                return http::serve(self, client, false).await;
            }
            Protocol::Tls { name, may_be_http, .. } => {
                let asked = self.named(name.as_deref().unwrap_or_default());
                if is_inspected && may_be_http {
                    // A client that dialled an address still checks the name that it gave.
                    let host = name.unwrap_or_else(|| asked.host());
                    let client = self.accept_tls(client, &host, true, &["h2", "http/1.1"]).await?;
                    return http::serve(self, client, true).await;
                }
                self.admit(asked).await?;
            }
            _ => {}
        }
        self.admit(self.to.clone()).await?;
        tunnel(client, self.server().await?).await
    }

    /// Reads until the client's protocol is plain, or the server has spoken first.
    async fn identify(
        self: &Arc<Self>,
        client: &mut Stream,
        read: &mut Vec<u8>,
    ) -> io::Result<Protocol> {
        loop {
            if let Some(protocol) = sniff(read)? {
                return Ok(protocol);
            }
            let (mut server, mut greeting) = (self.early.lock().take(), Vec::new());
            let server_speaks = async {
                match &mut server {
                    Some(server) => server.read_buf(&mut greeting).await.map(|_| true),
                    None => {
                        tokio::time::timeout(SILENCE, std::future::pending()).await.or(Ok(false))
                    }
                }
            };
            read.reserve(2048);
            let is_settled = tokio::select! {
                count = client.read_buf(read) => count? == 0,
                spoke = server_speaks => match spoke? {
                    true => true,
                    false => self.admit(self.to.clone()).await.map(|()| false)?,
                },
            };
            match server {
                Some(server) if greeting.is_empty() => self.keep(server),
                Some(server) => self.keep(rewound(greeting, server)),
                None if self.admitted.lock().is_empty() => {}
                None => self.open_early().await?,
            }
            if is_settled && read.is_empty() && self.admitted.lock().is_empty() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if is_settled {
                return Ok(Protocol::Other);
            }
        }
    }
}
