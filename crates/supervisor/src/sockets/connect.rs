//! `connect`, and the judging of a destination that it shares with the sends.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use reins_model::{Action, Endpoint, Peer, Transport};
use reins_sys::file::fd_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::Access;
use rustix::io::{Errno, Result};
use rustix::net::SocketType;

use super::address::{self, Address, Outgoing};
use super::{private_ports, udp_hold};
use crate::backend::Reply;
use crate::diag::source_for;
use crate::guard::Call;
use crate::permit::Preview;
use crate::resolve::{Lookup, Symlink};
use crate::socket::Socket;

pub fn connect(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::new(call.descriptor(0)?)?;
    let raw = address::read(call, call.args[1], call.int(2))?;
    let perform =
        |raw: &[u8]| call.may_block(|| reins_sys::socket::connect(socket.file.as_fd(), raw));
    let address = Address::parse_for_connect(&socket, &raw)?;
    let is_repeated = matches!(address, Address::Inet(_))
        && socket.transport() == Transport::Tcp
        && rustix::net::getpeername(&socket.file).is_ok();
    if is_repeated {
        // A second call only asks how the first went, so it needs no address that leads anywhere.
        let nowhere = address::inet(socket.family, (Ipv4Addr::LOCALHOST, 0).into());
        return perform(&nowhere).map(Reply::Value);
    }
    let outgoing =
        Outgoing { call, socket: &socket, raw: &raw, has_data: false, perform: &perform };
    outgoing.reach(&address).map(Reply::Value)
}

impl Outgoing<'_> {
    /// Judges a destination, then performs the call with an address that can only lead there.
    pub fn reach(&self, address: &Address) -> Result<i64> {
        match address {
            Address::Path(text) => self.reach_path(text),
            Address::Other => (self.perform)(self.raw),
            _ if self.socket.is_in_private_network() => (self.perform)(self.raw),
            Address::Inet(address) => self.reach_inet(*address),
            Address::Abstract(name) => {
                let peer = self.call.context.listeners.abstract_peer(name);
                self.reach_directly(Endpoint::Abstract(name), peer, self.raw)
            }
        }
    }

    fn reach_inet(&self, address: SocketAddr) -> Result<i64> {
        let listeners = &self.call.context.listeners;
        let transport = self.socket.transport();
        let to = Endpoint::Inet { address, name: None, transport };
        if let Some(real) = private_ports::real_destination(self.call, self.socket, address) {
            // While the run's server is down, nobody else's may answer in its place.
            if listeners.inet_peer(real, transport) != Some(Peer::Run) {
                return Err(Errno::CONNREFUSED);
            }
            return self.reach_own_server(to, real);
        }
        let peer = listeners.inet_peer(address, transport);
        if transport == Transport::Udp && peer == Some(Peer::Run) {
            listeners.note_sender(self.socket);
        }
        if let Some(result) = self.try_redirect(to, peer, None)? {
            return Ok(result);
        }
        if transport == Transport::Tcp && peer == Some(Peer::Run) {
            return self.reach_own_server(to, address);
        }
        self.reach_directly(to, peer, self.raw)
    }

    /// Connects to the run's TCP server at `real`, which the caller knows as `to`.
    fn reach_own_server(&self, to: Endpoint<'_>, real: SocketAddr) -> Result<i64> {
        let listeners = &self.call.context.listeners;
        let loopback = match real.ip() {
            IpAddr::V4(_) => SocketAddr::from((Ipv4Addr::LOCALHOST, real.port())),
            IpAddr::V6(_) => SocketAddr::from((Ipv6Addr::LOCALHOST, real.port())),
        };
        // Programs reach their own server by the machine's name, which a server that is kept on
        // loopback would not answer to.
        let needs_loopback = !real.ip().is_loopback()
            && listeners.is_kept_on_loopback(real.port())
            && listeners.inet_peer(loopback, Transport::Tcp) == Some(Peer::Run);
        let raw = if needs_loopback {
            address::inet(self.socket.family, loopback)
        } else {
            address::with_port(self.raw, real.port())
        };
        self.reach_directly(to, Some(Peer::Run), &raw)
    }

    fn reach_path(&self, text: &[u8]) -> Result<i64> {
        let call = self.call;
        let found = Lookup::new(call, libc::AT_FDCWD, text.to_vec()).file(Symlink::Follow)?;
        found.check(call, Access::WRITE_OK)?;
        if !found.metadata().file_type().is_socket() {
            return Err(Errno::CONNREFUSED);
        }
        let pinned_path = fd_path(&found.file);
        let raw = address::unix(pinned_path.as_os_str().as_bytes());
        let peer = call.context.listeners.path_peer(&found, &raw).ok_or(Errno::CONNREFUSED)?;
        let to = Endpoint::Unix(&found.path);
        // The proxy connects as the supervisor, whom the server must not take for the caller.
        let may_proxy = self.socket.kind == SocketType::STREAM
            && !call.context.identities_may_differ.load(Ordering::Relaxed);
        let for_proxy: Option<&Path> = if may_proxy { Some(&pinned_path) } else { None };
        match self.try_redirect(to, Some(peer), for_proxy)? {
            Some(result) => Ok(result),
            None => self.reach_directly(to, Some(peer), &raw),
        }
    }

    fn reach_directly(&self, to: Endpoint<'_>, peer: Option<Peer>, raw: &[u8]) -> Result<i64> {
        let action = Action::Connect { to, peer: peer.unwrap_or(Peer::Outside) };
        match (self.call.preview(&action), to, peer) {
            (Preview::Routine, ..) => (self.perform)(raw),
            // Connecting sends nothing yet, and many programs do it only to learn their own
            // address.
            (Preview::Stopped, Endpoint::Inet { address, transport: Transport::Udp, .. }, _)
                if !self.has_data =>
            {
                let source = source_for(address)?;
                udp_hold::defer_connect(self.call, self.socket, address, source)
            }
            // A firewall may forward a local port that has no listener, so an allowed one is tried.
            (Preview::Absent, ..) | (Preview::Stopped, _, None) => Err(Errno::CONNREFUSED),
            _ => self.call.judge_and_perform(&action, || match (self.perform)(raw) {
                // On this machine, the outcome of a non-blocking `connect` is known at once.
                Err(Errno::INPROGRESS) if peer.is_none() && self.has_failed() => {
                    Err(Errno::CONNREFUSED)
                }
                outcome => outcome,
            }),
        }
    }

    fn has_failed(&self) -> bool {
        let mut polled = [PollFd::new(&self.socket.file, PollFlags::OUT)];
        poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().contains(PollFlags::ERR)
    }
}
