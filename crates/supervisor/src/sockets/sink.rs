//! A UDP socket that connects somewhere not yet allowed is pointed at a sink. Most never send, and
//! raise no question. One that does has its datagrams held while the destination is judged.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use parking_lot::Mutex;

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SendFlags};

use super::address::{self, Address};
use super::listeners::source_for;
use super::{Detour, Socket, reach};
use crate::Call;
use crate::call::Held;
use crate::run::Run;

const MOST_HELD: usize = 64;

#[derive(Default)]
pub struct Sinks {
    /// One for each of this machine's addresses, so that a socket reports the source it would have had.
    by_source: Mutex<HashMap<IpAddr, SocketAddr>>,
    parked: Mutex<HashMap<SocketAddr, State>>,
}

enum State {
    Silent(Parked),
    Sending(SyncSender<Vec<u8>>),
}

#[derive(Clone, Copy)]
struct Parked {
    pid: i32,
    number: i32,
    inode: u64,
    to: SocketAddr,
    family: AddressFamily,
}

pub fn park(call: &Call<'_>, socket: &Socket, to: SocketAddr, is_stand_in: bool) -> Result<i64> {
    let source = source_for(to)
        .or_else(|errno| if is_stand_in { Ok(IpAddr::from([127, 0, 0, 1])) } else { Err(errno) });
    let sink = sink_at(call.run, source?).map_err(|_| Errno::NETUNREACH)?;
    reins_sys::socket::connect(socket.file.as_fd(), &address::inet(socket.family, sink))?;
    let own = SocketAddr::try_from(net::getsockname(&socket.file)?).map_err(|_| Errno::INVAL)?;
    let inode = rustix::fs::fstat(&socket.file)?.st_ino;
    let parked = Parked { pid: call.pid(), number: call.int(0), inode, to, family: socket.family };
    call.run
        .sinks
        .parked
        .lock()
        .insert((own.ip().to_canonical(), own.port()).into(), State::Silent(parked));
    Ok(0)
}

fn sink_at(run: &Run, source: IpAddr) -> std::io::Result<SocketAddr> {
    let mut sinks = run.sinks.by_source.lock();
    if let Some(known) = sinks.get(&source) {
        return Ok(*known);
    }
    let (sink, run) = (UdpSocket::bind((source, 0))?, run.this.upgrade().ok_or(Errno::SRCH)?);
    let address = sink.local_addr()?;
    std::thread::Builder::new().name("udp-sink".into()).spawn(move || receive(&run, &sink))?;
    sinks.insert(source, address);
    Ok(address)
}

fn receive(run: &Arc<Run>, sink: &UdpSocket) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let Ok((length, from)) = sink.recv_from(&mut buffer) else { continue };
        let mut sockets = run.sinks.parked.lock();
        let Some(state) = sockets.get_mut(&from) else { continue };
        if let State::Silent(parked) = *state {
            let ((sender, held), run) = (sync_channel(MOST_HELD), run.clone());
            let _ = std::thread::Builder::new().spawn(move || release(&run, parked, &held));
            *state = State::Sending(sender);
        }
        if let State::Sending(held) = state {
            let _ = held.try_send(buffer[..length].to_vec());
        }
    }
}

struct Datagrams;

impl Held for Datagrams {
    fn is_waiting(&self) -> bool {
        true
    }

    fn step_aside(&self) {}

    fn set_interruptible(&self, _: bool) {}

    fn is_a_thread(&self) -> bool {
        false
    }
}

fn release(run: &Run, parked: Parked, held: &Receiver<Vec<u8>>) -> Result<()> {
    let call = Call::new(run, parked.pid, [0; 6], &Datagrams);
    let is_the_same =
        |socket: &OwnedFd| rustix::fs::fstat(socket).is_ok_and(|stat| stat.st_ino == parked.inode);
    // A sender that expects no reply may be gone already.
    let socket = match call.caller.descriptor(run, parked.number).ok().filter(is_the_same) {
        Some(socket) => socket,
        None => net::socket_with(
            parked.family,
            net::SocketType::DGRAM,
            net::SocketFlags::CLOEXEC,
            None,
        )?,
    };
    let (socket, raw) = (
        Socket { file: socket, family: parked.family, kind: net::SocketType::DGRAM },
        address::inet(parked.family, parked.to),
    );
    // The source address that suited the sink may not suit the real destination.
    let connect = |raw: &[u8]| reins_sys::socket::connect(socket.file.as_fd(), raw);
    let perform = |raw: &[u8]| {
        connect(raw).or_else(|_| net::connect_unspec(&socket.file).and_then(|()| connect(raw)))
    };
    reach(
        &Detour {
            call: &call,
            socket: &socket,
            raw: &raw,
            pinned: None,
            has_data: true,
            perform: &perform,
        },
        &Address::Inet(parked.to),
    )?;
    while let Ok(datagram) = held.recv_timeout(Duration::from_millis(20)) {
        net::send(&socket.file, &datagram, SendFlags::DONTWAIT)?;
    }
    Ok(())
}
