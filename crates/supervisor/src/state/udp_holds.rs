//! The UDP sockets whose `connect` has been deferred.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc::SyncSender;

use parking_lot::Mutex;
use rustix::net::AddressFamily;

#[derive(Default)]
pub struct UdpHolds {
    /// A holding socket for each of this machine's addresses, so that a socket reports the source
    /// it would have had.
    pub by_source: Mutex<HashMap<IpAddr, SocketAddr>>,
    pub deferred: Mutex<HashMap<SocketAddr, HeldSocket>>,
}

pub enum HeldSocket {
    Silent(Deferred),
    Sending(SyncSender<Vec<u8>>),
}

#[derive(Clone, Copy)]
pub struct Deferred {
    pub pid: i32,
    pub number: i32,
    pub inode: u64,
    pub to: SocketAddr,
    pub family: AddressFamily,
}
