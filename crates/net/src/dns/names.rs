//! Which name each address was given out for.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dns_lookup::{LookupError, LookupErrorKind};
use parking_lot::Mutex;
use reins_model::{Endpoint, FIRST_PLACEHOLDER, Transport, Verdict};

use super::message::Code;
use super::system::{HOSTS, SETTINGS};
use crate::authorizer::{Authorizer, Lookup};
use crate::dial::{Dialer, is_surprising};

/// From the block of the former 6bone, which is neither private nor routed.
const FIRST_PLACEHOLDER_6: Ipv6Addr = Ipv6Addr::new(0x3ffe, 0x7265, 0x696e, 0, 0, 0, 0, 1);
const MAX_NAMES: usize = 100_000;
/// Long enough for a client's A and AAAA queries, and its connection, to share one look-up.
const CACHE_LIFETIME: Duration = Duration::from_secs(5);

/// Whether an address is one of those that only stand for a name.
pub fn is_placeholder(address: IpAddr) -> bool {
    placeholder_number(address).is_some()
}

fn placeholder_number(address: IpAddr) -> Option<usize> {
    let number = match address {
        IpAddr::V4(ip) => ip.to_bits().wrapping_sub(FIRST_PLACEHOLDER.to_bits()).into(),
        IpAddr::V6(ip) => ip.to_bits().wrapping_sub(FIRST_PLACEHOLDER_6.to_bits()),
    };
    (number < MAX_NAMES as u128).then_some(number as usize)
}

fn placeholders(number: usize) -> Vec<IpAddr> {
    vec![
        Ipv4Addr::from_bits(FIRST_PLACEHOLDER.to_bits() + number as u32).into(),
        Ipv6Addr::from_bits(FIRST_PLACEHOLDER_6.to_bits() + number as u128).into(),
    ]
}

/// The names of one address.
pub struct NamesOfAddress {
    /// The name that the resolver gave it out for.
    pub looked_up: Option<String>,
    /// Its names in /etc/hosts, which programs find without a query.
    pub listed: Vec<String>,
}

pub struct Resolver {
    pub authorizer: Arc<dyn Authorizer>,
    dialer: Arc<Dialer>,
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    /// By the number of their placeholder.
    numbered: Vec<String>,
    numbers: HashMap<String, usize>,
    /// The real addresses that have been given out.
    real: HashMap<IpAddr, String>,
    recent: HashMap<String, (Instant, Vec<IpAddr>)>,
    /// The names that a real resolver does not know.
    missing: HashSet<String>,
    /// The queries that were taken for a shorter name plus a search domain, each with that name.
    shortened: HashMap<String, String>,
}

impl Resolver {
    pub fn new(authorizer: Arc<dyn Authorizer>, dialer: Arc<Dialer>) -> Self {
        Self { authorizer, dialer, names: Mutex::default() }
    }

    pub fn names_of(&self, address: IpAddr) -> NamesOfAddress {
        let names = self.names.lock();
        let looked_up = match placeholder_number(address) {
            Some(number) => names.numbered.get(number),
            None => names.real.get(&address),
        };
        NamesOfAddress {
            looked_up: looked_up.cloned(),
            listed: HOSTS.get(&address).cloned().unwrap_or_default(),
        }
    }

    pub fn was_shortened(&self, long: &str, short: &str) -> bool {
        self.names.lock().shortened.get(long).is_some_and(|name| name == short)
    }

    /// Asks the system's resolver.
    pub fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        if let Some((at, addresses)) = self.names.lock().recent.get(name)
            && at.elapsed() < CACHE_LIFETIME
        {
            return Ok(addresses.clone());
        }
        let addresses: Vec<_> =
            dns_lookup::lookup_host(name)?.map(|address| address.to_canonical()).collect();
        let recent = &mut self.names.lock().recent;
        recent.retain(|_, (at, _)| at.elapsed() < CACHE_LIFETIME);
        recent.insert(name.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }

    /// The answer to an A or AAAA query.
    pub(super) fn addresses_for(&self, asked: &str) -> Result<Vec<IpAddr>, Code> {
        let name = self.as_typed(asked);
        if name == "localhost" || name.ends_with(".localhost") {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        // Behind a proxy, the proxy resolves names, and this machine may be unable to.
        let is_forwarded = self.authorizer.allows_name(name) && !self.dialer.proxies_name(name);
        let lookup = if is_forwarded { Lookup::Forwarded } else { Lookup::Placeholder };
        let number = self.number(name, || self.authorizer.record_lookup(name, lookup))?;
        if name != asked {
            self.names.lock().shortened.insert(asked.to_owned(), name.to_owned());
        }
        if !is_forwarded {
            return Ok(placeholders(number));
        }
        match self.resolve(name) {
            // A program may pass an address on, so real addresses are given if possible.
            Ok(real) if self.reserve(name, &real) => Ok(real),
            Ok(_) => Ok(placeholders(number)),
            Err(error)
                if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) =>
            {
                self.names.lock().missing.insert(name.to_owned());
                Err(Code::NoSuchName)
            }
            Err(_) => Err(Code::ServerFailure),
        }
    }

    /// The name that the program asked for, before its resolver added a search domain.
    ///
    /// A resolver moves on to the next domain only if a name does not exist, and a placeholder says
    /// that it does. So the search is left to the real resolver, once the short name is allowed.
    fn as_typed<'a>(&self, name: &'a str) -> &'a str {
        let is_missing = |name: &str| self.names.lock().missing.contains(name);
        let mut stems = Vec::new();
        for (index, domain) in SETTINGS.search.iter().enumerate() {
            let Some(stem) = name.strip_suffix(domain).and_then(|rest| rest.strip_suffix('.'))
            else {
                continue;
            };
            let mut earlier_tries =
                SETTINGS.search[..index].iter().map(|each| format!("{stem}.{each}"));
            let is_next_try = stem.matches('.').count() < SETTINGS.ndots
                && earlier_tries.all(|each| is_missing(&each));
            if is_missing(stem) || is_next_try {
                stems.push(stem);
            }
        }
        let Some(stem) = stems.into_iter().min_by_key(|stem| stem.len()) else { return name };
        // A short name cannot be told from one typed in full, so a rule about the full one prevails.
        let in_full = Endpoint::Inet {
            address: (FIRST_PLACEHOLDER, 443).into(),
            name: Some(name),
            transport: Transport::Tcp,
        };
        if self.authorizer.allows_name(name) || self.authorizer.preview(in_full) == Verdict::Deny {
            name
        } else {
            stem
        }
    }

    /// A name's number. A new name gets one only if `record` succeeds.
    fn number(
        &self,
        name: &str,
        record: impl FnOnce() -> Result<(), String>,
    ) -> Result<usize, Code> {
        let mut names = self.names.lock();
        if let Some(number) = names.numbers.get(name) {
            return Ok(*number);
        }
        let number = names.numbered.len();
        if number == MAX_NAMES || record().is_err() {
            return Err(Code::ServerFailure);
        }
        names.numbered.push(name.to_owned());
        names.numbers.insert(name.to_owned(), number);
        Ok(number)
    }

    /// Makes real addresses stand for `name` alone, and returns whether they can.
    fn reserve(&self, name: &str, addresses: &[IpAddr]) -> bool {
        let mut names = self.names.lock();
        let is_free = |address: &IpAddr| {
            !is_surprising(name, *address)
                && !is_placeholder(*address)
                && names.real.get(address).is_none_or(|owner| owner == name)
        };
        if addresses.is_empty() || !addresses.iter().all(is_free) || names.real.len() >= MAX_NAMES {
            return false;
        }
        names.real.extend(addresses.iter().map(|address| (*address, name.to_owned())));
        true
    }
}
