//! The user's own web proxy, from `HTTPS_PROXY`, `NO_PROXY` and the like.

use std::ffi::OsStr;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::header::HeaderValue;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use crate::destination::bare_host;

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub host: String,
    pub port: u16,
    /// For the `Proxy-Authorization` header.
    pub login: Option<HeaderValue>,
}

#[derive(Default)]
pub struct ProxySettings {
    pub http: Option<Proxy>,
    pub https: Option<Proxy>,
    /// The entries of `NO_PROXY`, in lower case.
    exceptions: Vec<String>,
}

/// The run's connections go through this proxy without knowing it, so the run is not told of it.
pub fn is_proxy_variable(name: &OsStr, value: &OsStr) -> bool {
    let names = ["http_proxy", "https_proxy", "all_proxy"];
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
        && value.to_str().is_some_and(is_plain_http)
}

fn is_plain_http(url: &str) -> bool {
    url.split_once("://").is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))
}

impl ProxySettings {
    /// As in curl, the lower-case name comes first, and an empty variable counts as unset.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let setting = |name: &str| {
            let values = [variable(name), variable(&name.to_ascii_uppercase())];
            values.into_iter().flatten().find(|value| !value.trim().is_empty())
        };
        let proxy = |name| Proxy::parse(setting(name).or_else(|| setting("all_proxy"))?.trim());
        let exceptions = setting("no_proxy").unwrap_or_default().to_ascii_lowercase();
        let exceptions = exceptions.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
        Self {
            http: proxy("http_proxy"),
            https: proxy("https_proxy"),
            exceptions: exceptions.map(str::to_owned).collect(),
        }
    }

    /// Whether connections to this host go round the proxy.
    pub fn is_exempt(&self, host: &str, port: u16) -> bool {
        let host = bare_host(host);
        host == "localhost"
            || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || self.exceptions.iter().any(|entry| covers(entry, host, port))
    }
}

/// Takes what curl or Go takes: `*`, a domain with its subdomains, an address or a block, and a port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let pattern = match entry.rsplit_once(':') {
        Some((pattern, wanted)) if pattern.ends_with(']') || !pattern.contains(':') => {
            if wanted.parse() != Ok(port) {
                return false;
            }
            bare_host(pattern)
        }
        _ => bare_host(entry),
    };
    if pattern == "*" {
        return true;
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return pattern.parse() == Ok(address)
            || pattern.parse().is_ok_and(|block: IpNet| block.contains(&address));
    }
    let domain = pattern.trim_start_matches('*').trim_matches('.');
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

impl Proxy {
    /// `None` for a proxy that speaks anything but plain HTTP.
    fn parse(url: &str) -> Option<Self> {
        if !is_plain_http(url) {
            return None;
        }
        let authority = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (login, place) = match authority.rsplit_once('@') {
            Some((login, place)) => (Some(basic_login(login)?), place),
            None => (None, authority),
        };
        let place: Uri = format!("http://{place}").parse().ok()?;
        Some(Self {
            host: bare_host(place.host()?).to_owned(),
            port: place.port_u16().unwrap_or(80),
            login,
        })
    }
}

fn basic_login(user_and_password: &str) -> Option<HeaderValue> {
    let mut plain: Vec<u8> = percent_decode_str(user_and_password).collect();
    if !user_and_password.contains(':') {
        plain.push(b':');
    }
    format!("Basic {}", STANDARD.encode(plain)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &[(&str, &str)]) -> ProxySettings {
        ProxySettings::read(|name| {
            variables.iter().find(|each| each.0 == name).map(|each| each.1.into())
        })
    }

    #[test]
    fn no_proxy_takes_each_common_form() {
        for (list, host, port, expected) in [
            ("a.test b.test", "b.test", 80, true),
            ("a.test, B.test", "www.b.test", 80, true),
            ("b.test", "ab.test", 80, false),
            ("*.corp", "wiki.corp", 80, true),
            (".corp", "wiki.corp", 80, true),
            ("*", "192.0.2.1", 80, true),
            ("192.0.2.0/24", "192.0.2.1", 80, true),
            ("2.1", "192.0.2.1", 80, false),
            ("2001:db8::1", "[2001:db8::1]", 80, true),
            ("[2001:db8::1]:80", "[2001:db8::1]", 80, true),
            ("a.test:8081", "a.test", 8081, true),
            ("a.test:8081", "a.test", 443, false),
        ] {
            assert_eq!(
                settings(&[("NO_PROXY", list)]).is_exempt(host, port),
                expected,
                "{list} on {host}"
            );
        }
    }

    #[test]
    fn an_empty_variable_hides_nothing() {
        let found = settings(&[("http_proxy", ""), ("HTTP_PROXY", "me:a%40b@proxy.test:3128/")]);
        let login = Some(HeaderValue::from_static("Basic bWU6YUBi"));
        assert_eq!(found.http, Some(Proxy { host: "proxy.test".into(), port: 3128, login }));
        assert_eq!(found.https, None);
    }
}
