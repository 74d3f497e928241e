//! Who listens at a local address: the run, an outsider, or nobody.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use parking_lot::Mutex;
use reins_model::{Peer, Transport};
use reins_sys::LogError;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::diag::{bound_to, is_local};
use crate::pinned::{Name, Pinned};
use crate::socket::Socket;

const MAX_PER_PORT: usize = 64;
const MAX_UNIX: usize = 10_000;

/// A socket file's device, inode and birth, which together are never used again.
type FileId = (u64, u64, Option<std::time::SystemTime>);

#[derive(Default)]
pub struct Listeners {
    /// The inodes of the sockets that the run bound.
    ports: Mutex<HashMap<(Transport, u16), VecDeque<u64>>>,
    abstract_names: Mutex<VecDeque<u64>>,
    files: Mutex<VecDeque<FileId>>,
    /// The TCP ports on which a server asked for every address, and was kept on loopback.
    kept_on_loopback: Mutex<HashSet<u16>>,
    can_bind_to_device: OnceLock<bool>,
}

fn remember<T: PartialEq>(list: &mut VecDeque<T>, item: T, limit: usize) {
    if list.front() != Some(&item) {
        list.push_front(item);
        list.truncate(limit);
    }
}

fn file_id(metadata: &std::fs::Metadata) -> FileId {
    (metadata.dev(), metadata.ino(), metadata.created().or_else(|_| metadata.modified()).ok())
}

impl Listeners {
    /// Remembers a bound socket as the run's own.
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
                MAX_PER_PORT,
            ),
            Err(_) if socket.family == AddressFamily::UNIX => {
                remember(&mut self.abstract_names.lock(), stat.st_ino, MAX_UNIX)
            }
            Err(_) => {}
        }
    }

    pub fn note_kept_on_loopback(&self, socket: &Socket) {
        if let Some(address) = socket.local_address() {
            self.kept_on_loopback.lock().insert(address.port());
        }
    }

    pub fn is_kept_on_loopback(&self, port: u16) -> bool {
        self.kept_on_loopback.lock().contains(&port)
    }

    /// Whether the kernel lets a plain user bind a socket to a network interface.
    pub fn can_bind_to_device(&self) -> bool {
        *self.can_bind_to_device.get_or_init(|| {
            let probe = net::socket_with(
                AddressFamily::INET,
                SocketType::STREAM,
                SocketFlags::CLOEXEC,
                None,
            );
            probe
                .and_then(|probe| reins_sys::socket::bind_to_loopback_device(probe.as_fd()))
                .is_ok()
        })
    }

    /// Gives a UDP socket its port ahead of its first datagram, so that a reply finds it known.
    pub fn note_sender(&self, socket: &Socket) {
        let any = if socket.family == AddressFamily::INET {
            IpAddr::from([0; 4])
        } else {
            [0; 16].into()
        };
        if socket.local_address().is_some_and(|address| address.port() == 0) {
            net::bind(&socket.file, &SocketAddr::new(any, 0)).log_error("choose a source port");
        }
        self.note(socket);
    }

    pub fn note_path(&self, name: &Name) {
        let file = rustix::fs::openat(
            &name.directory,
            &name.text,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        );
        if let Some(metadata) = file.ok().and_then(|file| std::fs::File::from(file).metadata().ok())
        {
            remember(&mut self.files.lock(), file_id(&metadata), MAX_UNIX);
        }
    }

    /// `None` for a socket file that its server has left behind.
    pub fn path_peer(&self, found: &Pinned, address: &[u8]) -> Option<Peer> {
        if self.files.lock().contains(&file_id(found.metadata())) {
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
        if inodes.iter().any(|inode| own.contains(inode)) {
            return Some(Peer::Run);
        }
        // A name with a line break in it cannot be found in the table.
        if inodes.is_empty() && !name.contains(&b'\n') {
            return None;
        }
        Some(Peer::Outside)
    }

    /// `None` for a port of this machine on which nobody listens.
    pub fn inet_peer(&self, to: SocketAddr, transport: Transport) -> Option<Peer> {
        let ip = to.ip();
        if !is_local(to) {
            return Some(Peer::Outside);
        }
        let Ok(bound) = bound_to(to.port(), transport) else {
            // Without socket diagnostics, all that is known is which ports the run has bound.
            let was_bound = self.ports.lock().contains_key(&(transport, to.port()));
            return Some(if was_bound { Peer::Run } else { Peer::Outside });
        };
        let is_reached = |on: &IpAddr| {
            *on == ip
                || ip.is_unspecified()
                || on.is_unspecified() && (on.is_ipv6() || ip.is_ipv4())
        };
        let reached = bound.iter().filter(|socket| is_reached(&socket.ip));
        let reached: Vec<_> = reached.map(|socket| socket.inode).collect();
        if reached.is_empty() {
            return None;
        }
        let ports = self.ports.lock();
        let is_own =
            |inode| ports.get(&(transport, to.port())).is_some_and(|own| own.contains(inode));
        Some(if reached.iter().all(is_own) { Peer::Run } else { Peer::Outside })
    }
}
