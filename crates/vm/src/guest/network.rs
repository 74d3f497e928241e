//! The guest's place in QEMU's user-mode network, set over netlink.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// QEMU's fixed addresses. A connection to the gateway is one to the host's loopback.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 3);
const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
const PREFIX_LENGTH: u8 = 24;

const INET: u8 = libc::AF_INET as u8;
const HEADER_BYTES: usize = 16;

pub fn configure() -> io::Result<()> {
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let loopback = net::netdevice::name_to_index(&socket, "lo")?;
    let ethernet = net::netdevice::name_to_index(&socket, "eth0")?;
    for index in [loopback, ethernet] {
        // struct ifinfomsg: family and type, index, flags, and the flags to change.
        let up = libc::IFF_UP as u32;
        request(
            &socket,
            libc::RTM_SETLINK,
            [0, index, up, up].map(u32::to_ne_bytes).as_flattened(),
        )?;
    }

    // struct ifaddrmsg: family, prefix length, flags, scope and index.
    let address = [[INET, PREFIX_LENGTH, 0, libc::RT_SCOPE_UNIVERSE], ethernet.to_ne_bytes()];
    let local = attribute(libc::IFA_LOCAL, OWN_ADDRESS);
    request(&socket, libc::RTM_NEWADDR, &[address.as_flattened(), &local].concat())?;

    // struct rtmsg: family, two prefix lengths and type of service; the kind of route; flags.
    let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_UNIVERSE, libc::RTN_UNICAST];
    let route = [[INET, 0, 0, 0], kind, [0; 4]];
    let gateway = attribute(libc::RTA_GATEWAY, GATEWAY);
    request(&socket, libc::RTM_NEWROUTE, &[route.as_flattened(), &gateway].concat())
}

fn attribute(kind: u16, address: Ipv4Addr) -> Vec<u8> {
    const LENGTH: u16 = 8;
    [&LENGTH.to_ne_bytes()[..], &kind.to_ne_bytes(), &address.octets()].concat()
}

fn request(socket: &OwnedFd, kind: u16, body: &[u8]) -> io::Result<()> {
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let message = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
    net::send(socket, &message, SendFlags::empty())?;

    // The acknowledgement is a header, and then a negated errno.
    let mut reply = [[0; 4]; 64];
    net::recv(socket, reply.as_flattened_mut(), RecvFlags::empty())?;
    match i32::from_ne_bytes(reply[HEADER_BYTES / 4]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
