//! One connection through the proxy: who made it, where it goes, and what has been allowed on it.

mod dial;
mod handshake;

use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::authorizer::{Admission, CredentialUse, Message, Origin, Ruling, refusal};
use crate::destination::{Destination, bare_host};
use crate::dial::{Traffic, Via};
use crate::dns::is_placeholder;
use crate::network::Network;
use crate::stream::Stream;
use crate::tls::Identity;

/// A longer message is judged on a thread of its own, so that it holds up no other connection.
const MAX_JUDGED_INLINE: usize = 16 << 10;

pub struct Connection {
    pub network: Arc<Network>,
    pub origin: Origin,
    pub to: Destination,
    /// Known once the server has been reached directly.
    pub is_on_this_machine: AtomicBool,
    /// Whether the server has been reached, or a failure to reach it has been recorded.
    pub has_outcome: AtomicBool,
    /// The client certificate that the client has shown it holds.
    pub identity: OnceLock<Identity>,
    /// The hosts and ports that have been allowed on this connection.
    admitted: Mutex<HashSet<(String, u16)>>,
    /// Those that only a request rule has let through.
    recorded: Mutex<HashSet<(String, u16)>>,
    /// The connection to the server, if it was opened before it was needed.
    pub early: Mutex<Option<(Stream, Via)>>,
}

fn host_and_port(to: &Destination) -> (String, u16) {
    (to.host(), to.port())
}

impl Connection {
    pub fn new(
        network: Arc<Network>,
        origin: Origin,
        to: Destination,
        admission: Admission,
    ) -> Arc<Self> {
        let mut admitted = HashSet::new();
        if admission == Admission::Granted {
            admitted.insert(host_and_port(&to));
        }
        Arc::new(Self {
            network,
            origin,
            to,
            is_on_this_machine: AtomicBool::new(false),
            has_outcome: AtomicBool::new(false),
            identity: OnceLock::new(),
            admitted: Mutex::new(admitted),
            recorded: Mutex::default(),
            early: Mutex::default(),
        })
    }

    /// Runs something that may block, as waiting for a person does.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> io::Result<T> {
        let connection = self.clone();
        Ok(tokio::task::spawn_blocking(move || job(&connection)).await?)
    }

    pub fn is_admitted(&self, to: &Destination) -> bool {
        self.admitted.lock().contains(&host_and_port(to))
    }

    /// Judges a host that this connection leads to or asks for, unless that has been done.
    pub async fn admit(self: &Arc<Self>, to: Destination) -> io::Result<()> {
        if self.is_admitted(&to) {
            return Ok(());
        }
        let key = host_and_port(&to);
        let admit = move |this: &Self| this.network.authorizer.admit(&this.origin, to.endpoint());
        self.blocking(admit).await?.map_err(refusal)?;
        self.admitted.lock().insert(key);
        Ok(())
    }

    /// Judges the use of a secret at this connection's host, which a yes admits.
    pub async fn use_credential(self: &Arc<Self>, credential: CredentialUse) -> io::Result<()> {
        let judge = move |this: &Self| {
            this.network.authorizer.use_credential(&this.origin, this.to.endpoint(), &credential)
        };
        self.blocking(judge).await?.map_err(refusal)?;
        self.note_admitted();
        Ok(())
    }

    pub fn note_admitted(&self) {
        self.admitted.lock().insert(host_and_port(&self.to));
    }

    /// Records, once, that a request rule has let a request through to a host that was not judged.
    pub fn record_by_rule(&self, to: &Destination, ruling: &Ruling) -> io::Result<()> {
        if self.is_admitted(to) || self.recorded.lock().contains(&host_and_port(to)) {
            return Ok(());
        }
        self.network
            .authorizer
            .record_connection(&self.origin, to.endpoint(), ruling)
            .map_err(refusal)?;
        self.recorded.lock().insert(host_and_port(to));
        Ok(())
    }

    /// Judges and records a message. An error is the reason for a refusal.
    pub async fn inspect(self: &Arc<Self>, message: Message) -> Result<(), String> {
        self.inspect_for(self.to.clone(), message).await
    }

    /// The same, for a host that is named inside the connection.
    pub async fn inspect_for(
        self: &Arc<Self>,
        to: Destination,
        message: Message,
    ) -> Result<(), String> {
        if message.content.len() + message.headers.len() <= MAX_JUDGED_INLINE
            && let Some(outcome) =
                self.network.authorizer.try_inspect(&self.origin, to.endpoint(), &message)
        {
            return outcome;
        }
        let inspect = move |this: &Self| {
            this.network.authorizer.inspect(&this.origin, to.endpoint(), &message)
        };
        self.blocking(inspect).await.unwrap_or_else(|error| Err(error.to_string()))
    }

    /// Connects to the server now, if that is allowed and the way is known, so that `connect` can
    /// fail as it would have.
    pub async fn open_early(self: &Arc<Self>) -> io::Result<()> {
        if self.is_admitted(&self.to)
            && let Some(via) = self.network.dialer.likely_way(&self.to)
        {
            let server = self.dial(&via).await?;
            *self.early.lock() = Some((server, via));
        }
        Ok(())
    }

    pub fn keep_direct(&self, server: Stream) {
        *self.early.lock() = Some((server, Via::Direct));
    }

    pub fn via(&self, traffic: Traffic) -> Via {
        match self.to {
            Destination::Unix(_) => Via::Direct,
            Destination::Inet { .. } => self.network.dialer.via(&self.to, traffic),
        }
    }

    /// A connection to the server. Judging it first is up to the caller.
    pub async fn server(self: &Arc<Self>, traffic: Traffic) -> io::Result<Stream> {
        let via = self.via(traffic);
        let early = self.early.lock().take();
        match early {
            Some((server, early_via)) if early_via == via => Ok(server),
            _ => self.dial(&via).await.inspect_err(|error| self.record_failure(error)),
        }
    }

    /// Corrects the connection's record, once, unless the server was reached before on it.
    pub fn record_failure(&self, error: &io::Error) {
        if !self.has_outcome.swap(true, Relaxed) {
            self.network.authorizer.record_failure(&self.origin, self.to.endpoint(), error);
        }
    }

    /// The destination of a host that is named inside this connection. An allowed address may be
    /// asked for any name, but an allowed name opens its address to no other.
    pub fn named(&self, host: &str) -> Destination {
        let Destination::Inet { address, name: Some(own_name) } = &self.to else {
            return self.to.clone();
        };
        let address = *address;
        if host.is_empty() || bare_host(host).parse::<IpAddr>().is_ok() {
            let name = is_placeholder(address.ip()).then(|| own_name.clone());
            return Destination::Inet { address, name };
        }
        let name = host.trim_end_matches('.').to_ascii_lowercase();
        if self.network.resolver.was_shortened(&name, own_name) {
            return self.to.clone();
        }
        Destination::Inet { address, name: Some(name) }
    }
}
