//! A caller's socket.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

use reins_model::Transport;
use rustix::io::Result;
use rustix::net::{AddressFamily, SocketType, sockopt};

/// The supervisor's copy of a caller's socket.
pub struct Socket {
    pub file: OwnedFd,
    pub family: AddressFamily,
    pub kind: SocketType,
}

impl Socket {
    pub fn new(file: OwnedFd) -> Result<Self> {
        Ok(Self {
            family: sockopt::socket_domain(&file)?,
            kind: sockopt::socket_type(&file)?,
            file,
        })
    }

    pub fn transport(&self) -> Transport {
        if self.kind == SocketType::STREAM { Transport::Tcp } else { Transport::Udp }
    }

    /// `None` for a socket that is not IPv4 or IPv6.
    pub fn local_address(&self) -> Option<SocketAddr> {
        SocketAddr::try_from(rustix::net::getsockname(&self.file).ok()?).ok()
    }

    /// Whether the socket is in a network namespace that the run created, as `unshare -rn` does.
    /// Linking one to the real network takes a capability that no run has, so it leads nowhere.
    pub fn is_in_private_network(&self) -> bool {
        let Ok(namespace) = reins_sys::socket::network_namespace(self.file.as_fd()) else {
            return false;
        };
        match (rustix::fs::fstat(namespace), rustix::fs::stat("/proc/self/ns/net")) {
            (Ok(sockets), Ok(own)) => sockets.st_ino != own.st_ino,
            _ => false,
        }
    }
}
