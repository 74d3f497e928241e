//! /etc/hosts and /etc/resolv.conf, each read once.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

pub static HOSTS: LazyLock<HashMap<IpAddr, Vec<String>>> = LazyLock::new(read_hosts);
pub static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::read);

pub struct Settings {
    pub nameserver: IpAddr,
    /// In the order in which a resolver tries them.
    pub search: Vec<String>,
    /// A name with fewer dots is tried with the search domains first.
    pub ndots: usize,
}

impl Settings {
    fn read() -> Self {
        let mut nameserver = None;
        let mut search = Vec::new();
        let mut ndots = 1;
        for line in lines("/etc/resolv.conf") {
            match line.split_first().map(|(key, values)| (key.as_str(), values)) {
                Some(("nameserver", [address, ..])) => {
                    nameserver = nameserver.or(address.parse().ok())
                }
                // The last of these lines wins.
                Some(("search" | "domain", domains)) => search = domains.to_vec(),
                Some(("options", options)) => {
                    let given = options
                        .iter()
                        .find_map(|option| option.strip_prefix("ndots:")?.parse().ok());
                    ndots = given.unwrap_or(ndots);
                }
                _ => {}
            }
        }
        if let Ok(domains) = std::env::var("LOCALDOMAIN") {
            search = domains.split_whitespace().map(str::to_ascii_lowercase).collect();
        }
        let search = search.iter().map(|domain| domain.trim_end_matches('.').to_owned());
        Self {
            nameserver: nameserver.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            search: search.filter(|domain| !domain.is_empty()).collect(),
            ndots,
        }
    }
}

fn read_hosts() -> HashMap<IpAddr, Vec<String>> {
    let mut hosts: HashMap<_, Vec<_>> = HashMap::new();
    for line in lines("/etc/hosts") {
        // Block lists give thousands of names the address 0.0.0.0.
        if let Some((address, names)) = line.split_first()
            && let Ok(address) = address.parse::<IpAddr>()
            && !address.is_unspecified()
        {
            let names = names.iter().filter(|name| *name != "localhost");
            hosts.entry(address).or_default().extend(names.cloned());
        }
    }
    hosts
}

/// The words of each line, in lower case and without comments.
fn lines(path: &str) -> Vec<Vec<String>> {
    let text = std::fs::read(path).unwrap_or_default().to_ascii_lowercase();
    let words = |line: &str| {
        line.split(['#', ';'])
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    };
    String::from_utf8_lossy(&text).lines().map(words).collect()
}
