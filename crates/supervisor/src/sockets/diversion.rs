//! Sends a caller's connection or datagram somewhere other than it asked, such as to the proxy.

use std::cell::Cell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::path::Path;

use parking_lot::Mutex;
use reins_policy::{Endpoint, Peer, Transport};
use rustix::fs::AtFlags;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags};

use super::{Socket, address};
use crate::call::Reply;
use crate::{Call, Diversion};

const MOST_LOOKUPS: usize = 1024;

/// The inodes of the UDP sockets that were pointed at the resolver, each with the nameserver that
/// it asked for. musl and c-ares drop a reply that seems to come from anywhere else.
#[derive(Default)]
pub struct Lookups(Mutex<VecDeque<(u64, Vec<u8>)>>);

pub struct Detour<'a> {
    pub call: &'a Call<'a>,
    pub socket: &'a Socket,
    /// The address that the caller gave.
    pub raw: &'a [u8],
    pub pinned: Option<&'a Path>,
    pub has_data: bool,
    pub perform: &'a dyn Fn(&[u8]) -> Result<i64>,
}

struct Taken<'a> {
    detour: &'a Detour<'a>,
    outcome: Cell<Result<i64>>,
}

impl Detour<'_> {
    /// The call's result, if the overseer has diverted it.
    pub fn offer(&self, to: Endpoint<'_>, peer: Option<Peer>) -> Option<Result<i64>> {
        let taken = Taken { detour: self, outcome: Cell::new(Err(Errno::HOSTUNREACH)) };
        self.call
            .run
            .overseer
            .divert(to, peer, &taken, self.call)
            .map(|diverted| diverted.and(taken.outcome.get()))
    }
}

impl Taken<'_> {
    fn perform(&self, raw: &[u8]) -> Result<()> {
        self.outcome.set((self.detour.perform)(raw));
        self.outcome
            .get()
            .map(drop)
            .or_else(|errno| if errno == Errno::INPROGRESS { Ok(()) } else { Err(errno) })
    }
}

impl Diversion for Taken<'_> {
    fn go(&self, to: SocketAddr) -> Result<u16> {
        let socket = self.detour.socket;
        if socket.family == AddressFamily::INET6 && to.is_ipv4() {
            let _ = net::sockopt::set_ipv6_v6only(&socket.file, false);
        }
        self.perform(&address::inet(socket.family, to))?;
        Ok(SocketAddr::try_from(net::getsockname(&socket.file)?).map_or(0, |own| own.port()))
    }

    fn go_to_resolver(&self, resolver: SocketAddr) -> Result<()> {
        let Detour { call, socket, raw, .. } = self.detour;
        if socket.transport() == Transport::Udp {
            let (inode, mut lookups) =
                (rustix::fs::fstat(&socket.file)?.st_ino, call.run.lookups.0.lock());
            lookups.truncate(MOST_LOOKUPS);
            lookups.push_front((
                inode,
                raw[..raw.len().min(if socket.family == AddressFamily::INET { 16 } else { 28 })]
                    .to_vec(),
            ));
        }
        self.go(resolver).map(drop)
    }

    fn go_to_abstract(&self, name: &[u8]) -> Result<()> {
        self.perform(&address::unix(&[b"\0", name].concat()))
    }

    fn pinned(&self) -> Option<&Path> {
        self.detour.pinned
    }

    fn put_off(&self, to: SocketAddr, is_stand_in: bool) -> Option<Result<()>> {
        let Detour { call, socket, has_data: false, .. } = self.detour else { return None };
        self.outcome.set(super::sink::park(call, socket, to, is_stand_in));
        Some(Ok(()))
    }
}

/// The nameserver that the socket in the first argument believes it is talking to.
fn nameserver_of(call: &Call<'_>) -> Option<Vec<u8>> {
    let lookups = &call.run.lookups.0;
    if lookups.lock().is_empty() {
        return None;
    }
    let inode = rustix::fs::statat(
        &call.run.proc,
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
    let (socket, flags, mut buffer) =
        (call.descriptor(0)?, RecvFlags::from_bits_retain(flags), vec![0; 1 << 16]);
    let room = u32::from_ne_bytes(call.caller.read_array(length_at)?) as usize;
    let (length, _) = call.may_block(|| net::recv(&socket, &mut buffer[..], flags))?;
    call.check_waiting()?;
    let mut rest = &buffer[..length];
    for &(address, size) in spans {
        let piece = rest.split_off(..rest.len().min(size as usize)).unwrap_or_default();
        call.caller.write(address, piece)?;
    }
    call.caller.write(name, &nameserver[..nameserver.len().min(room)])?;
    call.caller.write(length_at, &(nameserver.len() as u32).to_ne_bytes())?;
    Ok((
        (if flags.contains(RecvFlags::TRUNC) { length } else { length - rest.len() }) as i64,
        length,
    ))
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
