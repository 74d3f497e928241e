//! How lines are chained and what is signed. The writer and the verifier share nothing else.

use std::path::Path;

use reins_sys::Sha256;
use serde::{Deserialize, Serialize};

pub type Hash = [u8; 32];

/// The version of the log and its seal.
pub const FORMAT: u32 = 1;
/// The log, in a run's folder.
pub const LOG_FILE: &str = "audit.jsonl";
/// Its seal, beside it.
pub const SEAL_FILE: &str = "seal.json";

const HASH_FIELD: &[u8] = br#","hash":""#;
const LINE_END: &[u8] = b"\"}\n";

pub fn first_hash(run: &str) -> Hash {
    sha256(&[b"reins-log-1 ", run.as_bytes()])
}

pub fn next_hash(previous: &Hash, body: &[u8]) -> Hash {
    sha256(&[previous, body])
}

fn sha256(parts: &[&[u8]]) -> Hash {
    let mut hasher = Sha256::default();
    for part in parts {
        hasher.update(part);
    }
    hasher.finish()
}

/// Turns a JSON object into a line that ends in its hash.
pub fn close_line(previous: &Hash, line: &mut Vec<u8>) -> Hash {
    line.pop();
    let hash = next_hash(previous, line);
    line.extend_from_slice(HASH_FIELD);
    line.extend_from_slice(&digits_of(&hash));
    line.extend_from_slice(LINE_END);
    hash
}

/// A hash in hex, with no allocation: this runs for every record.
pub fn digits_of(hash: &Hash) -> [u8; 64] {
    let mut digits = [0; 64];
    hex::encode_to_slice(hash, &mut digits).expect("32 bytes make 64 digits");
    digits
}

/// The hashed bytes of a line, and the digits of the hash that it claims.
pub fn split_line(line: &[u8]) -> Option<(&[u8], &[u8; 64])> {
    let (body, digits) = line.strip_suffix(LINE_END)?.split_last_chunk()?;
    Some((body.strip_suffix(HASH_FIELD)?, digits))
}

/// What the signature in a checkpoint or in the end record covers.
pub fn checkpoint_message(previous: &Hash) -> String {
    format!("reins-checkpoint-1 {}", hex::encode(previous))
}

/// How far the log reached when it was last signed. It is kept apart from the log, since a log
/// that was cut at a checkpoint would look like that of a killed run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Seal {
    pub version: u32,
    pub run: String,
    pub seq: u64,
    pub hash: String,
    /// The exit status, once the run has finished.
    pub status: Option<i32>,
    pub signature: String,
}

/// The status with which the run in `folder` ended, if its log was closed.
pub fn exit_status(folder: &Path) -> Option<i32> {
    Seal::read(folder)?.status
}

impl Seal {
    pub fn message(&self) -> String {
        let state = self.status.map_or("live".to_owned(), |status| status.to_string());
        format!("reins-seal-1 {} {} {} {state}", self.run, self.seq, self.hash)
    }

    pub fn read(folder: &Path) -> Option<Self> {
        // A live run may be in the middle of rewriting it.
        (0..3)
            .find_map(|_| serde_json::from_slice(&std::fs::read(folder.join(SEAL_FILE)).ok()?).ok())
    }
}
