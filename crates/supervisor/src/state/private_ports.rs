//! `--private-ports`: the real port behind each TCP port that the run asked for.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// Below the kernel's ephemeral ports, so that no client takes one while its server restarts.
const REAL_PORTS: Range<u16> = 20_000..30_000;
pub const MAX_PRIVATE_PORTS: usize = 1000;

#[derive(Default)]
pub struct PrivatePorts {
    /// By the port that the run asked for. An entry lasts until the run ends.
    mappings: Mutex<HashMap<u16, Mapping>>,
    /// The ports that the kernel chose for the run. Its programs know them as they are.
    ephemeral: Mutex<HashSet<u16>>,
}

struct Mapping {
    real: u16,
    has_listened: bool,
    /// Keeps other runs from choosing the same real port.
    _claim: OwnedFd,
}

impl PrivatePorts {
    /// The real port to bind in place of `asked`. It is chosen at the first call.
    pub fn assign(&self, asked: u16) -> Result<u16> {
        let mut mappings = self.mappings.lock();
        if let Some(mapping) = mappings.get(&asked) {
            return Ok(mapping.real);
        }
        if mappings.len() >= MAX_PRIVATE_PORTS {
            return Err(Errno::ADDRNOTAVAIL);
        }
        let mapping = candidates(asked).find_map(Mapping::claim).ok_or(Errno::ADDRNOTAVAIL)?;
        let real = mapping.real;
        mappings.insert(asked, mapping);
        Ok(real)
    }

    /// The real port, if a server of the run listens on `asked` or has done so.
    pub fn real_port_of_server(&self, asked: u16) -> Option<u16> {
        let mappings = self.mappings.lock();
        mappings.get(&asked).filter(|mapping| mapping.has_listened).map(|mapping| mapping.real)
    }

    /// The port that the run asked for, if it was given `real` in its place.
    pub fn asked_port(&self, real: u16) -> Option<u16> {
        let mappings = self.mappings.lock();
        mappings.iter().find(|(_, mapping)| mapping.real == real).map(|(asked, _)| *asked)
    }

    /// Notes a server on `asked`. Returns whether it is the run's first there.
    pub fn note_listening(&self, asked: u16) -> bool {
        let mut mappings = self.mappings.lock();
        let Some(mapping) = mappings.get_mut(&asked) else { return false };
        !std::mem::replace(&mut mapping.has_listened, true)
    }

    pub fn note_ephemeral(&self, port: u16) {
        self.ephemeral.lock().insert(port);
    }

    pub fn is_ephemeral(&self, port: u16) -> bool {
        self.ephemeral.lock().contains(&port)
    }
}

impl Mapping {
    /// `None` if another run has claimed the port, or any socket has it.
    fn claim(real: u16) -> Option<Self> {
        let name = SocketAddrUnix::new_abstract_name(format!("reins-port-{real}").as_bytes());
        let claim = stream_socket(AddressFamily::UNIX).ok()?;
        net::bind(&claim, &name.ok()?).ok()?;
        let is_free = !is_in_use(AddressFamily::INET, (Ipv4Addr::UNSPECIFIED, real).into())
            && !is_in_use(AddressFamily::INET6, (Ipv6Addr::UNSPECIFIED, real).into());
        is_free.then_some(Self { real, has_listened: false, _claim: claim })
    }
}

/// Starts with the port that ends as `asked` does, such as 23000 for 3000.
fn candidates(asked: u16) -> impl Iterator<Item = u16> {
    let first = REAL_PORTS.start + asked % (REAL_PORTS.end - REAL_PORTS.start);
    (first..REAL_PORTS.end).chain(REAL_PORTS.start..first)
}

fn is_in_use(family: AddressFamily, address: SocketAddr) -> bool {
    stream_socket(family).and_then(|probe| net::bind(probe, &address)) == Err(Errno::ADDRINUSE)
}

fn stream_socket(family: AddressFamily) -> Result<OwnedFd> {
    net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}
