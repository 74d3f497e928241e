//! Finds the process behind a port of this machine.

use std::net::SocketAddr;

use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use reins_model::{Endpoint, Transport, text};

/// As in "postgres (process 812)". Another user's descriptors are out of sight, so then it is only
/// that user's id.
pub fn describe_listener(to: &Endpoint<'_>) -> Option<String> {
    let Endpoint::Inet { address, transport: Transport::Tcp, .. } = *to else { return None };
    if !address.ip().is_loopback() {
        return None;
    }
    let takes = |local: SocketAddr| {
        local.port() == address.port()
            && (local.ip() == address.ip() || local.ip().is_unspecified())
    };
    let mut sockets =
        [procfs::net::tcp, procfs::net::tcp6].into_iter().flat_map(|list| list()).flatten();
    let socket =
        sockets.find(|each| each.state == TcpState::Listen && takes(each.local_address))?;
    let holds_it = |process: &Process| {
        let mut descriptors = process.fd().into_iter().flatten().flatten();
        descriptors.any(|fd| matches!(fd.target, FDTarget::Socket(inode) if inode == socket.inode))
    };
    let holder = procfs::process::all_processes().ok()?.flatten().find(holds_it);
    Some(match holder.and_then(|process| process.stat().ok()) {
        Some(stat) => format!("{} (process {})", text::shown(&stat.comm), stat.pid),
        None => format!("a process of the user with id {}", socket.uid),
    })
}
