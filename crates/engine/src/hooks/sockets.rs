//! Redirects a caller's connection to the resolver or the proxy.

mod browsers;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use reins_net::{Destination, Network, Origin};
use reins_policy::{Action, Endpoint, Peer, Transport, Verdict};
use reins_supervisor::{Affected, Call, Permit, Redirect};
use rustix::io::{Errno, Result};

use super::Actions;

const DNS_PORT: u16 = 53;

pub struct Sockets {
    pub network: Arc<Network>,
}

/// One `connect`, or one datagram with an address.
struct Attempt<'a> {
    network: &'a Arc<Network>,
    actions: &'a Actions,
    peer: Option<Peer>,
    redirect: &'a dyn Redirect,
    call: &'a Call<'a>,
}

impl Sockets {
    /// See [`reins_supervisor::Hooks::route`]. `None` for a call that is left to go directly.
    pub fn redirect(
        &self,
        actions: &Actions,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Option<Result<()>> {
        if peer == Some(Peer::Run) {
            return None;
        }
        let attempt = Attempt { network: &self.network, actions, peer, redirect, call };
        match to {
            Endpoint::Inet { address, transport, .. } if address.port() == DNS_PORT => {
                Some(attempt.to_resolver(transport))
            }
            Endpoint::Inet { address, transport: Transport::Udp, .. } => attempt.udp(address),
            Endpoint::Inet { address, .. } => attempt.tcp(address),
            Endpoint::Unix(path) => attempt.unix(path),
            Endpoint::Abstract(_) => None,
        }
    }
}

impl Attempt<'_> {
    fn to_resolver(&self, transport: Transport) -> Result<()> {
        let resolver = self.network.resolver_address(transport).map_err(errno)?;
        self.redirect.connect_to_resolver(resolver)
    }

    fn udp(&self, address: SocketAddr) -> Option<Result<()>> {
        let name = self.network.name_of(address.ip())?;
        // A resolver connects to each address that it finds, only to sort them.
        if !self.redirect.has_data() {
            let is_placeholder = reins_net::is_placeholder(address.ip());
            return Some(self.redirect.defer_connect(address, is_placeholder));
        }
        let to = Endpoint::Inet { address, name: Some(&name), transport: Transport::Udp };
        Some(self.permit(to, || {
            let real = self.network.address_for_datagrams(&self.origin(), &name, address)?;
            self.redirect.connect_to(real)?;
            Ok(())
        }))
    }

    fn tcp(&self, address: SocketAddr) -> Option<Result<()>> {
        let name = self.network.name_of(address.ip());
        if name.is_none() && self.peer != Some(Peer::Outside) {
            return None;
        }
        let to = Endpoint::Inet { address, name: name.as_deref(), transport: Transport::Tcp };
        let destination = Destination::Inet { address, name: name.clone() };
        let action = Action::Connect { to, peer: Peer::Outside };
        let is_browser = browsers::is_browser(self.call.program_path());
        // The proxy asks later where a request rule may yet allow the connection. It does so for a
        // browser too, which makes all its connections on one thread and would stall as a whole.
        let asks_later = (is_browser || self.network.judges_requests_to(&destination))
            && self.actions.judge.judge(&action, self.call).verdict == Verdict::Ask;
        if asks_later && is_browser && name.as_deref().is_some_and(browsers::is_housekeeping_host) {
            return Some(Err(Errno::CONNREFUSED));
        }
        let connect = |address| Ok(self.redirect.connect_to(address)?);
        let proxy = || self.network.carry(self.origin(), destination, !asks_later, &connect);
        Some(if asks_later { proxy().map_err(errno) } else { self.permit(to, proxy) })
    }

    fn unix(&self, path: &Path) -> Option<Result<()>> {
        let pinned = self.redirect.pinned_path()?;
        let is_postgres = path.file_name()?.as_encoded_bytes().starts_with(b".s.PGSQL.");
        if self.peer != Some(Peer::Outside) || !is_postgres {
            return None;
        }
        let connect = |name: &[u8]| Ok(self.redirect.connect_to_abstract(name)?);
        let proxy = || self.network.carry_unix(self.origin(), path, pinned, &connect);
        Some(self.permit(Endpoint::Unix(path), proxy))
    }

    /// Decides and records the connection, and then makes it.
    fn permit(&self, to: Endpoint<'_>, connect: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let action = Action::Connect { to, peer: Peer::Outside };
        let mut permit = self.actions.permit(&action, Affected::default(), self.call)?;
        permit.begin()?;
        let outcome = connect().map_err(errno);
        permit.end(outcome);
        outcome
    }

    fn origin(&self) -> Origin {
        Origin { pid: self.call.pid(), program: self.call.program_path().to_owned() }
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(match error.kind() {
        io::ErrorKind::PermissionDenied => Errno::PERM,
        io::ErrorKind::ConnectionRefused => Errno::CONNREFUSED,
        _ => Errno::HOSTUNREACH,
    })
}
