//! The start of what an ssh server sends, which is not yet encrypted.

use crate::crypto::fingerprint;
use crate::wire::Reader;

const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
const NEW_KEYS: u8 = 21;
/// The reply of a key exchange, and that of a group exchange.
const REPLIES: [u8; 2] = [31, 33];

/// What [`host_key_in`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handshake {
    /// The fingerprint of the server's key.
    HostKey(String),
    /// More bytes are needed.
    Incomplete,
    /// There will be no key.
    NotSsh,
}

/// Looks for the host key in all that a server has sent so far.
pub fn host_key_in(sent: &[u8]) -> Handshake {
    if sent.len() > MAX_HANDSHAKE_BYTES || !sent.starts_with(&b"SSH-"[..sent.len().min(4)]) {
        return Handshake::NotSsh;
    }
    let Some(greeting) = sent.iter().position(|&byte| byte == b'\n') else {
        return Handshake::Incomplete;
    };
    let mut packets = Reader(&sent[greeting + 1..]);
    while let Some(packet) = packets.string() {
        let [_padding, kind, payload @ ..] = packet else { return Handshake::NotSsh };
        if *kind == NEW_KEYS {
            return Handshake::NotSsh;
        }
        // In a group exchange, the first of those messages holds a prime and no key.
        if REPLIES.contains(kind)
            && let Some(key) = Reader(payload).string()
            && Reader(key).string().is_some_and(|algorithm| algorithm.is_ascii())
        {
            return Handshake::HostKey(fingerprint(key));
        }
    }
    Handshake::Incomplete
}
