//! Which keys a Redis script may delete.

use std::collections::HashMap;

use sha1::{Digest, Sha1};

const MAX_SCRIPTS: usize = 10_000;
/// Commands that delete all their keys, now or later. The others delete only their first.
pub const DELETING_ALL: [&str; 2] = ["DEL", "UNLINK"];
pub const DELETING_FIRST: [&str; 6] =
    ["GETDEL", "DELEX", "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT"];

/// How a script names a key that it deletes.
#[derive(Clone, Debug, PartialEq)]
pub enum Deleted {
    /// `KEYS[n]`, counted from 0.
    Key(usize),
    /// `ARGV[n]`, counted from 0.
    Argument(usize),
    Literal(String),
    /// In some other way, so it may be any of the keys that it is given.
    AnyKey,
}

/// The scripts that the run has sent to one server, by their hash.
#[derive(Default)]
pub struct Scripts(HashMap<Vec<u8>, Vec<Deleted>>);

impl Scripts {
    pub fn note(&mut self, script: &[u8]) {
        if self.0.len() < MAX_SCRIPTS {
            let hash = hex::encode(Sha1::digest(script)).into_bytes();
            self.0.entry(hash).or_insert_with(|| deleted_by(script));
        }
    }

    /// A script from before the run may delete any key that it is given.
    pub fn deleted_by_hash(&self, hash: &[u8]) -> Vec<Deleted> {
        self.0.get(&hash.to_ascii_lowercase()).cloned().unwrap_or_else(|| vec![Deleted::AnyKey])
    }
}

/// Goes by the strings that name a deleting command, and by what follows each.
pub fn deleted_by(script: &[u8]) -> Vec<Deleted> {
    let script = String::from_utf8_lossy(script).replace('"', "'");
    let upper = script.to_ascii_uppercase();
    let mut deleted = Vec::new();
    for verb in DELETING_ALL.iter().chain(&DELETING_FIRST) {
        for (at, quoted) in upper.match_indices(&format!("'{verb}'")) {
            let mut call = script[at + quoted.len()..].split([')', '\n']);
            let arguments = call.next().and_then(|rest| rest.trim_start().strip_prefix(','));
            let count = if DELETING_ALL.contains(verb) { usize::MAX } else { 1 };
            deleted.extend(arguments.unwrap_or_default().split(',').take(count).map(named_by));
        }
    }
    deleted.dedup();
    deleted
}

fn named_by(expression: &str) -> Deleted {
    let expression = expression.trim();
    let index = |table: &str| {
        let number = expression.strip_prefix(table)?.strip_suffix(']')?;
        number.trim().parse::<usize>().ok()?.checked_sub(1)
    };
    let literal = match expression.split('\'').collect::<Vec<_>>()[..] {
        ["", key, ""] => Some(Deleted::Literal(key.into())),
        _ => None,
    };
    let in_table = index("KEYS[").map(Deleted::Key).or(index("ARGV[").map(Deleted::Argument));
    in_table.or(literal).unwrap_or(Deleted::AnyKey)
}
