//! The interface of earlier releases, in terms of today's.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use reins_model::{Endpoint, Verdict};
use reins_policy::Policy;

use crate::tls::TrustFiles;
use crate::{
    Admission, Authorizer, Destination, Lookup, Message, Network, Origin, Ruling, Setup,
    WriteCertificates,
};

/// The earlier form of [`Message`], whose fields have the same meanings.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Inspection {
    pub target: String,
    pub content: String,
    pub headers: String,
    pub ruling: Option<Ruling>,
    pub is_continuation: bool,
}

/// The earlier form of [`Authorizer`], whose methods have the same meanings.
#[allow(missing_docs)]
pub trait Gate: Send + Sync {
    fn allows_name(&self, name: &str) -> bool;
    fn looked_up(&self, name: &str, is_forwarded: bool);
    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String>;
    fn inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        inspection: &Inspection,
    ) -> Result<(), String>;
    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool;
    fn trouble(&self, line: String);
}

struct GateAdapter(Arc<dyn Gate>);

impl Authorizer for GateAdapter {
    fn allows_name(&self, name: &str) -> bool {
        self.0.allows_name(name)
    }

    fn preview(&self, to: Endpoint<'_>) -> Verdict {
        match to {
            Endpoint::Inet { name: Some(name), .. } if self.0.allows_name(name) => Verdict::Allow,
            _ => Verdict::Ask,
        }
    }

    fn record_lookup(&self, name: &str, lookup: Lookup) -> Result<(), String> {
        self.0.looked_up(name, lookup == Lookup::Forwarded);
        Ok(())
    }

    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String> {
        self.0.admit(origin, to)
    }

    /// A gate has no way to hear of this. It does hear of the request.
    fn record_connection(&self, _: &Origin, _: Endpoint<'_>, _: &Ruling) -> Result<(), String> {
        Ok(())
    }

    fn inspect(&self, origin: &Origin, to: Endpoint<'_>, message: &Message) -> Result<(), String> {
        let Message { target, content, headers, ruling, is_continuation, .. } = message.clone();
        self.0.inspect(
            origin,
            to,
            &Inspection { target, content, headers, ruling, is_continuation },
        )
    }

    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool {
        self.0.is_tunnelled(to)
    }

    fn trouble(&self, line: String) {
        self.0.trouble(line);
    }
}

impl Setup {
    /// Like [`Setup::in_folder`], with one file of certificates, which is written at once.
    pub fn new(
        policy: &Policy,
        environment: &mut Vec<(OsString, OsString)>,
        bundle: &Path,
    ) -> io::Result<Self> {
        let files = TrustFiles::create(bundle, None)?;
        Self::with_files(policy, environment, files, WriteCertificates::Now)
    }
}

impl Network {
    /// Like [`Network::with_authorizer`].
    pub fn new(setup: Setup, gate: Arc<dyn Gate>) -> Arc<Self> {
        Self::with_authorizer(setup, Arc::new(GateAdapter(gate)))
    }

    /// The name that the run looked up to get an address. [`Network::route`] also weighs the port.
    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        let names = self.resolver.names_of(address);
        let allowed = names.listed.into_iter().find(|name| self.authorizer.allows_name(name));
        names.looked_up.or(allowed)
    }

    /// [`Network::open`], then `connect`, which returns its socket's port, then [`Ticket::redeem`].
    ///
    /// [`Ticket::redeem`]: crate::Ticket::redeem
    pub fn carry(
        self: &Arc<Self>,
        origin: Origin,
        to: Destination,
        is_admitted: bool,
        connect: &dyn Fn(SocketAddr) -> io::Result<u16>,
    ) -> io::Result<()> {
        let admission = if is_admitted { Admission::Granted } else { Admission::Deferred };
        let ticket = self.open(origin, to, admission)?;
        let port = connect(ticket.address())?;
        ticket.redeem(port)
    }

    /// The same for [`Network::open_unix`], whatever listens at `path`.
    pub fn carry_unix(
        self: &Arc<Self>,
        origin: Origin,
        path: &Path,
        pinned: &Path,
        connect: &dyn Fn(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let server = std::os::unix::net::UnixStream::connect(pinned)?;
        let ticket = self.unix_ticket(origin, path, server)?;
        connect(ticket.abstract_name())?;
        ticket.redeem()
    }
}
