//! Socket addresses as the kernel reads them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;

use crate::guard::Call;
use crate::socket::Socket;

/// The sizes of `sockaddr_storage` and `sockaddr_un`.
const MAX_LENGTH: i32 = 128;
const MAX_UNIX_LENGTH: usize = 110;

pub enum Address {
    Inet(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    /// Leads to no peer: it disconnects, asks for any name, or speaks to the kernel.
    Other,
}

/// Copies a `sockaddr` from the caller.
pub fn read(call: &Call<'_>, address: u64, length: i32) -> Result<Vec<u8>> {
    if (0..=MAX_LENGTH).contains(&length) {
        call.caller.read(address, length as usize)
    } else {
        Err(Errno::INVAL)
    }
}

/// Gives the caller a `sockaddr`: as much as it has room for, and then the whole length.
pub fn write(call: &Call<'_>, raw: &[u8], address: u64, length_at: u64) -> Result<()> {
    let room = i32::from_ne_bytes(call.caller.read_array(length_at)?);
    let room = usize::try_from(room).map_err(|_| Errno::INVAL)?;
    call.check_waiting()?;
    call.caller.write(address, &raw[..raw.len().min(room)])?;
    call.caller.write(length_at, &(raw.len() as u32).to_ne_bytes())
}

/// A copy of an IPv4 or IPv6 `sockaddr`, with another port.
pub fn with_port(raw: &[u8], port: u16) -> Vec<u8> {
    [&raw[..2], &port.to_be_bytes(), &raw[4..]].concat()
}

pub fn unix(path: &[u8]) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), path].concat()
}

/// An address as a socket of this family takes it.
pub fn inet(family: AddressFamily, address: SocketAddr) -> Vec<u8> {
    let head = |family: i32| [(family as u16).to_ne_bytes(), address.port().to_be_bytes()].concat();
    let six = |ip: Ipv6Addr| [&head(libc::AF_INET6)[..], &[0; 4], &ip.octets(), &[0; 4]].concat();
    match address.ip() {
        IpAddr::V4(ip) if family == AddressFamily::INET6 => six(ip.to_ipv6_mapped()),
        IpAddr::V4(ip) => [&head(libc::AF_INET)[..], &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => six(ip),
    }
}

fn field<const N: usize>(raw: &[u8], at: usize) -> Result<[u8; N]> {
    raw.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

impl Address {
    /// For `connect`, where an address of no family disconnects.
    pub fn parse_for_connect(socket: &Socket, raw: &[u8]) -> Result<Self> {
        match Self::parse(socket, raw) {
            Ok(Self::Inet(_)) | Err(Errno::INVAL) if raw.starts_with(&[0, 0]) => Ok(Self::Other),
            other => other,
        }
    }

    /// For `bind` and the sends, where IPv4 takes an address of no family as its own.
    pub fn parse(socket: &Socket, raw: &[u8]) -> Result<Self> {
        let family = AddressFamily::from_raw(u16::from_ne_bytes(field(raw, 0)?));
        let port = || field(raw, 2).map(u16::from_be_bytes);
        let is_ipv4 = family == AddressFamily::INET || family == AddressFamily::UNSPEC;
        match socket.family {
            AddressFamily::INET | AddressFamily::INET6 if family == AddressFamily::INET6 => {
                let scope = field(raw, 24).map_or(0, u32::from_ne_bytes);
                let address =
                    SocketAddrV6::new(Ipv6Addr::from(field::<16>(raw, 8)?), port()?, 0, scope);
                Ok(Self::Inet(match address.ip().to_canonical() {
                    IpAddr::V4(mapped) => (mapped, address.port()).into(),
                    IpAddr::V6(_) => address.into(),
                }))
            }
            AddressFamily::INET | AddressFamily::INET6 if is_ipv4 => {
                field::<16>(raw, 0)?;
                Ok(Self::Inet((Ipv4Addr::from(field::<4>(raw, 4)?), port()?).into()))
            }
            AddressFamily::UNIX if family == AddressFamily::UNIX => match &raw[2..] {
                _ if raw.len() > MAX_UNIX_LENGTH => Err(Errno::INVAL),
                [] => Ok(Self::Other),
                [0, name @ ..] => Ok(Self::Abstract(name.to_vec())),
                path => Ok(Self::Path(
                    path.split(|&byte| byte == 0).next().unwrap_or_default().to_vec(),
                )),
            },
            // A netlink message for anyone but the kernel takes a capability that no run has.
            AddressFamily::INET
            | AddressFamily::INET6
            | AddressFamily::UNIX
            | AddressFamily::NETLINK => Ok(Self::Other),
            _ => Err(Errno::AFNOSUPPORT),
        }
    }
}

/// A `connect` or a send whose destination has yet to be judged.
pub struct Outgoing<'a> {
    pub call: &'a Call<'a>,
    pub socket: &'a Socket,
    /// The `sockaddr` that the caller gave.
    pub raw: &'a [u8],
    /// Whether the call sends a datagram, and does not merely connect.
    pub has_data: bool,
    /// Makes the call with a `sockaddr`.
    pub perform: &'a dyn Fn(&[u8]) -> Result<i64>,
}
