//! Chooses how to reach a server: directly, or through the user's own proxy.

use std::collections::HashMap;
use std::net::IpAddr;

use parking_lot::Mutex;

use crate::destination::Destination;
use crate::proxy_settings::{Proxy, ProxySettings};

const MAX_REMEMBERED: usize = 10_000;
/// Names that are meant to have private addresses.
const PRIVATE_ENDINGS: [&str; 6] =
    [".internal", ".local", ".lan", ".corp", ".home.arpa", ".ts.net"];

/// What a connection carries, which decides whether the user's proxy applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Http,
    Https,
    Other,
}

impl Traffic {
    pub fn usual_on(port: u16) -> Self {
        match port {
            80 | 8080 => Self::Http,
            443 | 8443 => Self::Https,
            _ => Self::Other,
        }
    }
}

/// How a server is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Via {
    Direct,
    /// Through the proxy, with `CONNECT`.
    Tunnel(Proxy),
    /// By putting each request to the proxy.
    Forward(Proxy),
}

pub struct Dialer {
    proxies: ProxySettings,
    /// The servers that have been reached, and how.
    reached: Mutex<HashMap<String, Via>>,
}

impl Dialer {
    pub fn new(proxies: ProxySettings) -> Self {
        Self { proxies, reached: Mutex::default() }
    }

    pub fn has_reached(&self, to: &Destination) -> bool {
        self.reached.lock().contains_key(&to.endpoint().to_string())
    }

    /// Whether HTTPS to a name goes through the proxy, which then resolves it.
    pub fn proxies_name(&self, name: &str) -> bool {
        self.proxies.https.is_some() && !self.proxies.is_exempt(name, 443)
    }

    /// Web traffic goes through the proxy on any port. So does anything on the port of HTTPS, since
    /// that is how ssh and others get out of a closed network.
    pub fn via(&self, to: &Destination, traffic: Traffic) -> Via {
        let is_https = traffic == Traffic::Https || Traffic::usual_on(to.port()) == Traffic::Https;
        let via = match traffic {
            Traffic::Http => self.proxies.http.clone().map(Via::Forward),
            _ if is_https => self.proxies.https.clone().map(Via::Tunnel),
            _ => None,
        };
        match via {
            Some(via) if !to.is_loopback() && !self.proxies.is_exempt(&to.host(), to.port()) => via,
            _ => Via::Direct,
        }
    }

    /// The way to a server before the client has said anything, if it can be told.
    pub fn likely_way(&self, to: &Destination) -> Option<Via> {
        if let Some(via) = self.reached.lock().get(&to.endpoint().to_string()) {
            return Some(via.clone());
        }
        let usual = Traffic::usual_on(to.port());
        let is_direct = |traffic| self.via(to, traffic) == Via::Direct;
        let is_known =
            usual != Traffic::Other || is_direct(Traffic::Http) && is_direct(Traffic::Https);
        is_known.then(|| self.via(to, usual))
    }

    pub fn note_reached(&self, to: &Destination, via: &Via) {
        let mut reached = self.reached.lock();
        if reached.len() < MAX_REMEMBERED {
            reached.insert(to.endpoint().to_string(), via.clone());
        }
    }
}

/// Whether a name leads somewhere that allowing it did not mean, as in DNS rebinding.
pub fn is_surprising(name: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    };
    let is_private = match address {
        // With the shared address space, 100.64.0.0/10.
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    };
    let may_be_private =
        !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    is_local || is_private && !may_be_private
}
