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
        let (config, _skipped) = resolv_conf::Config::parse_with_errors(&read("/etc/resolv.conf"));
        let mut search = Vec::from_iter(config.get_last_search_or_domain().cloned());
        if let Ok(domains) = std::env::var("LOCALDOMAIN") {
            search = domains.split_whitespace().map(str::to_ascii_lowercase).collect();
        }
        let search = search.iter().map(|domain| domain.trim_end_matches('.').to_owned());
        Self {
            nameserver: config.nameservers.first().map_or(Ipv4Addr::LOCALHOST.into(), Into::into),
            search: search.filter(|domain| !domain.is_empty()).collect(),
            ndots: config.ndots as usize,
        }
    }
}

fn read_hosts() -> HashMap<IpAddr, Vec<String>> {
    let mut hosts: HashMap<_, Vec<_>> = HashMap::new();
    for line in String::from_utf8_lossy(&read("/etc/hosts")).lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        // Block lists give thousands of names the address 0.0.0.0.
        if let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>)
            && !address.is_unspecified()
        {
            let names = words.filter(|name| *name != "localhost");
            hosts.entry(address).or_default().extend(names.map(str::to_owned));
        }
    }
    hosts
}

/// In lower case. A missing file is empty.
fn read(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap_or_default().to_ascii_lowercase()
}
