//! Hosts, addresses and Unix sockets.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use reins_model::{Endpoint, Verdict, wildcard};

use super::{Anchors, PathPattern};

const ALL_PORTS: RangeInclusive<u16> = 0..=u16::MAX;

#[derive(Clone, Debug)]
pub enum DestinationPattern {
    Name { name: String, ports: RangeInclusive<u16> },
    Network { network: IpNet, ports: RangeInclusive<u16> },
    Unix(PathPattern),
    Abstract(String),
}

impl DestinationPattern {
    pub fn parse(text: &str, anchors: &Anchors, verdict: Verdict) -> Result<Self, String> {
        if let Some(socket) = text.strip_prefix("unix:") {
            return match socket.strip_prefix('@') {
                Some(name) => Ok(Self::Abstract(name.to_owned())),
                None => PathPattern::parse(socket, anchors, verdict).map(Self::Unix),
            };
        }
        if text.contains("://") {
            return Err("expected HOST or HOST:PORT, not a URL".into());
        }
        let (host, ports) = match text.rsplit_once(':') {
            Some((host, ports)) if host.ends_with(']') || !host.contains(':') => {
                (host, parse_ports(ports)?)
            }
            _ => (text, ALL_PORTS),
        };
        let bare = host.replace(['[', ']'], "");
        if let Ok(network) = bare.parse().or_else(|_| bare.parse::<IpAddr>().map(IpNet::from)) {
            return Ok(Self::Network { network, ports });
        }
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._*".contains(&byte);
        if host.is_empty() || !host.bytes().all(is_name) {
            return Err(format!("`{host}` is not a host name, an address or a CIDR block"));
        }
        if parse_ports(host).is_ok() && host != "*" {
            return Err(format!("a port needs a host; write `localhost:{host}` or `*:{host}`"));
        }
        if is_address_with_wildcard(host) {
            return Err(
                "`*` matches names, not addresses; write a CIDR block such as 10.0.0.0/8".into()
            );
        }
        if host.starts_with('.') {
            return Err(format!("for the names under a domain, write `*{host}`"));
        }
        Ok(Self::Name { name: host.trim_end_matches('.').to_ascii_lowercase(), ports })
    }

    /// A port on which it covers a host name.
    pub fn port_for(&self, host: &str) -> Option<u16> {
        match self {
            Self::Name { name, ports } if wildcard(name, host) => {
                Some(443.clamp(*ports.start(), *ports.end()))
            }
            _ => None,
        }
    }

    pub fn matches(&self, endpoint: &Endpoint<'_>) -> bool {
        match (self, endpoint) {
            (Self::Name { name: wanted, ports }, Endpoint::Inet { address, name, .. }) => {
                let is_localhost = wanted == "localhost" && address.ip().is_loopback();
                let is_named = name.is_some_and(|name| wildcard(wanted, name));
                ports.contains(&address.port()) && (wanted == "*" || is_localhost || is_named)
            }
            (Self::Network { network, ports }, Endpoint::Inet { address, .. }) => {
                ports.contains(&address.port()) && network.contains(&address.ip())
            }
            (Self::Unix(pattern), Endpoint::Unix(path)) => pattern.matches(path),
            (Self::Abstract(pattern), Endpoint::Abstract(name)) => wildcard(pattern, name),
            _ => false,
        }
    }
}

fn is_address_with_wildcard(host: &str) -> bool {
    let is_numeric = host.bytes().all(|byte| byte.is_ascii_digit() || b".*".contains(&byte));
    is_numeric && host.contains(".*") && !host.starts_with('*')
}

/// `443`, `8000-8999` or `*`.
fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    if text == "*" {
        return Ok(ALL_PORTS);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(format!("`{text}` is not a port, or a range such as 8000-8999")),
    }
}

/// A list of destinations in a policy, in the syntax of `connect` rules.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Hosts(Vec<DestinationPattern>);

impl Hosts {
    /// Whether any of them matches.
    pub fn cover(&self, to: &Endpoint<'_>) -> bool {
        self.0.iter().any(|pattern| pattern.matches(to))
    }
}

impl TryFrom<Vec<String>> for Hosts {
    type Error = String;

    fn try_from(texts: Vec<String>) -> Result<Self, String> {
        let anchors = Anchors { home: "/".into(), base: "/".into() };
        texts
            .iter()
            .map(|text| DestinationPattern::parse(text, &anchors, Verdict::Allow))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use reins_model::Transport;

    #[test]
    fn hosts_and_addresses() {
        let anchors = Anchors { home: "/h".into(), base: "/w".into() };
        for (pattern, address, name, expected) in [
            ("*.example.com", "192.0.2.1:1", Some("a.b.example.com"), true),
            ("*.example.com", "192.0.2.1:1", Some("example.com"), false),
            ("Example.com.:443", "192.0.2.1:443", Some("example.com"), true),
            ("example.com:443", "192.0.2.1:80", Some("example.com"), false),
            ("10.0.0.0/8:22", "10.1.2.3:22", None, true),
            ("localhost:80-90", "127.0.0.1:90", None, true),
            ("localhost:80-90", "127.0.0.1:91", None, false),
            ("[::1]:80", "[::1]:80", None, true),
            ("fe80::/10", "[fe80::1]:80", None, true),
            ("localhost:5432", "127.0.0.1:5432", None, true),
        ] {
            let to = Endpoint::Inet {
                address: address.parse().unwrap(),
                name,
                transport: Transport::Tcp,
            };
            let parsed = DestinationPattern::parse(pattern, &anchors, Verdict::Allow).unwrap();
            assert_eq!(parsed.matches(&to), expected, "{pattern} on {address}");
        }
        for bad in [
            "https://example.com",
            "example.com:http",
            "10.0.0.0/40",
            "a b",
            "10.0.*",
            ".example.com",
            "a:9-1",
            "6379",
            "8000-8999",
        ] {
            assert!(DestinationPattern::parse(bad, &anchors, Verdict::Allow).is_err(), "{bad}");
        }
    }
}
