//! A UDP socket that connects somewhere not yet allowed is connected to a holding socket of the
//! supervisor instead. Most never send, and raise no question. One that does has its datagrams held
//! while the destination is judged, and then sent on.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use reins_sys::LogError;
use rustix::io::{Errno, Result};
use rustix::net::{self, SendFlags};

use super::address::{self, Address, Outgoing};
use crate::backend::HeldCaller;
use crate::guard::{Call, Guard};
use crate::socket::Socket;
use crate::state::{Context, Deferred, HeldSocket};

const MAX_HELD: usize = 64;

/// Connects the socket to the holding socket at `source`, in place of `to`.
pub fn defer_connect(
    call: &Call<'_>,
    socket: &Socket,
    to: SocketAddr,
    source: IpAddr,
) -> Result<i64> {
    let holder = holder_at(call, source).map_err(|_| Errno::NETUNREACH)?;
    reins_sys::socket::connect(socket.file.as_fd(), &address::inet(socket.family, holder))?;
    let own = SocketAddr::try_from(net::getsockname(&socket.file)?).map_err(|_| Errno::INVAL)?;
    let inode = rustix::fs::fstat(&socket.file)?.st_ino;
    let deferred =
        Deferred { pid: call.pid(), number: call.int(0), inode, to, family: socket.family };
    call.context
        .udp_holds
        .deferred
        .lock()
        .insert((own.ip().to_canonical(), own.port()).into(), HeldSocket::Silent(deferred));
    Ok(0)
}

fn holder_at(call: &Call<'_>, source: IpAddr) -> std::io::Result<SocketAddr> {
    let mut udp_holds = call.context.udp_holds.by_source.lock();
    if let Some(known) = udp_holds.get(&source) {
        return Ok(*known);
    }
    let holder = UdpSocket::bind((source, 0))?;
    let context = call.context.clone();
    let guard = call.guard.clone();
    let address = holder.local_addr()?;
    std::thread::Builder::new()
        .name("udp-hold".into())
        .spawn(move || receive(&context, &guard, &holder))?;
    udp_holds.insert(source, address);
    Ok(address)
}

fn receive(context: &Arc<Context>, guard: &Arc<dyn Guard>, holder: &UdpSocket) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let Ok((length, from)) = holder.recv_from(&mut buffer) else { continue };
        let mut sockets = context.udp_holds.deferred.lock();
        let Some(state) = sockets.get_mut(&from) else { continue };
        if let HeldSocket::Silent(deferred) = *state {
            let (sender, held) = sync_channel(MAX_HELD);
            let context = context.clone();
            let guard = guard.clone();
            std::thread::Builder::new()
                .spawn(move || {
                    release(&context, &guard, deferred, &held).log_error("send held datagrams")
                })
                .log_error("start a thread");
            *state = HeldSocket::Sending(sender);
        }
        if let HeldSocket::Sending(held) = state {
            held.try_send(buffer[..length].to_vec()).log_error("hold a datagram");
        }
    }
}

/// Stands in for a caller, since what waits is only data that was already sent.
struct Datagrams;

impl HeldCaller for Datagrams {
    fn is_waiting(&self) -> bool {
        true
    }

    fn release_worker(&self) {}

    fn expect_blocking(&self) {}

    fn allow_interruption(&self) {}

    fn forbid_interruption(&self) {}

    fn replace_fd(&self, _: i32, _: OwnedFd) -> Result<()> {
        Err(rustix::io::Errno::SRCH)
    }

    fn is_a_thread(&self) -> bool {
        false
    }
}

/// Judges the real destination and, if it is allowed, connects the socket and sends what was held.
fn release(
    context: &Arc<Context>,
    guard: &Arc<dyn Guard>,
    deferred: Deferred,
    held: &Receiver<Vec<u8>>,
) -> Result<()> {
    let call = Call::new(context, guard, deferred.pid, [0; 6], &Datagrams);
    let is_the_same = |socket: &OwnedFd| {
        rustix::fs::fstat(socket).is_ok_and(|stat| stat.st_ino == deferred.inode)
    };
    // A sender that expects no reply may be gone already.
    let socket = match call.caller.descriptor(context, deferred.number).ok().filter(is_the_same) {
        Some(socket) => socket,
        None => net::socket_with(
            deferred.family,
            net::SocketType::DGRAM,
            net::SocketFlags::CLOEXEC,
            None,
        )?,
    };
    let socket = Socket { file: socket, family: deferred.family, kind: net::SocketType::DGRAM };
    let raw = address::inet(deferred.family, deferred.to);
    // The source address that suited the holder may not suit the real destination.
    let connect = |raw: &[u8]| reins_sys::socket::connect(socket.file.as_fd(), raw);
    let perform = |raw: &[u8]| {
        connect(raw).or_else(|_| net::connect_unspec(&socket.file).and_then(|()| connect(raw)))
    };
    let outgoing =
        Outgoing { call: &call, socket: &socket, raw: &raw, has_data: true, perform: &perform };
    outgoing.reach(&Address::Inet(deferred.to))?;
    while let Ok(datagram) = held.recv_timeout(Duration::from_millis(20)) {
        net::send(&socket.file, &datagram, SendFlags::DONTWAIT)?;
    }
    Ok(())
}
