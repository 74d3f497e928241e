//! The credential broker. The run holds placeholders, and real values exist only between the proxy
//! and their hosts.

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{ACCEPT_ENCODING, HeaderValue};
use parking_lot::RwLock;
use reins_model::Endpoint;
use reins_secrets::MARKER;

use crate::authorizer::{Authorizer, CredentialUse, Hosts};
use crate::destination::Destination;

/// `getrandom` never returns less than this when asked for it.
const RANDOM_CHUNK: usize = 256;
const MYSQL_PORT: u16 = 3306;

#[derive(Default)]
pub struct Broker {
    /// The policy's `credentials`.
    configured: Vec<Arc<Credential>>,
    /// The secrets of the files that have been masked so far.
    masked: RwLock<Vec<Arc<Credential>>>,
    /// The same, each with the database servers at which it is a password.
    passwords: RwLock<Vec<Arc<Credential>>>,
}

pub struct Credential {
    /// Its variable or setting.
    pub name: String,
    pub real: String,
    pub placeholder: String,
    pub hosts: Hosts,
    /// What a person must approve. A credential of the policy needs no approval.
    pub approval: Option<CredentialUse>,
}

/// One of the policy's `credentials`.
pub struct Configured {
    /// The variable in which the run gets its placeholder.
    pub variable: String,
    /// Its value, of at least [`reins_secrets::MIN_WIRE_LENGTH`] bytes.
    pub real: String,
    /// Where it becomes real.
    pub hosts: Hosts,
}

pub struct AwsKey {
    /// `None` if it is not known, in which case every signature is taken to be this key's.
    pub id: Option<String>,
    pub secret: String,
}

impl Broker {
    pub fn new(credentials: Vec<Configured>) -> io::Result<Self> {
        let mut configured = Vec::new();
        for Configured { variable, real, hosts } in credentials {
            configured.push(Arc::new(Credential {
                name: variable,
                placeholder: format!("{MARKER}{}", random_text(real.len() - MARKER.len())?),
                real,
                hosts,
                approval: None,
            }));
        }
        Ok(Self { configured, ..Self::default() })
    }

    /// The variables that the run is given.
    pub fn placeholders(&self) -> Vec<(OsString, OsString)> {
        let variable =
            |each: &Arc<Credential>| (each.name.clone().into(), each.placeholder.clone().into());
        self.configured.iter().map(variable).collect()
    }

    /// Adds a secret of a masked file. If the policy has the same one, it gets those hosts.
    pub fn add(&self, file: &Path, found: reins_secrets::Credential, authorizer: &dyn Authorizer) {
        self.add_password(file, &found, authorizer);
        let mut masked = self.masked.write();
        if masked.iter().any(|known| known.placeholder == found.placeholder) {
            return;
        }
        let (hosts, approval) = match self.configured.iter().find(|each| each.real == found.real) {
            Some(configured) => (configured.hosts.clone(), None),
            None => match authorizer.hosts(&found.hosts) {
                Some(hosts) if !found.hosts.is_empty() => {
                    (hosts, Some(CredentialUse { name: found.name.clone(), file: file.to_owned() }))
                }
                _ => return,
            },
        };
        let reins_secrets::Credential { name, real, placeholder, .. } = found;
        masked.push(Arc::new(Credential { name, real, placeholder, hosts, approval }));
    }

    fn add_password(
        &self,
        file: &Path,
        found: &reins_secrets::Credential,
        authorizer: &dyn Authorizer,
    ) {
        let mut passwords = self.passwords.write();
        let is_known = passwords.iter().any(|known| known.placeholder == found.placeholder);
        if is_known {
            return;
        }
        let (hosts, approval) = match self.configured.iter().find(|each| each.real == found.real) {
            Some(configured) => (configured.hosts.clone(), None),
            None => (
                authorizer.hosts(&found.databases).unwrap_or_else(|| Arc::new(|_| false)),
                Some(CredentialUse { name: found.name.clone(), file: file.to_owned() }),
            ),
        };
        let reins_secrets::Credential { name, real, placeholder, .. } = found.clone();
        passwords.push(Arc::new(Credential { name, real, placeholder, hosts, approval }));
    }

    /// Every credential whose placeholder a database client could log in with.
    pub fn passwords(&self) -> Vec<Arc<Credential>> {
        self.configured.iter().chain(&*self.passwords.read()).cloned().collect()
    }

    /// Those that are for this server.
    pub fn passwords_for(&self, to: &Destination) -> Vec<Arc<Credential>> {
        let to = match to {
            Destination::Inet { .. } => to.clone(),
            // For `localhost`, clients use the socket. PostgreSQL's has the port in its name.
            Destination::Unix(_) => {
                let port = if to.port() == 0 { MYSQL_PORT } else { to.port() };
                Destination::Inet { address: (Ipv4Addr::LOCALHOST, port).into(), name: None }
            }
        };
        let mut passwords = self.passwords();
        passwords.retain(|password| (password.hosts)(to.endpoint()));
        passwords
    }

    /// Whether one of the policy's credentials is for this host.
    pub fn serves(&self, to: Endpoint<'_>) -> bool {
        self.configured.iter().any(|credential| (credential.hosts)(to))
    }

    /// Whether a secret of a masked file is for this host.
    pub fn serves_masked(&self, to: Endpoint<'_>) -> bool {
        self.masked.read().iter().any(|credential| (credential.hosts)(to))
    }

    /// The secrets of masked files that need approval to go to this host.
    pub fn masked_for(&self, to: Endpoint<'_>) -> Vec<CredentialUse> {
        let masked = self.masked.read();
        let for_host = masked.iter().filter(|credential| (credential.hosts)(to));
        for_host.filter_map(|credential| credential.approval.clone()).collect()
    }

    pub fn aws_key(&self, to: Endpoint<'_>) -> Option<AwsKey> {
        let real = |variable| {
            let is_wanted = |each: &&Arc<Credential>| each.name == variable && (each.hosts)(to);
            self.configured.iter().find(is_wanted).map(|each| each.real.clone())
        };
        Some(AwsKey {
            secret: real("AWS_SECRET_ACCESS_KEY")?,
            id: real("AWS_ACCESS_KEY_ID").or_else(|| std::env::var("AWS_ACCESS_KEY_ID").ok()),
        })
    }

    /// The policy's credentials for this host, and the masked ones that the request holds.
    pub fn for_request(&self, to: Endpoint<'_>, headers: &HeaderMap) -> Vec<Arc<Credential>> {
        let masked = self.masked.read();
        let sent = masked.iter().filter(|each| headers.values().any(|value| each.is_in(value)));
        self.configured.iter().chain(sent).filter(|each| (each.hosts)(to)).cloned().collect()
    }
}

impl Credential {
    /// Its placeholder and its real value.
    pub fn swap(&self) -> (String, String) {
        (self.placeholder.clone(), self.real.clone())
    }

    fn is_in(&self, header: &HeaderValue) -> bool {
        header.to_str().is_ok_and(|text| {
            text.contains(&self.placeholder)
                || basic_login(text).is_some_and(|(_, plain)| plain.contains(&self.placeholder))
        })
    }

    /// Removes the headers that hold its placeholder, so that the request goes without a login.
    pub fn take_out_of(&self, headers: &mut HeaderMap) {
        let holding = headers.iter().filter(|(_, value)| self.is_in(value));
        for name in Vec::from_iter(holding.map(|(name, _)| name.clone())) {
            headers.remove(name);
        }
    }
}

/// Swaps each placeholder in a request's headers for its real value, and has `scrubber` swap them
/// back in the response.
pub fn put_in(swaps: &[(String, String)], headers: &mut HeaderMap, scrubber: &mut Scrubber) {
    if swaps.is_empty() {
        return;
    }
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for (placeholder, real) in swaps {
        scrubber.swaps.push(Swap::new(real, placeholder));
    }
    let fill = |text: String| {
        swaps.iter().fold(text, |text, (placeholder, real)| text.replace(placeholder, real))
    };
    for value in headers.values_mut() {
        let Ok(text) = value.to_str() else { continue };
        let filled = match basic_login(text) {
            Some((encoded, plain)) => {
                let real = STANDARD.encode(fill(plain));
                if real != encoded {
                    scrubber.swaps.push(Swap::new(&real, encoded));
                }
                format!("Basic {real}")
            }
            None => fill(text.to_owned()),
        };
        if let Ok(filled) = filled.try_into() {
            *value = filled;
        }
    }
}

/// The encoded and the decoded form of the login in `Basic LOGIN`.
fn basic_login(header: &str) -> Option<(&str, String)> {
    let (scheme, encoded) = header.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    Some((encoded, String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?))
}

/// Capital letters.
pub fn random_text(length: usize) -> io::Result<String> {
    let mut bytes = vec![0; length];
    for chunk in bytes.chunks_mut(RANDOM_CHUNK) {
        rustix::rand::getrandom(chunk, rustix::rand::GetRandomFlags::empty())?;
    }
    Ok(bytes.iter().map(|byte| char::from(b'A' + byte % 26)).collect())
}

/// Two texts of the same length.
struct Swap {
    real: String,
    placeholder: String,
}

impl Swap {
    /// A placeholder is as long as its secret's spelling in a file, which escapes make longer.
    fn new(real: &str, placeholder: &str) -> Self {
        let length = real.len();
        Self { real: real.to_owned(), placeholder: format!("{placeholder:X<length$.length$}") }
    }
}

/// Swaps real values for their placeholders in a stream.
#[derive(Default)]
pub struct Scrubber {
    swaps: Vec<Swap>,
    /// The end of the last piece, if a real value may start in it.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn is_idle(&self) -> bool {
        self.swaps.is_empty()
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn scrub_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.swap(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// Takes the next piece, and returns what can be passed on now.
    pub fn scrub(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.held, piece].concat();
        self.swap(&mut bytes);
        let begun = self.swaps.iter().filter_map(|Swap { real, .. }| {
            (1..real.len()).rfind(|&length| bytes.ends_with(&real.as_bytes()[..length]))
        });
        self.held = bytes.split_off(bytes.len() - begun.max().unwrap_or(0));
        bytes
    }

    /// Takes the next piece, and returns whether a real value ends in it.
    pub fn finds(&mut self, piece: &[u8]) -> bool {
        let before = [&self.held, piece].concat();
        [self.scrub(piece), self.held.clone()].concat() != before
    }

    /// What was held back, once the stream has ended.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    fn swap(&self, bytes: &mut [u8]) {
        for Swap { real, placeholder } in &self.swaps {
            let mut from = 0;
            while let Some(found) = memchr::memmem::find(&bytes[from..], real.as_bytes()) {
                bytes[from + found..][..real.len()].copy_from_slice(placeholder.as_bytes());
                from += found + real.len();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_caught_across_any_split() {
        let text = b"a secret, secsecret, sec";
        for size in 1..text.len() {
            let swap = Swap { real: "secret".into(), placeholder: "XXXXXX".into() };
            let mut scrubber = Scrubber { swaps: vec![swap], held: Vec::new() };
            let passed: Vec<_> =
                text.chunks(size).flat_map(|piece| scrubber.scrub(piece)).collect();
            assert_eq!([passed, scrubber.rest()].concat(), b"a XXXXXX, secXXXXXX, sec");
        }
    }
}
