//! Listens on the host wherever the guest does. The supervisor judges that as it would any server.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use reins_session::Client;
use reins_sys::LogError;
use rustix::net::Shutdown;

use crate::messages::{MAX_SERVERS, Service};
use crate::mux::Mux;

pub struct Servers {
    mux: Arc<Mux>,
    user: Arc<Client>,
    /// `None` where listening failed, so that it is not tried again.
    listeners: BTreeMap<SocketAddr, Option<Arc<TcpListener>>>,
}

impl Servers {
    pub fn new(mux: Arc<Mux>, user: Arc<Client>) -> Self {
        Self { mux, user, listeners: BTreeMap::new() }
    }

    pub fn update(&mut self, mut addresses: BTreeSet<SocketAddr>) {
        // The guest's own addresses mean nothing here.
        addresses.retain(|address| address.ip().is_loopback() || address.ip().is_unspecified());
        let addresses = BTreeSet::from_iter(addresses.into_iter().take(MAX_SERVERS));
        for (_, listener) in self.listeners.extract_if(.., |known, _| !addresses.contains(known)) {
            if let Some(listener) = listener {
                rustix::net::shutdown(&*listener, Shutdown::Both).log_error("stop listening");
            }
        }
        for address in addresses {
            if !self.listeners.contains_key(&address) {
                let listener = self.listen(address);
                self.listeners.insert(address, listener);
            }
        }
    }

    fn listen(&self, address: SocketAddr) -> Option<Arc<TcpListener>> {
        let listener = match TcpListener::bind(address) {
            Ok(listener) => Arc::new(listener),
            Err(error) => {
                // A server may listen on IPv4 and IPv6 apart, and then one is enough.
                let port = address.port();
                if self.listeners.keys().all(|known| known.port() != port) {
                    let line = format!("the guest's port {port} is not offered on the host");
                    self.user.tell(&format!("reins: {line}: {error}"));
                }
                return None;
            }
        };
        let accepting = listener.clone();
        let mux = self.mux.clone();
        std::thread::spawn(move || accept(&accepting, &mux, address));
        Some(listener)
    }
}

fn accept(listener: &TcpListener, mux: &Arc<Mux>, address: SocketAddr) {
    for client in listener.incoming() {
        // `accept` gives EINVAL on a socket that was shut down.
        if client.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidInput) {
            return;
        }
        client
            .and_then(|client| client.set_nodelay(true).map(|()| client))
            .and_then(|client| mux.join(client, Service::Server(address)))
            .log_error("pass a connection to the guest");
    }
}
