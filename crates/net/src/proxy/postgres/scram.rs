//! The proofs of SCRAM-SHA-256 (RFC 5802 and RFC 7677).
//!
//! Client and server agree on nonces and salt as usual. Only the last message of each depends on
//! the password, so only those two are rewritten.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, hmac, pbkdf2};

/// PostgreSQL's default is 4096. The limit keeps a server from tying up the proxy.
const MAX_ITERATIONS: u32 = 1_000_000;

/// What both sides sign.
pub struct Exchange {
    salt: Vec<u8>,
    iterations: NonZeroU32,
    /// The three messages so far, which the RFC calls `AuthMessage`.
    transcript: String,
    client_final_without_proof: String,
}

impl Exchange {
    pub fn parse(client_first: &[u8], server_first: &[u8], client_final: &[u8]) -> Option<Self> {
        let client_first_bare = str::from_utf8(client_first).ok()?.splitn(3, ',').nth(2)?;
        let server_first = str::from_utf8(server_first).ok()?;
        let (without_proof, _) = str::from_utf8(client_final).ok()?.rsplit_once(",p=")?;
        let attribute = |name| server_first.split(',').find_map(|each| each.strip_prefix(name));
        let iterations: NonZeroU32 = attribute("i=")?.parse().ok()?;
        if iterations.get() > MAX_ITERATIONS {
            return None;
        }
        Some(Self {
            salt: STANDARD.decode(attribute("s=")?).ok()?,
            iterations,
            transcript: format!("{client_first_bare},{server_first},{without_proof}"),
            client_final_without_proof: without_proof.to_owned(),
        })
    }

    /// The last message of the client and that of the server, if both have this password.
    pub fn final_messages(&self, password: &str) -> (String, String) {
        // As in PostgreSQL, a password that cannot be normalised is used as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = [0; digest::SHA256_OUTPUT_LEN];
        let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
        pbkdf2::derive(algorithm, self.iterations, &self.salt, password.as_bytes(), &mut salted);

        let client_key = sign(&salted, "Client Key");
        let stored_key = digest::digest(&digest::SHA256, &client_key);
        let signature = sign(stored_key.as_ref(), &self.transcript);
        let proof = Vec::from_iter(client_key.iter().zip(signature).map(|(a, b)| a ^ b));
        let verifier = sign(&sign(&salted, "Server Key"), &self.transcript);
        (
            format!("{},p={}", self.client_final_without_proof, STANDARD.encode(proof)),
            format!("v={}", STANDARD.encode(verifier)),
        )
    }
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}
