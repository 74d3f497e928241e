//! Sends a caller's connection or datagram somewhere other than it asked, such as to the proxy.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use reins_model::{Endpoint, Peer, Transport};
use reins_sys::LogError;
use rustix::fs::AtFlags;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags};

use super::address::{self, Outgoing};
use super::udp_hold;
use crate::backend::Reply;
use crate::diag;
use crate::guard::Call;
use crate::permit::{Redirect, Route};

const MAX_LOOKUPS: usize = 1024;

/// The [`Redirect`] of one call.
struct Redirector<'a> {
    outgoing: &'a Outgoing<'a>,
    pinned_path: Option<&'a Path>,
    /// The system call's own result, which is the caller's if the guard reports no error.
    result: Cell<Result<i64>>,
}

impl Outgoing<'_> {
    /// Offers the call to the guard, and returns its result if the guard has redirected it.
    pub(super) fn try_redirect(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        pinned_path: Option<&Path>,
    ) -> Result<Option<i64>> {
        let redirector =
            Redirector { outgoing: self, pinned_path, result: Cell::new(Err(Errno::HOSTUNREACH)) };
        match self.call.guard.route(to, peer, &redirector, self.call)? {
            Route::Direct => Ok(None),
            Route::Redirected => redirector.result.get().map(Some),
        }
    }
}

impl Redirector<'_> {
    fn perform(&self, raw: &[u8]) -> Result<()> {
        self.result.set((self.outgoing.perform)(raw));
        match self.result.get() {
            Ok(_) | Err(Errno::INPROGRESS) => Ok(()),
            Err(errno) => Err(errno),
        }
    }
}

impl Redirect for Redirector<'_> {
    fn connect_to(&self, to: SocketAddr) -> Result<u16> {
        let socket = self.outgoing.socket;
        if socket.family == AddressFamily::INET6 && to.is_ipv4() {
            net::sockopt::set_ipv6_v6only(&socket.file, false).log_error("allow IPv4 on a socket");
        }
        self.perform(&address::inet(socket.family, to))?;
        Ok(socket.local_address().map_or(0, |own| own.port()))
    }

    fn connect_to_resolver(&self, resolver: SocketAddr) -> Result<()> {
        let Outgoing { call, socket, raw, .. } = self.outgoing;
        if socket.transport() == Transport::Udp {
            let inode = rustix::fs::fstat(&socket.file)?.st_ino;
            let size = match socket.family {
                AddressFamily::INET => size_of::<libc::sockaddr_in>(),
                _ => size_of::<libc::sockaddr_in6>(),
            };
            let mut lookups = call.context.nameservers.lock();
            lookups.truncate(MAX_LOOKUPS);
            lookups.push_front((inode, raw[..raw.len().min(size)].to_vec()));
        }
        self.connect_to(resolver).map(drop)
    }

    fn connect_to_abstract(&self, name: &[u8]) -> Result<()> {
        self.perform(&address::unix(&[b"\0", name].concat()))
    }

    fn connect_to_pinned(&self) -> Result<()> {
        let path = self.pinned_path.ok_or(Errno::INVAL)?;
        self.perform(&address::unix(path.as_os_str().as_encoded_bytes()))
    }

    fn pinned_path(&self) -> Option<&Path> {
        self.pinned_path
    }

    fn has_data(&self) -> bool {
        self.outgoing.has_data
    }

    fn defer_connect(&self, to: SocketAddr, is_placeholder: bool) -> Result<()> {
        let source = match diag::source_for(to) {
            Err(_) if is_placeholder => Ipv4Addr::LOCALHOST.into(),
            other => other?,
        };
        let Outgoing { call, socket, .. } = self.outgoing;
        self.result.set(udp_hold::defer_connect(call, socket, to, source));
        Ok(())
    }
}

/// The nameserver that the socket in the first argument believes it is talking to.
fn nameserver_of(call: &Call<'_>) -> Option<Vec<u8>> {
    let lookups = &call.context.nameservers;
    if lookups.lock().is_empty() {
        return None;
    }
    let inode = rustix::fs::statat(
        &call.context.proc,
        format!("{}/fd/{}", call.caller.tid, call.int(0)),
        AtFlags::empty(),
    )
    .ok()?
    .st_ino;
    lookups.lock().iter().find(|(known, _)| *known == inode).map(|(_, raw)| raw.clone())
}

/// Receives into `spans`, and gives `nameserver` as the source. Returns the datagram's length too.
fn receive(
    call: &Call<'_>,
    spans: &[(u64, u64)],
    flags: u32,
    (name, length_at): (u64, u64),
    nameserver: &[u8],
) -> Result<(i64, usize)> {
    let socket = call.descriptor(0)?;
    let flags = RecvFlags::from_bits_retain(flags);
    let mut buffer = vec![0; 1 << 16];
    let (length, _) = call.may_block(|| net::recv(&socket, &mut buffer[..], flags))?;
    call.check_waiting()?;
    let mut rest = &buffer[..length];
    for &(address, size) in spans {
        let piece = rest.split_off(..rest.len().min(size as usize)).unwrap_or_default();
        call.caller.write(address, piece)?;
    }
    address::write(call, nameserver, name, length_at)?;
    let returned = if flags.contains(RecvFlags::TRUNC) { length } else { length - rest.len() };
    Ok((returned as i64, length))
}

pub fn recvfrom(call: &Call<'_>) -> Result<Reply> {
    let Some(nameserver) = nameserver_of(call) else { return Ok(Reply::Continue) };
    receive(
        call,
        &[(call.args[1], call.args[2])],
        call.bits(3),
        (call.args[4], call.args[5]),
        &nameserver,
    )
    .map(|(count, _)| Reply::Value(count))
}

pub fn recvmsg(call: &Call<'_>) -> Result<Reply> {
    let Some(nameserver) = nameserver_of(call) else { return Ok(Reply::Continue) };
    let header = call.args[1];
    let [name @ (1..), _, spans, span_count] = call.caller.read_words(header)? else {
        return Ok(Reply::Continue);
    };
    let (count, length) = receive(
        call,
        &call.caller.read_spans(spans, span_count)?,
        call.bits(2),
        (name, header + 8),
        &nameserver,
    )?;
    // No control data, and then the flags.
    let flags = if (count as usize) < length { libc::MSG_TRUNC } else { 0 };
    call.caller
        .write(header + 40, &[&0u64.to_ne_bytes()[..], &flags.to_ne_bytes()].concat())
        .map(|()| Reply::Value(count))
}
