//! Who is served: a browser that uses one of the dashboard's own names, and has its token.

use std::io;

use hyper::http::request::Parts;
use hyper::http::uri::{Authority, Uri};
use hyper::{Method, StatusCode, header};
use reins_audit::random_hex;
use reins_sys::Sha256;

use super::host::PublicHost;
use super::reply::Failure;
use super::request::Query;

const LOCAL_NAMES: [&str; 2] = ["127.0.0.1", "localhost"];
const HTTP_PORT: u16 = 80;

pub struct Access {
    port: u16,
    /// Lives only in memory and in the printed URL. A cookie would go to every port of this host.
    token: String,
    hosts: Vec<PublicHost>,
}

impl Access {
    pub fn new(port: u16) -> io::Result<Self> {
        Ok(Self { port, token: random_hex::<24>()?, hosts: Vec::new() })
    }

    pub fn local_url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    pub fn add_host(&mut self, host: PublicHost) -> String {
        let url = format!("{host}?token={}", self.token);
        self.hosts.push(host);
        url
    }

    /// Stops DNS rebinding, and the requests that other sites' pages make.
    pub fn check_address(&self, head: &Parts) -> Result<(), Failure> {
        let host = head.headers.get(header::HOST);
        let host = host.and_then(|value| Authority::try_from(value.as_bytes()).ok());
        let has_own_host = host.is_some_and(|host| self.is_own(&host));
        let has_own_origin = head.headers.get(header::ORIGIN).is_none_or(|value| {
            let origin = Uri::try_from(value.as_bytes()).unwrap_or_default();
            origin.authority().is_some_and(|authority| self.is_own(authority))
        });
        if has_own_host && has_own_origin {
            return Ok(());
        }
        Err(Failure::new(
            StatusCode::FORBIDDEN,
            "The dashboard answers only to its own address. Give it another with --host.",
        ))
    }

    pub fn check_token(&self, head: &Parts, query: &Query) -> Result<(), Failure> {
        let authorization = head.headers.get(header::AUTHORIZATION);
        let offered =
            match authorization.and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")) {
                Some(token) => token,
                None if head.method == Method::GET => query.text("token").as_bytes(),
                None => b"",
            };
        // Comparing hashes gives nothing away through timing.
        if Sha256::of(offered) == Sha256::of(self.token.as_bytes()) {
            return Ok(());
        }
        Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "The token is missing or wrong. Open the address that `reins dashboard` printed.",
        ))
    }

    fn is_own(&self, authority: &Authority) -> bool {
        let is_local = LOCAL_NAMES.contains(&authority.host())
            && authority.port_u16().unwrap_or(HTTP_PORT) == self.port;
        is_local || self.hosts.iter().any(|host| host.matches(authority))
    }
}
