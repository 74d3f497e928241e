//! The credential broker. The run holds placeholders, and real values exist only between the proxy
//! and their hosts.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use reins_policy::{Endpoint, Hosts, Policy};

use crate::setup::Environment;

/// A shorter placeholder could turn up in a request by chance.
const MIN_LENGTH: usize = 8;
/// Tells the secret scan that a placeholder is no secret.
const PLACEHOLDER_PREFIX: &str = "XXXX";
/// `getrandom` never returns less than this when asked for it.
const RANDOM_CHUNK: usize = 256;

pub struct Broker(Vec<Credential>);

struct Credential {
    variable: String,
    real: String,
    /// As long as the real value, so that swapping them changes no length.
    placeholder: String,
    hosts: Hosts,
}

pub struct AwsKey {
    /// `None` if it is not known, in which case every signature is taken to be this key's.
    pub id: Option<String>,
    pub secret: String,
}

impl Broker {
    pub fn new(policy: &Policy) -> io::Result<Self> {
        let mut credentials = Vec::new();
        for (variable, hosts) in &policy.settings.credentials {
            let real = std::env::var(variable).unwrap_or_default();
            if real.len() < MIN_LENGTH {
                return Err(io::Error::other(format!(
                    "credentials: {variable} is not set, or has fewer than {MIN_LENGTH} characters"
                )));
            }
            let random = random_text(real.len() - PLACEHOLDER_PREFIX.len())?;
            credentials.push(Credential {
                variable: variable.clone(),
                placeholder: format!("{PLACEHOLDER_PREFIX}{random}"),
                real,
                hosts: hosts.clone(),
            });
        }
        Ok(Self(credentials))
    }

    /// The variables that the run is given.
    pub fn placeholders(&self) -> Environment {
        self.0
            .iter()
            .map(|each| (each.variable.clone().into(), each.placeholder.clone().into()))
            .collect()
    }

    /// Whether any credential is for this host.
    pub fn serves(&self, to: Endpoint<'_>) -> bool {
        self.for_host(to).next().is_some()
    }

    pub fn aws_key(&self, to: Endpoint<'_>) -> Option<AwsKey> {
        let real = |variable| {
            self.for_host(to).find(|each| each.variable == variable).map(|each| each.real.clone())
        };
        Some(AwsKey {
            secret: real("AWS_SECRET_ACCESS_KEY")?,
            id: real("AWS_ACCESS_KEY_ID").or_else(|| std::env::var("AWS_ACCESS_KEY_ID").ok()),
        })
    }

    /// Puts the real values into a request's headers, and returns what takes them out of its response.
    pub fn put_in(&self, to: Endpoint<'_>, headers: &mut HeaderMap) -> Scrubber {
        let mut scrubber = Scrubber::default();
        for Credential { real, placeholder, .. } in self.for_host(to) {
            scrubber.swaps.push(Swap { real: real.clone(), placeholder: placeholder.clone() });
        }
        for value in headers.values_mut() {
            let Ok(text) = value.to_str() else { continue };
            let filled = match basic_login(text) {
                Some((encoded, plain)) => {
                    let real = STANDARD.encode(self.fill(to, plain));
                    if real != encoded && real.len() == encoded.len() {
                        scrubber
                            .swaps
                            .push(Swap { real: real.clone(), placeholder: encoded.to_owned() });
                    }
                    format!("Basic {real}")
                }
                None => self.fill(to, text.to_owned()),
            };
            if let Ok(filled) = filled.try_into() {
                *value = filled;
            }
        }
        scrubber
    }

    fn for_host<'a>(&'a self, to: Endpoint<'a>) -> impl Iterator<Item = &'a Credential> {
        self.0.iter().filter(move |credential| credential.hosts.cover(&to))
    }

    fn fill(&self, to: Endpoint<'_>, mut text: String) -> String {
        for credential in self.for_host(to) {
            text = text.replace(&credential.placeholder, &credential.real);
        }
        text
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
