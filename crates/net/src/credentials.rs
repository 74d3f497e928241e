//! The broker: the run holds placeholders, and real values exist only between here and their hosts.

use std::ffi::OsString;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use reins_policy::{Endpoint, Hosts, Policy};

/// A shorter placeholder could turn up in a request by chance.
const SHORTEST: usize = 8;

/// Tells the secret scan that a placeholder is no secret.
const STAND_IN: &str = "XXXX";

pub fn random_text(length: usize) -> io::Result<String> {
    let mut bytes = vec![0; length];
    for chunk in bytes.chunks_mut(256) {
        rustix::rand::getrandom(chunk, rustix::rand::GetRandomFlags::empty())?;
    }
    Ok(bytes.iter().map(|byte| char::from(b'A' + byte % 26)).collect())
}

struct Credential {
    variable: String,
    real: String,
    /// As long as the real value, so that swapping them changes no length.
    placeholder: String,
    hosts: Hosts,
}

pub struct Broker(Vec<Credential>);

impl Broker {
    pub fn new(policy: &Policy) -> io::Result<Self> {
        let load = |(variable, hosts): &(String, Hosts)| {
            let real = std::env::var(variable).ok().filter(|real| real.len() >= SHORTEST);
            let real = real.ok_or_else(|| {
                io::Error::other(format!(
                    "credentials: {variable} is not set, or has fewer than {SHORTEST} characters"
                ))
            })?;
            Ok(Credential {
                variable: variable.clone(),
                placeholder: format!("{STAND_IN}{}", random_text(real.len() - STAND_IN.len())?),
                real,
                hosts: hosts.clone(),
            })
        };
        policy.settings.credentials.iter().map(load).collect::<io::Result<_>>().map(Self)
    }

    pub fn placeholders(&self) -> Vec<(OsString, OsString)> {
        self.0
            .iter()
            .map(|credential| {
                (credential.variable.clone().into(), credential.placeholder.clone().into())
            })
            .collect()
    }

    fn of<'a>(&'a self, to: Endpoint<'a>) -> impl Iterator<Item = &'a Credential> {
        self.0.iter().filter(move |credential| credential.hosts.cover(&to))
    }

    pub fn serves(&self, to: Endpoint<'_>) -> bool {
        self.of(to).next().is_some()
    }

    pub fn real_value<'a>(&'a self, to: Endpoint<'a>, variable: &str) -> Option<&'a str> {
        self.of(to)
            .find(|credential| credential.variable == variable)
            .map(|credential| credential.real.as_str())
    }

    /// Puts the real values into a request's headers, and returns what takes them out of its response.
    pub fn put_in(&self, to: Endpoint<'_>, headers: &mut HeaderMap) -> Scrubber {
        let mut swaps: Vec<_> = self
            .of(to)
            .map(|credential| (credential.real.clone(), credential.placeholder.clone()))
            .collect();
        let fill = |text: &str| {
            self.of(to).fold(text.to_owned(), |text, credential| {
                text.replace(&credential.placeholder, &credential.real)
            })
        };
        for value in headers.values_mut() {
            let Ok(text) = value.to_str() else { continue };
            let login =
                text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
            let filled = match login.and_then(|(_, encoded)| {
                Some((encoded, String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?))
            }) {
                Some((encoded, plain)) => {
                    let real = STANDARD.encode(fill(&plain));
                    swaps.extend(
                        (real != encoded && real.len() == encoded.len())
                            .then(|| (real.clone(), encoded.to_owned())),
                    );
                    format!("Basic {real}")
                }
                None => fill(text),
            };
            *value = HeaderValue::try_from(filled).unwrap_or_else(|_| value.clone());
        }
        Scrubber { swaps, held: Vec::new() }
    }
}

/// Swaps real values for their placeholders in a stream.
#[derive(Default)]
pub struct Scrubber {
    swaps: Vec<(String, String)>,
    /// The end of the last piece, if a real value may start in it.
    held: Vec<u8>,
}

impl Scrubber {
    pub fn is_idle(&self) -> bool {
        self.swaps.is_empty()
    }

    fn swap(&self, bytes: &mut [u8]) {
        for (real, placeholder) in &self.swaps {
            let mut from = 0;
            while let Some(found) = memchr::memmem::find(&bytes[from..], real.as_bytes()) {
                bytes[from + found..][..real.len()].copy_from_slice(placeholder.as_bytes());
                from += found + real.len();
            }
        }
    }

    pub fn scrub_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.swap(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// What can be passed on now.
    pub fn scrub(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.held, piece].concat();
        self.swap(&mut bytes);
        let begun = self.swaps.iter().filter_map(|(real, _)| {
            (1..real.len()).rfind(|&length| bytes.ends_with(&real.as_bytes()[..length]))
        });
        self.held = bytes.split_off(bytes.len() - begun.max().unwrap_or(0));
        bytes
    }

    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_caught_across_any_split() {
        let text = b"a secret, secsecret, sec";
        for size in 1..text.len() {
            let mut scrubber =
                Scrubber { swaps: vec![("secret".into(), "XXXXXX".into())], held: Vec::new() };
            let passed: Vec<_> =
                text.chunks(size).flat_map(|piece| scrubber.scrub(piece)).collect();
            assert_eq!([passed, scrubber.rest()].concat(), b"a XXXXXX, secXXXXXX, sec");
        }
    }
}
