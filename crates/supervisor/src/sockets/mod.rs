//! Connecting, binding and sending. The supervisor does each on its own copy of the caller's socket.

mod address;
mod listeners;
pub mod send;
mod sink;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;

use address::Address;
pub use listeners::Listeners;
use reins_policy::{Action, Change, Endpoint, Peer, Transport};
use reins_sys::socket;
use rustix::fs::{Access, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType, sockopt};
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
        // Connecting sends nothing yet, and many programs do it only to learn their own address.
        Address::Inet(to) if socket.transport() == Transport::Udp => {
            let peer = call.run.listeners.inet_peer(to, Transport::Udp).unwrap_or(Peer::Outside);
            let action = Action::Connect {
                to: Endpoint::Inet { address: to, name: None, transport: Transport::Udp },
                peer,
            };
            match call.preview(&action) {
                Preview::Routine | Preview::Allowed => call.oversee(&action, || perform(&raw)),
                Preview::Stopped | Preview::Absent => sink::park(call, &socket, to),
            }
        }
        address => reach(call, &socket, &address, &raw, perform),
    }
    .map(Reply::Value)
}

/// Judges a destination, then calls `perform` with an address that can only lead there.
fn reach(
    call: &Call<'_>,
    socket: &Socket,
    address: &Address,
    raw: &[u8],
    perform: impl FnOnce(&[u8]) -> Result<i64>,
) -> Result<i64> {
    let listeners = &call.run.listeners;
    let judge = |to, peer: Option<Peer>, perform: Box<dyn FnOnce() -> Result<i64> + '_>| {
        let action = Action::Connect { to, peer: peer.unwrap_or(Peer::Outside) };
        match (call.preview(&action), peer) {
            (Preview::Routine, _) => perform(),
            // A firewall may forward a local port that has no listener, so an allowed one is tried.
            (Preview::Absent, _) | (Preview::Stopped, None) => Err(Errno::CONNREFUSED),
            _ => call.oversee(&action, perform),
        }
    };
    match address {
        Address::Other => perform(raw),
        Address::Inet(to) => {
            let transport = socket.transport();
            judge(
                Endpoint::Inet { address: *to, name: None, transport },
                listeners.inet_peer(*to, transport),
                Box::new(|| perform(raw)),
            )
        }
        Address::Abstract(name) => judge(
            Endpoint::Abstract(name),
            listeners.abstract_peer(name),
            Box::new(|| perform(raw)),
        ),
        Address::Path(text) => {
            let found = Lookup::new(call, libc::AT_FDCWD, text.clone()).file(true)?;
            found.check(call, Access::WRITE_OK)?;
            if !found.facts.file_type().is_socket() {
                return Err(Errno::CONNREFUSED);
            }
            let pinned = address::unix(descriptor_path(&found.file).as_bytes());
            let peer = listeners.path_peer(&found, &pinned).ok_or(Errno::CONNREFUSED)?;
            let action = Action::Connect { to: Endpoint::Unix(&found.path), peer };
            match call.preview(&action) {
                Preview::Absent => Err(Errno::CONNREFUSED),
                _ => call.oversee(&action, || perform(&pinned)),
            }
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
    let action = Action::Write { path: &name.path, change: Change::Create };
    call.create(&action, &[Pin::Name(&name)], 0o777, |_| {
        // A new thread starts with this one's credentials, and can have a directory of its own.
        let bind = || bind_as_spelled(socket, &cwd, raw, &name);
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, bind).ok()?.join().ok()
        })
        .ok_or(Errno::NOBUFS)??;
        call.run.listeners.note_path(&name);
        Ok(0)
    })
}

/// A socket reports the text that it was bound with, so that must be the caller's own if it can.
fn bind_as_spelled(socket: &Socket, cwd: &OwnedFd, raw: &[u8], name: &Name) -> Result<i64> {
    let text = raw[2..].split(|&byte| byte == 0).next().unwrap_or_default();
    let folder = &text[..text.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
    let leads_there =
        reins_sys::file::unshare_directories().and_then(|()| rustix::process::fchdir(cwd)).is_ok()
            && rustix::fs::stat([folder, b"."].concat()).map(identity)
                == rustix::fs::fstat(&name.directory).map(identity);
    let pinned = [descriptor_path(&name.directory).as_bytes(), b"/", name.text.as_bytes()].concat();
    socket::bind(
        socket.file.as_fd(),
        &if leads_there { raw.to_vec() } else { address::unix(&pinned) },
    )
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
