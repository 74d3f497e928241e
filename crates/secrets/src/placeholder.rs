//! What stands in for a secret.
//!
//! A placeholder depends on where its secret is and on its length, never on its value. So it gives
//! nothing away, and a copy that one run made can be restored in the next.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reins_sys::Sha256;

use crate::Secret;
use crate::syntax::Quote;

/// How a placeholder starts. It also tells scanners that this is no secret.
pub const MARKER: &str = "XXXX";
/// A shorter placeholder could turn up in a request by chance.
pub const MIN_WIRE_LENGTH: usize = 8;

#[derive(Clone)]
pub struct Placeholder {
    /// What the masked copy holds.
    pub spelling: String,
    /// What a program that reads the copy will send, and what it would have sent.
    pub sent: String,
    pub real: String,
}

/// Whether a word has the form of a placeholder.
pub fn is_placeholder(text: &str) -> bool {
    text.starts_with(MARKER) && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// `seed` tells one placeholder from all others.
pub fn new(secret: &Secret, seed: &[u8]) -> Placeholder {
    if let Some((user, password)) = secret.encoded_login() {
        let sent = letters(seed, password.len());
        return Placeholder { spelling: STANDARD.encode(user + &sent), sent, real: password };
    }
    let length = secret.spelling.len();
    let spelling = match secret.field.quote {
        Quote::Number => characters(seed, b'1', 9).take(length).collect(),
        _ => letters(seed, length),
    };
    Placeholder { sent: spelling.clone(), spelling, real: secret.value() }
}

pub fn letters(seed: &[u8], length: usize) -> String {
    let marker = &MARKER[..MARKER.len().min(length / 2)];
    marker.chars().chain(characters(seed, b'A', 26)).take(length).collect()
}

fn characters(seed: &[u8], first: u8, count: u8) -> impl Iterator<Item = char> {
    let block = move |index: u32| Sha256::of(&[seed, &index.to_le_bytes()].concat());
    (0..u32::MAX).flat_map(block).map(move |byte| char::from(first + byte % count))
}
