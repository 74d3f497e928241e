//! A host and port, as typed or as part of a URL.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;

use crate::{Endpoint, Transport};

/// The first address that stands for a host name which has not been looked up. Agents' web tools
/// refuse private and reserved addresses, so it is in a public block that has no public services.
pub const FIRST_PLACEHOLDER: Ipv4Addr = Ipv4Addr::new(28, 186, 0, 1);
const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// One host, by name or address, and a port. It parses from `HOST:PORT`, or `HOST` for port 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    /// A name in lower case, or an address without brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl HostPort {
    /// The server of an HTTP or HTTPS URL, whose scheme may have a prefix such as `sparse+`.
    pub fn from_url(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let default_port = match uri.scheme_str()?.rsplit('+').next()? {
            "http" => HTTP_PORT,
            "https" => HTTPS_PORT,
            _ => return None,
        };
        Self::from_authority(uri.authority()?, default_port)
    }

    fn from_authority(authority: &Authority, default_port: u16) -> Option<Self> {
        // `Authority::port` does not tell a missing port from a bad one.
        let port = if authority.as_str().ends_with(authority.host()) {
            default_port
        } else {
            authority.port_u16()?
        };
        let host = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
        let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
        if host.is_empty() || !host.bytes().all(is_valid) {
            return None;
        }
        Some(Self { host: host.to_ascii_lowercase(), port })
    }

    /// Whether a TCP connection to `to` goes there.
    pub fn is(&self, to: &Endpoint<'_>) -> bool {
        let Endpoint::Inet { address, name, transport: Transport::Tcp } = *to else { return false };
        let is_named =
            name == Some(&self.host) || self.host == "localhost" && address.ip().is_loopback();
        self.port == address.port() && (is_named || self.host.parse() == Ok(address.ip()))
    }

    /// The TCP endpoint that a run would connect to. No name is looked up.
    pub fn endpoint(&self) -> Endpoint<'_> {
        let (ip, name) = match self.host.parse::<IpAddr>() {
            Ok(ip) => (ip.to_canonical(), None),
            Err(_) if self.host == "localhost" => (Ipv4Addr::LOCALHOST.into(), Some("localhost")),
            Err(_) => (FIRST_PLACEHOLDER.into(), Some(self.host.as_str())),
        };
        Endpoint::Inet { address: SocketAddr::new(ip, self.port), name, transport: Transport::Tcp }
    }
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.parse::<IpAddr>().is_ok() {
            return Ok(Self { host: text.to_owned(), port: HTTPS_PORT });
        }
        let authority = text.parse::<Authority>().ok();
        let parsed = authority.and_then(|authority| Self::from_authority(&authority, HTTPS_PORT));
        parsed.ok_or_else(|| format!("`{text}` is not HOST, HOST:PORT or unix:PATH"))
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]:{}", self.host, self.port)
        } else {
            write!(out, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls() {
        for (url, expected) in [
            ("https://me:pw@Example.test/a?b", Some("example.test:443")),
            ("sparse+http://example.test:8080/", Some("example.test:8080")),
            ("http://[::1]", Some("[::1]:80")),
            ("https://*.test/", None),
            ("https://${HOST}/", None),
            ("file:///srv/wheels", None),
        ] {
            assert_eq!(
                HostPort::from_url(url).map(|host| host.to_string()).as_deref(),
                expected,
                "{url}"
            );
        }
    }

    #[test]
    fn typed_hosts() {
        for (text, expected) in [
            ("example.test.", Some("example.test:443")),
            ("[::1]:22", Some("[::1]:22")),
            ("::1", Some("[::1]:443")),
            ("example.test:http", None),
            ("example.test:99999", None),
            ("https://example.test", None),
        ] {
            let parsed = text.parse::<HostPort>().ok();
            assert_eq!(parsed.map(|host| host.to_string()).as_deref(), expected, "{text}");
        }
    }
}
