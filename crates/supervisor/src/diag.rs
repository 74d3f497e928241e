//! Asks the kernel about this machine's sockets and routes, as `ss` does (`NETLINK_SOCK_DIAG`).

use std::net::{IpAddr, Ipv6Addr, SocketAddr, UdpSocket};

use reins_model::Transport;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const STATE_LISTEN: u32 = 1 << 10;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_SIZE: usize = 16;
const REQUEST_SIZE: usize = 56;
const MESSAGE_SIZE: usize = 72;

/// A socket that takes what is sent to some port.
pub struct BoundSocket {
    pub ip: IpAddr,
    pub inode: u64,
}

/// The address that this machine would use to reach `to`. Sends nothing.
pub fn source_for(to: SocketAddr) -> Result<IpAddr> {
    let any: IpAddr = if to.is_ipv4() { [0; 4].into() } else { [0; 16].into() };
    let source = UdpSocket::bind((any, 0))
        .and_then(|probe| probe.connect(to).and_then(|()| probe.local_addr()));
    match source {
        Ok(source) => Ok(source.ip()),
        Err(error) => Err(Errno::from_io_error(&error).unwrap_or(Errno::NETUNREACH)),
    }
}

/// Whether `address` is one of this machine's own.
pub fn is_local(address: SocketAddr) -> bool {
    let ip = address.ip();
    ip.is_loopback() || ip.is_unspecified() || source_for(address) == Ok(ip)
}

/// Every socket of this machine that takes what is sent to `port`.
pub fn bound_to(port: u16, transport: Transport) -> Result<Vec<BoundSocket>> {
    let protocol = Some(net::netlink::SOCK_DIAG);
    let link = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        protocol,
    )?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    for family in [libc::AF_INET, libc::AF_INET6] {
        rustix::io::write(&link, &dump_request(family, transport, port))?;
        loop {
            let count = rustix::io::read(&link, &mut buffer[..])?;
            let is_last = parse_batch(&buffer[..count], port, &mut found).ok_or(Errno::PROTO)?;
            if is_last {
                break;
            }
        }
    }
    Ok(found)
}

/// An `nlmsghdr`, then an `inet_diag_req_v2` that names the source port.
fn dump_request(family: i32, transport: Transport, port: u16) -> Vec<u8> {
    let (protocol, states) = match transport {
        Transport::Tcp => (libc::IPPROTO_TCP, STATE_LISTEN),
        Transport::Udp => (libc::IPPROTO_UDP, u32::MAX),
    };
    let mut request = Vec::new();
    request.extend(((HEADER_SIZE + REQUEST_SIZE) as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER_SIZE, 0);
    request.extend([family as u8, protocol as u8, 0, 0]);
    request.extend(states.to_ne_bytes());
    request.extend(port.to_be_bytes());
    request.resize(HEADER_SIZE + REQUEST_SIZE, 0);
    request
}

/// Reads a batch of `inet_diag_msg`, and returns whether it was the last.
fn parse_batch(mut bytes: &[u8], port: u16, found: &mut Vec<BoundSocket>) -> Option<bool> {
    while let Some(length) = bytes.first_chunk() {
        let length = u32::from_ne_bytes(*length) as usize;
        let (header, body) = bytes.get(..length.max(HEADER_SIZE + 4))?.split_at(HEADER_SIZE);
        match i32::from(u16::from_ne_bytes([header[4], header[5]])) {
            libc::NLMSG_DONE if body[..4] == [0; 4] => return Some(true),
            libc::NLMSG_DONE | libc::NLMSG_ERROR => return None,
            _ => {}
        }
        let body = body.get(..MESSAGE_SIZE)?;
        let ip: IpAddr = match i32::from(body[0]) {
            libc::AF_INET => (*body[8..].first_chunk::<4>()?).into(),
            _ => Ipv6Addr::from(*body[8..].first_chunk::<16>()?).to_canonical(),
        };
        if body[4..6] == port.to_be_bytes() {
            found.push(BoundSocket { ip, inode: u32::from_ne_bytes(*body.last_chunk()?).into() });
        }
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(false)
}
