//! Who listens at a local address: the run, an outsider, or nobody.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use parking_lot::Mutex;
use reins_policy::{Peer, Transport};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::Socket;
use crate::Pinned;
use crate::resolve::Name;

const MOST_PER_PORT: usize = 64;
const MOST_UNIX: usize = 10_000;

/// A socket file's device, inode and birth, which together are never used again.
type FileId = (u64, u64, Option<std::time::SystemTime>);

#[derive(Default)]
pub struct Listeners {
    /// The inodes of the sockets that the run bound.
    ports: Mutex<HashMap<(Transport, u16), VecDeque<u64>>>,
    abstract_names: Mutex<VecDeque<u64>>,
    files: Mutex<VecDeque<FileId>>,
}

fn remember<T: PartialEq>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.front() != Some(&item) {
        list.push_front(item);
        list.truncate(most);
    }
}

fn file_id(facts: &std::fs::Metadata) -> FileId {
    (facts.dev(), facts.ino(), facts.created().or_else(|_| facts.modified()).ok())
}

impl Listeners {
    pub fn note(&self, socket: &Socket) {
        let (Ok(stat), Ok(address)) =
            (rustix::fs::fstat(&socket.file), net::getsockname(&socket.file))
        else {
            return;
        };
        match SocketAddr::try_from(address) {
            Ok(address) => remember(
                self.ports.lock().entry((socket.transport(), address.port())).or_default(),
                stat.st_ino,
                MOST_PER_PORT,
            ),
            Err(_) if socket.family == AddressFamily::UNIX => {
                remember(&mut self.abstract_names.lock(), stat.st_ino, MOST_UNIX)
            }
            Err(_) => {}
        }
    }

    /// Gives a UDP socket its port ahead of its first datagram, so that a reply finds it known.
    pub fn note_sender(&self, socket: &Socket) {
        let any = if socket.family == AddressFamily::INET {
            IpAddr::from([0; 4])
        } else {
            [0; 16].into()
        };
        // This fails if it has one already.
        let _ = net::bind(&socket.file, &SocketAddr::new(any, 0));
        self.note(socket);
    }

    pub fn note_path(&self, name: &Name) {
        let file = rustix::fs::openat(
            &name.directory,
            &name.text,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        );
        if let Some(facts) = file.ok().and_then(|file| std::fs::File::from(file).metadata().ok()) {
            remember(&mut self.files.lock(), file_id(&facts), MOST_UNIX);
        }
    }

    /// `None` for a socket file that its server has left behind.
    pub fn path_peer(&self, found: &Pinned, address: &[u8]) -> Option<Peer> {
        if self.files.lock().contains(&file_id(&found.facts)) {
            return Some(Peer::Run);
        }
        // A datagram socket's attempt tells whether anyone is there, and nobody notices it.
        let probe =
            net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
        let reached = probe.and_then(|probe| reins_sys::socket::connect(probe.as_fd(), address));
        (reached != Err(Errno::CONNREFUSED)).then_some(Peer::Outside)
    }

    pub fn abstract_peer(&self, name: &[u8]) -> Option<Peer> {
        let Ok(table) = std::fs::read("/proc/net/unix") else { return Some(Peer::Outside) };
        let shown: Vec<u8> =
            b" @".iter().chain(name).map(|&byte| if byte == 0 { b'@' } else { byte }).collect();
        let rows =
            table.split(|&byte| byte == b'\n').filter_map(|row| row.strip_suffix(&shown[..]));
        let inodes: Vec<u64> = rows
            .filter_map(|row| std::str::from_utf8(row).ok()?.rsplit(' ').next()?.parse().ok())
            .collect();
        let own = self.abstract_names.lock();
        match inodes.iter().any(|inode| own.contains(inode)) {
            true => Some(Peer::Run),
            false => (!inodes.is_empty() || name.contains(&b'\n')).then_some(Peer::Outside),
        }
    }

    /// `None` for a port of this machine on which nobody listens.
    pub fn inet_peer(&self, to: SocketAddr, transport: Transport) -> Option<Peer> {
        let ip = to.ip();
        let is_local = ip.is_loopback()
            || ip.is_unspecified()
            || source_for(to).is_ok_and(|source| source == ip);
        let Some(Ok(bound)) = is_local.then(|| bound_to(to.port(), transport)) else {
            // Without socket diagnostics, all that is known is which ports the run has bound.
            let was_bound = is_local && self.ports.lock().contains_key(&(transport, to.port()));
            return Some(if was_bound { Peer::Run } else { Peer::Outside });
        };
        let is_reached = |on: &IpAddr| {
            *on == ip
                || ip.is_unspecified()
                || on.is_unspecified() && (on.is_ipv6() || ip.is_ipv4())
        };
        let reached: Vec<_> =
            bound.into_iter().filter(|(on, _)| is_reached(on)).map(|(_, inode)| inode).collect();
        let ports = self.ports.lock();
        let is_own =
            |inode| ports.get(&(transport, to.port())).is_some_and(|own| own.contains(inode));
        (!reached.is_empty())
            .then(|| if reached.iter().all(is_own) { Peer::Run } else { Peer::Outside })
    }
}

/// The address that this machine would use to reach `to`. Sends nothing.
pub fn source_for(to: SocketAddr) -> Result<IpAddr> {
    let any: IpAddr = if to.is_ipv4() { [0; 4].into() } else { [0; 16].into() };
    let source = UdpSocket::bind((any, 0))
        .and_then(|probe| probe.connect(to).and_then(|()| probe.local_addr()));
    source
        .map(|source| source.ip())
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::NETUNREACH))
}

/// The address and inode of each socket that takes what is sent to a port.
fn bound_to(port: u16, transport: Transport) -> Result<Vec<(IpAddr, u64)>> {
    const BY_FAMILY: u16 = 20;
    const DUMP: u16 = 0x301;
    const LISTENING: u32 = 1 << 10;
    let link = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(net::netlink::SOCK_DIAG),
    )?;
    let (protocol, states) = if transport == Transport::Tcp {
        (libc::IPPROTO_TCP, LISTENING)
    } else {
        (libc::IPPROTO_UDP, u32::MAX)
    };
    let (mut found, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `nlmsghdr`, then an `inet_diag_req_v2` that names the source port.
        let header =
            [&72u32.to_ne_bytes()[..], &BY_FAMILY.to_ne_bytes(), &DUMP.to_ne_bytes(), &[0; 8]]
                .concat();
        let request = [
            &header[..],
            &[family as u8, protocol as u8, 0, 0],
            &states.to_ne_bytes(),
            &port.to_be_bytes(),
            &[0; 46],
        ]
        .concat();
        rustix::io::write(&link, &request)?;
        loop {
            let count = rustix::io::read(&link, &mut buffer[..])?;
            if parse_sockets(&buffer[..count], port, &mut found).ok_or(Errno::PROTO)? {
                break;
            }
        }
    }
    Ok(found)
}

/// Reads a batch of `inet_diag_msg`, and returns whether it was the last.
fn parse_sockets(mut bytes: &[u8], port: u16, found: &mut Vec<(IpAddr, u64)>) -> Option<bool> {
    while let Some(length) = bytes.first_chunk().map(|length| u32::from_ne_bytes(*length) as usize)
    {
        let message = bytes.get(..length.max(20))?;
        match i32::from(u16::from_ne_bytes([message[4], message[5]])) {
            libc::NLMSG_DONE => return (message[16..20] == [0; 4]).then_some(true),
            libc::NLMSG_ERROR => return None,
            _ => {}
        }
        let (body, inode) =
            (message.get(16..88)?, u32::from_ne_bytes(*message[84..].first_chunk()?));
        let address: IpAddr = match i32::from(body[0]) {
            libc::AF_INET => (*body[8..].first_chunk::<4>()?).into(),
            _ => Ipv6Addr::from(*body[8..].first_chunk::<16>()?).to_canonical(),
        };
        found.extend((body[4..6] == port.to_be_bytes()).then_some((address, inode.into())));
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(false)
}
