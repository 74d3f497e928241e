//! Connecting, binding and sending. The supervisor does each on its own copy of the caller's
//! socket.

mod address;
pub mod bind;
pub mod connect;
mod diag;
mod listeners;
pub mod redirect;
pub mod send;
mod udp_hold;

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};

pub use listeners::Listeners;
pub use redirect::Lookups;
use reins_model::Transport;
use rustix::io::Result;
use rustix::net::{AddressFamily, SocketType, sockopt};
pub use udp_hold::UdpHolds;

use crate::Call;

/// The supervisor's copy of a caller's socket.
pub struct Socket {
    file: OwnedFd,
    family: AddressFamily,
    kind: SocketType,
}

impl Socket {
    /// The socket in a call's first argument.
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

    /// `None` for a socket that is not IPv4 or IPv6.
    fn local_address(&self) -> Option<SocketAddr> {
        SocketAddr::try_from(rustix::net::getsockname(&self.file).ok()?).ok()
    }

    /// Whether the socket is in a network namespace that the run created, as `unshare -rn` does.
    /// Linking one to the real network takes a capability that no run has, so it leads nowhere.
    fn is_in_private_network(&self) -> bool {
        let Ok(namespace) = reins_sys::socket::network_namespace(self.file.as_fd()) else {
            return false;
        };
        match (rustix::fs::fstat(namespace), rustix::fs::stat("/proc/self/ns/net")) {
            (Ok(sockets), Ok(own)) => sockets.st_ino != own.st_ino,
            _ => false,
        }
    }
}
