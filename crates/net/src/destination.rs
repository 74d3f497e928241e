//! Where a connection is going.

use std::net::SocketAddr;
use std::path::PathBuf;

use reins_model::{Endpoint, Transport};

/// Where a connection is going.
#[derive(Clone, Debug)]
pub enum Destination {
    /// An address, which is a placeholder if the name has not been resolved.
    Inet {
        /// The address that the run gave.
        address: SocketAddr,
        /// The name that it looked up to get the address.
        name: Option<String>,
    },
    /// A Unix socket.
    Unix(PathBuf),
}

impl Destination {
    /// The destination as the policy judges it.
    pub fn endpoint(&self) -> Endpoint<'_> {
        match self {
            Self::Inet { address, name } => Endpoint::Inet {
                address: *address,
                name: name.as_deref(),
                transport: Transport::Tcp,
            },
            Self::Unix(path) => Endpoint::Unix(path),
        }
    }

    /// Its name, or else its address as a URL spells it.
    pub(crate) fn host(&self) -> String {
        match self {
            Self::Inet { name: Some(name), .. } => name.clone(),
            Self::Inet { address: SocketAddr::V6(address), .. } => format!("[{}]", address.ip()),
            Self::Inet { address, .. } => address.ip().to_string(),
            Self::Unix(_) => "localhost".into(),
        }
    }

    /// For a Unix socket, the number that ends its name, as in `.s.PGSQL.5432`, or else 0.
    pub(crate) fn port(&self) -> u16 {
        match self {
            Self::Inet { address, .. } => address.port(),
            Self::Unix(path) => {
                path.extension().and_then(|port| port.to_str()?.parse().ok()).unwrap_or(0)
            }
        }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        matches!(self, Self::Inet { address, .. } if address.ip().is_loopback())
    }

    pub(crate) fn is_named(&self) -> bool {
        matches!(self, Self::Inet { name: Some(_), .. })
    }
}

/// An IPv6 address without the brackets that a URL puts round it.
pub fn bare_host(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}
