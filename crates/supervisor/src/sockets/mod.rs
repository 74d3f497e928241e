//! Connecting, binding and sending. The supervisor does each on its own copy of the caller's socket.

mod address;
pub mod diversion;
mod listeners;
pub mod send;
mod sink;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;

use address::Address;
use diversion::Detour;
pub use diversion::Lookups;
pub use listeners::Listeners;
use reins_policy::{Action, Change, Endpoint, Peer, Transport};
use reins_sys::socket;
use rustix::fs::{Access, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::process::fchdir;
pub use sink::Sinks;

use crate::call::Reply;
use crate::change::Pin;
use crate::resolve::{Lookup, Name, descriptor_path};
use crate::{Call, Preview};

pub struct Socket {
    file: OwnedFd,
    family: AddressFamily,
    kind: SocketType,
}

impl Socket {
    fn of(call: &Call<'_>) -> Result<Self> {
        let file = call.descriptor(0)?;
        Ok(Self {
            family: sockopt::socket_domain(&file)?,
            kind: sockopt::socket_type(&file)?,
            file,
        })
    }

    fn transport(&self) -> Transport {
        if self.kind == SocketType::STREAM { Transport::Tcp } else { Transport::Udp }
    }
}

pub fn connect(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::of(call)?;
    let raw = address::read(call, call.args[1], call.int(2))?;
    let perform = |raw: &[u8]| call.may_block(|| socket::connect(socket.file.as_fd(), raw));
    match Address::parse(&socket, &raw, false)? {
        // A second call only asks how the first went, so it needs no address that leads anywhere.
        Address::Inet(_)
            if socket.transport() == Transport::Tcp
                && rustix::net::getpeername(&socket.file).is_ok() =>
        {
            perform(&address::inet(socket.family, (std::net::Ipv4Addr::LOCALHOST, 0).into()))
        }
        address => reach(
            &Detour {
                call,
                socket: &socket,
                raw: &raw,
                pinned: None,
                has_data: false,
                perform: &perform,
            },
            &address,
        ),
    }
    .map(Reply::Value)
}

/// Judges a destination, then performs the call with an address that can only lead there.
fn reach(detour: &Detour<'_>, address: &Address) -> Result<i64> {
    let Detour { call, socket, raw, perform, .. } = *detour;
    let listeners = &call.run.listeners;
    let judge = |to: Endpoint<'_>, peer: Option<Peer>, raw: &[u8]| {
        let action = Action::Connect { to, peer: peer.unwrap_or(Peer::Outside) };
        match (call.preview(&action), to, peer) {
            (Preview::Routine, ..) => perform(raw),
            // Connecting sends nothing yet, and many programs do it only to learn their own address.
            (Preview::Stopped, Endpoint::Inet { address, transport: Transport::Udp, .. }, _)
                if !detour.has_data =>
            {
                sink::park(call, socket, address, false)
            }
            // A firewall may forward a local port that has no listener, so an allowed one is tried.
            (Preview::Absent, ..) | (Preview::Stopped, _, None) => Err(Errno::CONNREFUSED),
            _ => call.oversee(&action, || perform(raw)),
        }
    };
    match address {
        Address::Other => perform(raw),
        Address::Inet(address) => {
            let transport = socket.transport();
            let (to, peer) = (
                Endpoint::Inet { address: *address, name: None, transport },
                listeners.inet_peer(*address, transport),
            );
            if transport == Transport::Udp && peer == Some(Peer::Run) {
                listeners.note_sender(socket);
            }
            detour.offer(to, peer).unwrap_or_else(|| judge(to, peer, raw))
        }
        Address::Abstract(name) => {
            judge(Endpoint::Abstract(name), listeners.abstract_peer(name), raw)
        }
        Address::Path(text) => {
            let found = Lookup::new(call, libc::AT_FDCWD, text.clone()).file(true)?;
            found.check(call, Access::WRITE_OK)?;
            let path = descriptor_path(&found.file);
            let (to, pinned) = (Endpoint::Unix(&found.path), address::unix(path.as_bytes()));
            let peer = found
                .facts
                .file_type()
                .is_socket()
                .then(|| listeners.path_peer(&found, &pinned))
                .flatten()
                .ok_or(Errno::CONNREFUSED)?;
            // The proxy connects as the supervisor, whom the server must not take for the caller.
            let may_divert = socket.kind == SocketType::STREAM
                && !call.run.credentials_may_differ.load(std::sync::atomic::Ordering::Relaxed);
            let diverted = Detour { pinned: may_divert.then_some(path.as_ref()), ..*detour }
                .offer(to, Some(peer));
            diverted.unwrap_or_else(|| judge(to, Some(peer), &pinned))
        }
    }
}

pub fn bind(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::of(call)?;
    let raw = address::read(call, call.args[1], call.int(2))?;
    let perform = || call.as_caller(|| socket::bind(socket.file.as_fd(), &raw));
    match Address::parse(&socket, &raw, true)? {
        Address::Other => perform()?,
        Address::Inet(address) => call.oversee(
            &Action::Listen {
                on: Endpoint::Inet { address, name: None, transport: socket.transport() },
            },
            perform,
        )?,
        Address::Abstract(name) => {
            call.oversee(&Action::Listen { on: Endpoint::Abstract(&name) }, perform)?
        }
        Address::Path(text) => return bind_path(call, &socket, text, &raw).map(Reply::Value),
    };
    call.run.listeners.note(&socket);
    Ok(Reply::Value(0))
}

fn bind_path(call: &Call<'_>, socket: &Socket, text: Vec<u8>, raw: &[u8]) -> Result<i64> {
    let name = Lookup::new(call, libc::AT_FDCWD, text).name()?;
    name.check_free(call)
        .map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
    call.oversee(&Action::Listen { on: Endpoint::Unix(&name.path) }, || Ok(()))?;
    let cwd = call.caller.open(call.run, "cwd", OFlags::PATH)?;
    let (view, action) =
        (call.run.view.as_ref(), Action::Write { path: &name.path, change: Change::Create });
    call.create(&action, &[Pin::Name(&name)], 0o777, |_| {
        // A new thread starts with this one's credentials, and can have a directory of its own.
        let bind = || bind_as_spelled(socket, (view, &cwd), raw, &name);
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, bind).ok()?.join().ok()
        })
        .ok_or(Errno::NOBUFS)??;
        call.run.listeners.note_path(&name);
        Ok(0)
    })
}

/// A socket reports the text that it was bound with, so that must be the caller's own if it can.
fn bind_as_spelled(
    socket: &Socket,
    (view, cwd): (Option<&OwnedFd>, &OwnedFd),
    raw: &[u8],
    name: &Name,
) -> Result<i64> {
    let text = raw[2..].split(|&byte| byte == 0).next().unwrap_or_default();
    let folder = &text[..text.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
    reins_sys::file::unshare_directories()?;
    let entered =
        view.map_or(Ok(()), |root| fchdir(root).and_then(|()| rustix::process::chroot(".")));
    if entered.and_then(|()| fchdir(cwd)).is_ok()
        && rustix::fs::stat([folder, b"."].concat()).map(identity)
            == rustix::fs::fstat(&name.directory).map(identity)
    {
        return socket::bind(socket.file.as_fd(), raw);
    }
    fchdir(&name.directory)?;
    socket::bind(socket.file.as_fd(), &address::unix(name.text.as_bytes()))
}

/// Listening on an unbound socket binds it to an ephemeral port, which is then the run's own.
pub fn listen(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::of(call)?;
    if socket.family == AddressFamily::UNIX {
        // Clients are shown the credentials of whoever listens.
        return Ok(Reply::Continue);
    }
    rustix::net::listen(&socket.file, call.int(1))?;
    call.run.listeners.note(&socket);
    Ok(Reply::Value(0))
}
