//! Checks a log against its chain and signatures, in constant memory.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use reins_model::Record;
use reins_sys::lines::length_of_whole_lines;

use crate::PublicKey;
use crate::chain::{self, FORMAT, Hash, LOG_FILE, Seal};

/// No record is this long, and a damaged file must not exhaust memory.
const MAX_LINE_LENGTH: u64 = 16 << 20;

/// A log that has not been changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intact {
    /// The run that it is of.
    pub run: String,
    /// How many records it has.
    pub records: u64,
    /// How many of them a signature covers. Only an unfinished run has others.
    pub signed: u64,
    /// Whether the run reached its end.
    pub is_finished: bool,
}

/// The first thing that is wrong with a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Alteration {
    #[error(
        "its seal is missing, damaged or not signed by this key, so records from 1 on cannot be trusted"
    )]
    BadSeal,
    #[error("it has format {0}, which needs a newer reins")]
    Newer(u32),
    #[error("record {0} cannot be read")]
    Unreadable(u64),
    #[error("record {0} was edited")]
    Edited(u64),
    #[error("record {expected} was removed or moved: record {found} is in its place")]
    OutOfOrder { expected: u64, found: u64 },
    #[error("the chain was recomputed: one of records {first} to {last} is not what was signed")]
    Recomputed { first: u64, last: u64 },
    #[error("it was shortened: record {first_missing} is missing, of {sealed} that were signed")]
    Shortened { first_missing: u64, sealed: u64 },
    #[error("record {0} was added after the end")]
    Extended(u64),
}

/// Checks the `audit.jsonl` and `seal.json` in `folder`.
pub fn verify(folder: &Path, key: &PublicKey) -> Result<Intact, Alteration> {
    // The seal is read first: a live run's log is never behind it.
    let seal = Seal::read(folder).ok_or(Alteration::BadSeal)?;
    if seal.version > FORMAT {
        return Err(Alteration::Newer(seal.version));
    }
    if !key.signed(&seal.message(), &seal.signature) {
        return Err(Alteration::BadSeal);
    }
    let file = std::fs::File::open(folder.join(LOG_FILE)).map_err(|_| Alteration::Unreadable(1))?;
    let length = match seal.status {
        Some(_) => u64::MAX,
        None => length_of_whole_lines(&file).map_err(|_| Alteration::Unreadable(1))?,
    };
    let mut lines = BufReader::with_capacity(1 << 16, file.take(length));
    let mut line = Vec::new();
    let mut hash = chain::first_hash(&seal.run);
    let mut records = 0;
    let mut signed = 0;
    loop {
        let seq = records + 1;
        line.clear();
        let length = (&mut lines)
            .take(MAX_LINE_LENGTH)
            .read_until(b'\n', &mut line)
            .map_err(|_| Alteration::Unreadable(seq))?;
        let is_torn = !line.ends_with(b"\n") && (length as u64) < MAX_LINE_LENGTH;
        let is_sealed = seq <= seal.seq;
        let is_finished = seal.status.is_some();
        if !is_sealed && is_finished && length > 0 {
            return Err(Alteration::Extended(seq));
        }
        if is_torn && is_sealed {
            return Err(Alteration::Shortened { first_missing: seq, sealed: seal.seq });
        }
        if is_torn {
            return Ok(Intact { run: seal.run, records, signed, is_finished });
        }
        let previous = hash;
        let body = follow_line(&line, seq, &mut hash)?;
        let recomputed = Alteration::Recomputed { first: signed + 1, last: seq };
        if let Some(signature) = signature_in(body, &line) {
            if !key.signed(&chain::checkpoint_message(&previous), &signature) {
                return Err(recomputed);
            }
            signed = seq;
        }
        if seq == seal.seq {
            if hex::encode(hash) != seal.hash {
                return Err(recomputed);
            }
            signed = seq;
        }
        records = seq;
    }
}

/// Checks one line's number and hash, and moves `hash` on.
fn follow_line<'a>(line: &'a [u8], expected: u64, hash: &mut Hash) -> Result<&'a [u8], Alteration> {
    let number = |body: &[u8]| {
        std::str::from_utf8(body.strip_prefix(br#"{"seq":"#)?.split(|&byte| byte == b',').next()?)
            .ok()?
            .parse()
            .ok()
    };
    let (body, claimed) = chain::split_line(line).ok_or(Alteration::Edited(expected))?;
    let found = number(body).ok_or(Alteration::Edited(expected))?;
    if found != expected {
        return Err(Alteration::OutOfOrder { expected, found });
    }
    *hash = chain::next_hash(hash, body);
    if chain::digits_of(hash) == *claimed { Ok(body) } else { Err(Alteration::Edited(expected)) }
}

/// A signature is the last field, so other lines need not be parsed.
fn signature_in(body: &[u8], line: &[u8]) -> Option<String> {
    const DIGITS_AND_QUOTE: usize = 129;
    let before_digits = &body[..body.len().checked_sub(DIGITS_AND_QUOTE)?];
    if !before_digits.ends_with(br#","signature":""#) {
        return None;
    }
    serde_json::from_slice::<Record<'_>>(line).ok()?.signature
}
