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
mod upstream;
mod wire;

pub use agent::{Purpose, SignRequest, serve};
pub use handshake::{Handshake, host_key_in};
pub use keyring::{KeyFile, Keyring, Signer};
