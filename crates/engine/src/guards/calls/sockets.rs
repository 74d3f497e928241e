//! Redirects a caller's connection to the resolver or the proxy, by the route that the network gives.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use reins_model::{Action, Endpoint, Evidence, Peer, Role, Transport, Verdict};
use reins_net::{Admission, Destination, Network, Origin, Route};
use reins_supervisor::{Affected, Call, Permit, Redirect};
use rustix::io::{Errno, Result};

use super::actions::Actions;
use super::browsers;
use crate::support::describe;

/// One `connect`, or one datagram with an address.
pub struct Connection<'a> {
    pub network: &'a Arc<Network>,
    pub actions: &'a Actions,
    pub redirect: &'a dyn Redirect,
    pub call: &'a Call<'a>,
}

impl Connection<'_> {
    /// Performs the call. `None` if it is left to go directly.
    pub fn redirect(&self, to: Endpoint<'_>, peer: Option<Peer>) -> Option<Result<()>> {
        // A socket that is to seem absent must not be connected, whoever is behind it.
        if self.actions.run.policy.is_bypassed(&to) {
            return None;
        }
        if peer == Some(Peer::Run) {
            self.explain_placeholders_at(to);
        }
        if peer == Some(Peer::Run)
            && let Endpoint::Inet { address, .. } = to
            && !self.network.mcp_servers_at(&self.origin(), to).is_empty()
        {
            return Some(self.proxy_within_run(to, address));
        }
        let pinned = self.redirect.pinned_path();
        match (self.network.route(to, peer, pinned), to) {
            (Route::Resolver(transport), _) => Some(self.to_resolver(transport)),
            (Route::Datagrams { address, name }, _) => Some(self.datagrams(address, &name)),
            // Nobody listens at that port of this machine, so there is nothing to ask about.
            (Route::Proxy(destination), _) if peer.is_none() && self.would_ask(&destination) => {
                Some(Err(Errno::CONNREFUSED))
            }
            (Route::Proxy(destination), _) => Some(self.proxy(&destination)),
            (Route::UnixProxy, Endpoint::Unix(path)) => Some(self.proxy_unix(path, pinned?)),
            _ => None,
        }
    }

    /// The run's own server would learn the real password, so a placeholder goes there as it is.
    /// That connection is direct, and reins cannot tell whether its login fails.
    fn explain_placeholders_at(&self, to: Endpoint<'_>) {
        let server = match to {
            Endpoint::Inet { address, .. } => Destination::Inet { address, name: None },
            Endpoint::Unix(path) if is_named_like_a_database(path) => {
                Destination::Unix(path.to_owned())
            }
            Endpoint::Unix(_) | Endpoint::Abstract(_) => return,
        };
        let run = &self.actions.run;
        for password in self.network.passwords_for(&server) {
            run.reporter.mention_once(format!(
                "the server at {to} is the run's own, so it gets a placeholder for {}. If a login \
                 fails, run with --allow read:{}",
                describe::credential(&run.policy, &password),
                describe::path(&run.policy, &password.file)
            ));
        }
    }

    fn to_resolver(&self, transport: Transport) -> Result<()> {
        let resolver = self.network.resolver_address(transport).map_err(errno)?;
        self.redirect.connect_to_resolver(resolver)
    }

    fn datagrams(&self, address: SocketAddr, name: &str) -> Result<()> {
        // A resolver connects to each address that it finds, only to sort them.
        if !self.redirect.has_data() {
            return self.redirect.defer_connect(address, reins_net::is_placeholder(address.ip()));
        }
        let to = Endpoint::Inet { address, name: Some(name), transport: Transport::Udp };
        self.permit(to, || {
            let real = self.network.address_for_datagrams(&self.origin(), name, address)?;
            self.redirect.connect_to(real)?;
            Ok(())
        })
    }

    fn would_ask(&self, to: &Destination) -> bool {
        let action = Action::Connect { to: to.endpoint(), peer: Peer::Outside };
        self.actions.run.judge.judge(&action, self.call).verdict == Verdict::Ask
    }

    fn proxy(&self, to: &Destination) -> Result<()> {
        let connect = |admission| {
            let ticket = self.network.open(self.origin(), to.clone(), admission)?;
            let port = self.redirect.connect_to(ticket.address())?;
            ticket.accept(port)
        };
        let judge = &self.actions.run.judge;
        let tokens = self.network.credentials_for(to);
        let tokens = tokens.iter().map(|token| describe::credential(judge.policy(), token));
        judge.logins().offer(to.endpoint(), tokens.collect());
        self.offer_passwords(to);
        // The proxy asks later where a request rule may yet allow the connection, or where one
        // question can also cover a credential. It does so for a browser and a guest too, which
        // make all their connections on one thread and would stall as a whole.
        let is_browser = browsers::is_browser(self.call.program_path());
        // Request rules allow hosts to the run, and an install script has none of those.
        let is_script = self.call.principal().role == Role::InstallScript;
        if !is_script
            && (is_browser
                || judge.policy().settings.vm
                || self.network.judges_requests_to(to)
                || self.network.watches_login(&self.origin(), to)
                || self.network.has_credential_for(to))
            && self.would_ask(to)
        {
            if is_browser
                && let Destination::Inet { name: Some(name), .. } = to
                && browsers::is_housekeeping_host(name)
            {
                return Err(Errno::CONNREFUSED);
            }
            return connect(Admission::Deferred).map_err(errno);
        }
        self.permit(to.endpoint(), || connect(Admission::Granted))
    }

    /// Connections within the run go directly, but for those to an MCP server.
    fn proxy_within_run(&self, to: Endpoint<'_>, address: SocketAddr) -> Result<()> {
        let action = Action::Connect { to, peer: Peer::Run };
        let mut permit = self.actions.permit(&action, Affected::default(), self.call)?;
        permit.begin()?;
        let destination = Destination::Inet { address, name: None };
        let ticket = self.network.open(self.origin(), destination, Admission::Granted);
        let outcome = ticket.map_err(errno).and_then(|ticket| {
            let port = self.redirect.connect_to(ticket.address())?;
            ticket.accept(port).map_err(errno)
        });
        permit.end(outcome);
        outcome
    }

    fn proxy_unix(&self, path: &Path, pinned: &Path) -> Result<()> {
        self.offer_passwords(&Destination::Unix(path.to_owned()));
        self.permit(Endpoint::Unix(path), || {
            let Some(ticket) = self.network.open_unix(self.origin(), path, pinned)? else {
                return Ok(self.redirect.connect_to_pinned()?);
            };
            self.redirect.connect_to_abstract(ticket.abstract_name())?;
            ticket.accept()
        })
    }

    fn offer_passwords(&self, to: &Destination) {
        let judge = &self.actions.run.judge;
        let passwords = self.network.passwords_for(to);
        let names = passwords.iter().map(|password| describe::credential(judge.policy(), password));
        judge.logins().offer_passwords(to.endpoint(), names.collect());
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
        crate::decide::origin_of(self.call)
    }
}

fn is_named_like_a_database(socket: &Path) -> bool {
    let name = socket.file_name().unwrap_or_default().to_string_lossy();
    ["PGSQL", "mysql", "mariadb"].iter().any(|word| name.contains(word))
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(match error.kind() {
        io::ErrorKind::PermissionDenied => Errno::PERM,
        io::ErrorKind::ConnectionRefused => Errno::CONNREFUSED,
        _ => Errno::HOSTUNREACH,
    })
}
