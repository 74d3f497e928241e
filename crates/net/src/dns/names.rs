//! Which name each address was given out for.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::message::Code;
use crate::dial::is_surprising;
use crate::{Gate, Network};

/// From 198.18.0.0/15, which is set aside for testing, and from a private IPv6 block.
pub const FIRST_PLACEHOLDER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const FIRST_PLACEHOLDER_6: Ipv6Addr = Ipv6Addr::new(0xfd72, 0x6569, 0x6e73, 0, 0, 0, 0, 1);
const MOST_NAMES: usize = 100_000;
/// Long enough for a client's A and AAAA queries, and its connection, to share one look-up.
const FRESH: Duration = Duration::from_secs(5);

fn placeholder_number(address: IpAddr) -> Option<usize> {
    let number = match address {
        IpAddr::V4(ip) => ip.to_bits().wrapping_sub(FIRST_PLACEHOLDER.to_bits()).into(),
        IpAddr::V6(ip) => ip.to_bits().wrapping_sub(FIRST_PLACEHOLDER_6.to_bits()),
    };
    (number < MOST_NAMES as u128).then_some(number as usize)
}

/// Whether an address is one of those that only stand for a name.
pub fn is_placeholder(address: IpAddr) -> bool {
    placeholder_number(address).is_some()
}

/// The lines of a file in /etc, as words.
fn table(path: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path).unwrap_or_default().to_ascii_lowercase();
    text.lines()
        .map(|line| {
            line.split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned)
                .collect()
        })
        .collect()
}

static HOSTS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| table("/etc/hosts"));
static SETTINGS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| table("/etc/resolv.conf"));

fn settings(key: &str) -> impl Iterator<Item = &'static String> {
    SETTINGS
        .iter()
        .filter(move |line| line.first().is_some_and(|first| first == key))
        .flat_map(|line| &line[1..])
}

#[derive(Default)]
pub struct Resolver(Mutex<Names>);

#[derive(Default)]
struct Names {
    numbered: Vec<String>,
    numbers: HashMap<String, usize>,
    real: HashMap<IpAddr, String>,
    recent: HashMap<String, (Instant, Vec<IpAddr>)>,
    missing: HashSet<String>,
}

impl Resolver {
    pub fn nameserver(&self) -> SocketAddr {
        (
            settings("nameserver")
                .find_map(|address| address.parse().ok())
                .unwrap_or(IpAddr::from(Ipv4Addr::LOCALHOST)),
            53,
        )
            .into()
    }

    pub fn name_of(&self, address: IpAddr, gate: &dyn Gate) -> Option<String> {
        let names = self.0.lock();
        if let Some(name) = placeholder_number(address)
            .map_or_else(|| names.real.get(&address), |number| names.numbered.get(number))
        {
            return Some(name.clone());
        }
        drop(names);
        // A name in /etc/hosts is resolved without a query.
        let lines = HOSTS
            .iter()
            .filter(|line| line.first().is_some_and(|first| first.parse() == Ok(address)));
        lines
            .flat_map(|line| &line[1..])
            .find(|name| *name != "localhost" && gate.allows_name(name))
            .cloned()
    }

    /// Asks the system's resolver.
    pub fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Some((_, addresses)) =
            self.0.lock().recent.get(name).filter(|(at, _)| at.elapsed() < FRESH)
        {
            return Ok(addresses.clone());
        }
        let addresses: Vec<_> =
            (name, 0).to_socket_addrs()?.map(|address| address.ip().to_canonical()).collect();
        let recent = &mut self.0.lock().recent;
        recent.retain(|_, (at, _)| at.elapsed() < FRESH);
        recent.insert(name.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }

    /// The name that the program asked for, before its resolver tried a search domain on it.
    fn as_typed<'a>(&self, name: &'a str) -> &'a str {
        let least_dots = settings("options")
            .find_map(|option| option.strip_prefix("ndots:")?.parse().ok())
            .unwrap_or(1);
        let stems = settings("search").chain(settings("domain")).filter_map(|domain| {
            name.strip_suffix(domain.trim_end_matches('.'))?.strip_suffix('.')
        });
        let was_searched = |stem: &&str| {
            (1..least_dots).contains(&stem.matches('.').count())
                || self.0.lock().missing.contains(*stem)
        };
        stems.filter(was_searched).min_by_key(|stem| stem.len()).unwrap_or(name)
    }

    pub(super) fn addresses_for(
        &self,
        asked: &str,
        network: &Network,
    ) -> Result<Vec<IpAddr>, Code> {
        let name = self.as_typed(asked);
        if name == "localhost" || name.ends_with(".localhost") {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        // Behind a proxy, the proxy resolves names, and this machine may be unable to.
        let is_forwarded =
            network.gate.allows_name(name) && network.dialer.proxy_for(name, 443).is_none();
        let (number, is_new) = self.number(name)?;
        if is_new {
            network.gate.looked_up(name, is_forwarded);
        }
        let real = match is_forwarded.then(|| self.resolve(name)).transpose() {
            Ok(real) => real.unwrap_or_default(),
            Err(error) if error.to_string().contains("emporary") => return Err(Code::Failure),
            Err(_) => {
                self.0.lock().missing.insert(name.to_owned());
                return Err(Code::NoSuchName);
            }
        };
        // Some programs reject the placeholder range, so real addresses are given where they can
        // stand for this name alone.
        let mut names = self.0.lock();
        let is_free = |address: &IpAddr| {
            !is_surprising(name, *address)
                && !is_placeholder(*address)
                && names.real.get(address).is_none_or(|owner| owner == name)
        };
        if !real.is_empty() && real.iter().all(is_free) && names.real.len() < MOST_NAMES {
            names.real.extend(real.iter().map(|address| (*address, name.to_owned())));
            return Ok(real);
        }
        Ok(vec![
            Ipv4Addr::from_bits(FIRST_PLACEHOLDER.to_bits() + number as u32).into(),
            Ipv6Addr::from_bits(FIRST_PLACEHOLDER_6.to_bits() + number as u128).into(),
        ])
    }

    /// A name's number, and whether it has only now been given one.
    fn number(&self, name: &str) -> Result<(usize, bool), Code> {
        let mut names = self.0.lock();
        match (names.numbers.get(name), names.numbered.len()) {
            (Some(number), _) => Ok((*number, false)),
            (None, MOST_NAMES) => Err(Code::Failure),
            (None, number) => {
                names.numbered.push(name.to_owned());
                names.numbers.insert(name.to_owned(), number);
                Ok((number, true))
            }
        }
    }
}
