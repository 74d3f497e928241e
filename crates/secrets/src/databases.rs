//! The database servers that a password is for: that of its URL, or that of the settings beside it.

use reins_model::table;

use crate::hosts::{HOSTS, Index};
use crate::{Secret, names, url};

/// The last word of the setting that holds a password, a host or a port.
const PASSWORD_WORDS: [&str; 5] = ["password", "pass", "passwd", "pwd", "pgpassword"];
const HOST_WORDS: [&str; 4] = ["host", "hostname", "server", "pghost"];
const PORT_WORDS: [&str; 2] = ["port", "pgport"];
/// Where a client goes if it is given no host, or the folder of a socket.
const DEFAULT_HOST: &str = "localhost";

impl Secret {
    /// Whether its setting is named as a password.
    pub fn is_password(&self) -> bool {
        ends_with_any(&self.field.name, &PASSWORD_WORDS)
    }
}

/// Each is `HOST:PORT`.
pub fn servers_of(secret: &Secret, index: &Index<'_>) -> Vec<String> {
    if secret.is_in_url {
        let around = index.text.get(secret.field.value.clone()).filter(|value| !value.is_empty());
        return servers_in_url(around.unwrap_or_default());
    }
    if !secret.is_password() {
        return Vec::new();
    }
    let beside = index.settings_beside(&secret.field);
    let setting = |words: &[&str]| {
        let found = beside.iter().find(|(name, _)| ends_with_any(name, words));
        found.map(|(_, value)| *value)
    };
    let host = setting(&HOST_WORDS);
    let in_urls = Vec::from_iter(beside.iter().flat_map(|(_, value)| servers_in_url(value)));
    if host.is_none() && !in_urls.is_empty() {
        return in_urls;
    }
    let mut words = names::words(&secret.field.key);
    words.extend(names::words(&index.path.file_name().unwrap_or_default().to_string_lossy()));
    let usual = usual_ports(&words);
    if usual.is_empty() {
        return Vec::new();
    }
    let ports = setting(&PORT_WORDS).map_or(usual, |port| vec![port]);
    with_ports(host.unwrap_or(DEFAULT_HOST), &ports)
}

fn ends_with_any(name: &str, words: &[&str]) -> bool {
    names::words(name).last().is_some_and(|last| words.contains(&last.as_str()))
}

/// Those of the first kind of database that one of `words` names.
fn usual_ports(words: &[String]) -> Vec<&'static str> {
    let mut kinds = table::rows(HOSTS).filter(|row| row.class() == "database");
    let kind = kinds.find(|row| row.words(1).any(|name| words.iter().any(|word| word == name)));
    kind.map_or_else(Vec::new, |row| row.words(2).collect())
}

/// A scheme may name a driver too, as in `postgresql+asyncpg` and `jdbc:mysql`.
fn servers_in_url(value: &str) -> Vec<String> {
    let urls = url::all(value, 0..value.len());
    // Of several URLs, there is no telling here which one a password is for.
    let ([url], Some((scheme, _))) = (&urls[..], value.split_once("://")) else {
        return Vec::new();
    };
    let ports = usual_ports(&names::words(scheme));
    if ports.is_empty() {
        return Vec::new();
    }
    value[url.host.clone()].split(',').flat_map(|host| with_ports(host, &ports)).collect()
}

/// `ports` count only if `host` has none of its own.
fn with_ports(host: &str, ports: &[&str]) -> Vec<String> {
    let host = if host.is_empty() || host.starts_with('/') { DEFAULT_HOST } else { host };
    let host = host.replace("[::1]", DEFAULT_HOST);
    if host.contains(':') {
        return Vec::from_iter(url::as_host(&host));
    }
    ports.iter().filter_map(|port| url::as_host(&format!("{host}:{port}"))).collect()
}
