//! `bind` and `listen`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use reins_model::{Action, Change, Endpoint, Peer, Transport};
use reins_sys::socket;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;
use rustix::process::fchdir;

use super::address::{self, Address};
use super::private_ports;
use crate::backend::Reply;
use crate::change::Pin;
use crate::guard::Call;
use crate::permit::Exposure;
use crate::pinned::Name;
use crate::resolve::Lookup;
use crate::socket::Socket;

pub fn bind(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::new(call.descriptor(0)?)?;
    let raw = address::read(call, call.args[1], call.int(2))?;
    let perform = |raw: &[u8]| call.as_caller(|| socket::bind(socket.file.as_fd(), raw));
    match Address::parse(&socket, &raw)? {
        Address::Path(text) => return bind_path(call, &socket, text, &raw).map(Reply::Value),
        _ if socket.is_in_private_network() => return perform(&raw).map(Reply::Value),
        Address::Other => perform(&raw)?,
        Address::Abstract(name) => {
            let action = Action::Listen { on: Endpoint::Abstract(&name) };
            call.judge_and_perform(&action, || perform(&raw))?
        }
        Address::Inet(address) => bind_inet(call, &socket, address, &raw)?,
    };
    call.context.listeners.note(&socket);
    Ok(Reply::Value(0))
}

fn bind_inet(call: &Call<'_>, socket: &Socket, asked: SocketAddr, raw: &[u8]) -> Result<i64> {
    let on = Endpoint::Inet { address: asked, name: None, transport: socket.transport() };
    let port = private_ports::port_to_bind(call, socket, asked.port())?;
    let bound = call.judge_and_perform(&Action::Listen { on }, || {
        let raw = match loopback_fallback(call, socket, asked) {
            Some(loopback) => address::inet(socket.family, loopback),
            None => raw.to_vec(),
        };
        call.as_caller(|| socket::bind(socket.file.as_fd(), &address::with_port(&raw, port)))
    });
    match bound {
        Ok(_) if port == 0 => private_ports::note_ephemeral(call, socket),
        Err(Errno::ADDRINUSE) => {
            explain_taken_port(call, SocketAddr::new(asked.ip(), port), socket.transport());
        }
        _ => {}
    }
    bound
}

/// Listening on an unbound socket binds it to an ephemeral port, which is then the run's own.
pub fn listen(call: &Call<'_>) -> Result<Reply> {
    let socket = Socket::new(call.descriptor(0)?)?;
    if socket.family == AddressFamily::UNIX {
        // Clients are shown the credentials of whoever listens.
        return Ok(Reply::Continue);
    }
    if socket.is_in_private_network() {
        return rustix::net::listen(&socket.file, call.int(1)).map(|()| Reply::Value(0));
    }
    // This is done here and not at `bind`, which clients use too.
    let wildcard = private_ports::asked_address(call, &socket)
        .filter(|address| must_stay_local(call, &socket, *address));
    if let Some(address) = wildcard
        && socket::bind_to_loopback_device(socket.file.as_fd()).is_err()
        && !is_bound_to_loopback_device(&socket)
    {
        keep_on_loopback_by_address(call, &socket, address)?;
    }
    rustix::net::listen(&socket.file, call.int(1))?;
    call.context.listeners.note(&socket);
    private_ports::note_listening(call, &socket);
    if let Some(address) = wildcard {
        call.context.listeners.note_kept_on_loopback(&socket);
        explain_loopback(call, address.port());
    }
    Ok(Reply::Value(0))
}

fn must_stay_local(call: &Call<'_>, socket: &Socket, address: SocketAddr) -> bool {
    socket.transport() == Transport::Tcp
        && address.ip().to_canonical().is_unspecified()
        && call.guard.exposure(address, call) == Exposure::Loopback
}

/// `listen` may be called twice, and a program may have chosen the device itself.
fn is_bound_to_loopback_device(socket: &Socket) -> bool {
    socket::bound_device(socket.file.as_fd()).is_ok_and(|name| name == b"lo")
}

/// Before Linux 5.7 a socket cannot be bound to a device, so a wildcard becomes a loopback address.
fn loopback_fallback(call: &Call<'_>, socket: &Socket, address: SocketAddr) -> Option<SocketAddr> {
    if address.port() == 0
        || !must_stay_local(call, socket, address)
        || call.context.listeners.can_bind_to_device()
    {
        return None;
    }
    explain_loopback(call, address.port());
    Some(loopback_for(socket, address.port()))
}

/// For a socket that could not be bound to the device. That works only while it has no port.
fn keep_on_loopback_by_address(
    call: &Call<'_>,
    socket: &Socket,
    address: SocketAddr,
) -> Result<()> {
    if address.port() == 0 {
        let loopback = address::inet(socket.family, loopback_for(socket, 0));
        return socket::bind(socket.file.as_fd(), &loopback).map(drop);
    }
    if !call.context.listeners.can_bind_to_device() {
        // An ephemeral port from `bind`, which could as well have been a client's.
        return Ok(());
    }
    let why = "it chose a network interface; an allow rule for the port publishes it";
    Err(call.refuse("listen", &address.to_string(), why))
}

/// A dual-stack socket can have only one loopback address, and most clients use IPv4's.
fn loopback_for(socket: &Socket, port: u16) -> SocketAddr {
    let is_ipv6_only = rustix::net::sockopt::ipv6_v6only(&socket.file) == Ok(true);
    let ip: IpAddr =
        if is_ipv6_only { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
    (ip, port).into()
}

/// Says nothing of an ephemeral port, which a test picks and no rule could name.
fn explain_loopback(call: &Call<'_>, port: u16) {
    if port == 0 || is_ephemeral(port) {
        return;
    }
    let line = format!(
        "the server on port {port} can be reached from this machine only; \
         to publish it, add --allow 'listen:*:{port}'"
    );
    call.guard.explain(&line, call);
}

fn is_ephemeral(port: u16) -> bool {
    let range =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut ends = range.split_whitespace().filter_map(|end| end.parse::<u16>().ok());
    ends.next().zip(ends.next()).is_some_and(|(first, last)| (first..=last).contains(&port))
}

/// `lsof` and `ss` cannot name a process outside the run, so an agent would search in vain.
fn explain_taken_port(call: &Call<'_>, address: SocketAddr, transport: Transport) {
    if transport == Transport::Tcp
        && call.context.listeners.inet_peer(address, transport) == Some(Peer::Outside)
    {
        let line = format!(
            "port {} is taken by a process outside the run, which the run cannot inspect or stop",
            address.port()
        );
        call.guard.explain(&line, call);
    }
}

fn bind_path(call: &Call<'_>, socket: &Socket, text: Vec<u8>, raw: &[u8]) -> Result<i64> {
    let name = Lookup::new(call, libc::AT_FDCWD, text).name()?;
    name.check_free(call)
        .map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
    call.judge_and_perform(&Action::Listen { on: Endpoint::Unix(&name.path) }, || Ok(()))?;
    let cwd = call.caller.open(call.context, "cwd", OFlags::PATH)?;
    let root = call.context.root.as_ref();
    let action = Action::Write { path: &name.path, change: Change::Create };
    call.create(&action, &[Pin::Name(&name)], 0o777, |_| {
        // A new thread starts with this one's credentials, and can have a directory of its own.
        let bind = || bind_with_callers_path(socket, root, &cwd, raw, &name);
        let bound = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, bind).ok()?.join().ok()
        });
        bound.ok_or(Errno::NOBUFS)??;
        call.context.listeners.note_path(&name);
        Ok(0)
    })
}

/// `getsockname` reports the text that a socket was bound with, so that must be the caller's own
/// wherever it still leads to the pinned directory.
fn bind_with_callers_path(
    socket: &Socket,
    root: Option<&OwnedFd>,
    cwd: &OwnedFd,
    raw: &[u8],
    name: &Name,
) -> Result<i64> {
    let text = raw[2..].split(|&byte| byte == 0).next().unwrap_or_default();
    let folder = &text[..text.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)];
    let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
    reins_sys::file::unshare_directories()?;
    if enter_directories(root, cwd).is_ok()
        && rustix::fs::stat([folder, b"."].concat()).map(identity)
            == rustix::fs::fstat(&name.directory).map(identity)
    {
        return socket::bind(socket.file.as_fd(), raw);
    }
    fchdir(&name.directory)?;
    socket::bind(socket.file.as_fd(), &address::unix(name.text.as_bytes()))
}

fn enter_directories(root: Option<&OwnedFd>, cwd: &OwnedFd) -> Result<()> {
    if let Some(root) = root {
        fchdir(root)?;
        rustix::process::chroot(".")?;
    }
    fchdir(cwd)
}
