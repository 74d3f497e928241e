//! Makes the guest's loopback and the host's seem one. The guest's servers are reported to the
//! host, and a connection to a port on which nothing listens here is sent there.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::Duration;

use reins_session::frame::Sender;
use reins_sys::LogError;
use rustix::net::{SocketType, sockopt};

use super::call::{Call, Outcome};
use super::network::GATEWAY;
use crate::messages::{Event, MAX_SERVERS};

/// Time for a trapped `listen` to take effect.
const LISTEN_DELAY: Duration = Duration::from_millis(20);
/// `close` is not trapped, so servers that have gone are found by looking.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Performs a `connect` that is meant for the host. `None` for any other.
pub fn connect(call: &Call<'_>) -> Option<Outcome> {
    let [number, address, length, ..] = call.notification.args;
    let mut raw = vec![0; (length as usize).min(size_of::<libc::sockaddr_in6>())];
    reins_sys::memory::read(call.notification.tid, address, &mut raw).ok()?;
    let port = u16::from_be_bytes(*raw.get(2..)?.first_chunk()?);
    let ip = ipv4_address_in(&mut raw)?;
    if *ip != Ipv4Addr::LOCALHOST.octets() && *ip != Ipv4Addr::UNSPECIFIED.octets() {
        return None;
    }
    let socket = call.descriptor(number as i32)?;
    // A container has a loopback of its own.
    let network = |entry: &str| fs::read_link(entry).ok();
    if sockopt::socket_type(&socket) != Ok(SocketType::STREAM)
        || network(&call.entry("ns/net")) != network("/proc/self/ns/net")
        || servers().iter().any(|server| server.port() == port)
    {
        return None;
    }
    *ip = GATEWAY.octets();
    Some(Outcome::Return(reins_sys::socket::connect(socket.as_fd(), &raw)))
}

/// The IPv4 address in a `sockaddr_in`, or the one that a `sockaddr_in6` maps.
fn ipv4_address_in(raw: &mut [u8]) -> Option<&mut [u8; 4]> {
    let mapped = Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().octets();
    let offset = match i32::from(u16::from_ne_bytes(*raw.first_chunk()?)) {
        libc::AF_INET => 4,
        libc::AF_INET6 if raw.get(8..20)? == &mapped[..12] => 20,
        _ => return None,
    };
    raw.get_mut(offset..)?.first_chunk_mut()
}

/// Tells the host whenever the guest's servers change.
pub struct ServerWatch(mpsc::Sender<()>);

impl ServerWatch {
    pub fn start(events: Sender) -> Self {
        let (wake, woken) = mpsc::channel();
        std::thread::spawn(move || {
            let mut known = BTreeSet::new();
            let mut may_change = false;
            loop {
                let timeout = if may_change { POLL_INTERVAL } else { Duration::MAX };
                let is_woken = woken.recv_timeout(timeout).is_ok();
                std::thread::sleep(LISTEN_DELAY);
                let found = BTreeSet::from_iter(servers().into_iter().take(MAX_SERVERS));
                may_change = is_woken || !found.is_empty();
                if found != known {
                    events.message(&Event::Servers(found.clone())).log_error("report servers");
                    known = found;
                }
            }
        });
        Self(wake)
    }

    pub fn look_soon(&self) {
        self.0.send(()).log_error("look for servers");
    }
}

fn servers() -> BTreeSet<SocketAddr> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let listening = sockets.filter(|socket| socket.state == procfs::net::TcpState::Listen);
    let addresses = listening.map(|socket| socket.local_address);
    addresses.map(|address| (address.ip().to_canonical(), address.port()).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machines_servers_are_found() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert!(servers().contains(&listener.local_addr().unwrap()));
        assert!(!servers().contains(&client.local_addr().unwrap()));
    }
}
