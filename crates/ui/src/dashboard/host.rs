//! The value of `--host`.

use std::fmt;
use std::str::FromStr;

use hyper::http::uri::{Authority, Uri};

/// A name under which a tunnel or a reverse proxy offers the dashboard: `NAME`, `NAME:PORT` or a
/// whole URL. It displays as the URL of the page.
#[derive(Clone, Debug)]
pub struct PublicHost {
    scheme: String,
    authority: Authority,
    /// With no slash at its end.
    path: String,
}

impl PublicHost {
    /// Whether a `Host` or an `Origin` names it. Proxies differ in whether they pass the port on.
    pub(super) fn matches(&self, authority: &Authority) -> bool {
        let ports = self.authority.port_u16().zip(authority.port_u16());
        authority.host().eq_ignore_ascii_case(self.authority.host())
            && ports.is_none_or(|(own, given)| own == given)
    }
}

impl FromStr for PublicHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected a name such as reins.example.com, or a URL such as http://laptop:8080";
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let scheme = scheme.to_ascii_lowercase();
        let uri: Uri = format!("{scheme}://{rest}").parse().map_err(|_| EXPECTED)?;
        let authority = uri.authority().ok_or(EXPECTED)?.clone();
        let host = authority.host();
        let is_valid = matches!(&*scheme, "http" | "https")
            && !host.is_empty()
            && !authority.as_str().contains(['@', '*', ','])
            && (authority.as_str() == host || authority.port_u16().is_some())
            && uri.query().is_none();
        if !is_valid {
            return Err(EXPECTED);
        }
        Ok(Self { scheme, authority, path: uri.path().trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for PublicHost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}{}/", self.scheme, self.authority, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_urls_are_read_as_people_type_them() {
        let cases = [
            ("reins.example.com", Some("https://reins.example.com/")),
            (" HTTP://laptop:8080/ ", Some("http://laptop:8080/")),
            ("example.com/reins", Some("https://example.com/reins/")),
            ("[fd00::1]:8443", Some("https://[fd00::1]:8443/")),
            ("", None),
            ("two words", None),
            ("*.example.com", None),
            ("laptop:http", None),
            ("me@laptop", None),
            ("ftp://laptop", None),
        ];
        for (typed, url) in cases {
            let parsed = typed.parse::<PublicHost>().ok().map(|host| host.to_string());
            assert_eq!(parsed.as_deref(), url, "{typed:?}");
        }
    }
}
