//! An ssh agent for one run. The keys stay outside, and each signature must be approved.
//!
//! - A [`Keyring`] holds the user's own agent, if there is one, and the paths of key files.
//! - [`serve`] speaks the agent protocol on one connection. It lists keys and signs, and does
//!   nothing else. Before each signature it passes a [`SignRequest`] to whoever decides.
//! - [`Purpose`] says what the signature would do. For a login it names the server's key, which
//!   OpenSSH proves with its `session-bind` extension.
//! - [`host_key_in`] reads the same key from the start of a connection, which ties it to a host.

mod agent;
mod crypto;
mod handshake;
mod keyring;
mod wire;

pub use agent::{Purpose, SignRequest, serve};
pub use handshake::{Handshake, host_key_in};
pub use keyring::{KeyFile, Keyring, Signer};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// A public key's fingerprint, as `ssh-keygen -l` prints it.
fn fingerprint(key: &[u8]) -> String {
    format!("SHA256:{}", STANDARD_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, key)))
}
