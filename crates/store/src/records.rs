//! What a run's log says about its changes.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use reins_audit::{Reader, Record, RecordKind, Run};
use reins_history::{Damage, JournalSeal};

use crate::details::recorded_path;

/// The seal is among the last records. Only repeated refusals can follow it.
const SEAL_WITHIN_BYTES: [u64; 2] = [16 << 10, 4 << 20];

/// The record with which a run's log seals its journal.
pub fn seal_record(seal: JournalSeal) -> Record<'static> {
    let record = Record::note(RecordKind::History.as_str(), "journal.jsonl");
    Record { sha256: Some(seal.sha256), bytes: Some(seal.length), ..record }
}

/// `None` for a run that is live, was killed, changed nothing or has format 1.
pub fn journal_seal(run: &Run) -> io::Result<Option<JournalSeal>> {
    for bytes in SEAL_WITHIN_BYTES {
        let mut reader = Reader::open(run)?;
        reader.skip_to_last(bytes)?;
        let mut has_repeats = false;
        while let Some((record, _)) = reader.next_record()? {
            if record.kind() == RecordKind::History {
                return Ok(record
                    .bytes
                    .zip(record.sha256)
                    .map(|(length, hash)| JournalSeal::new(length, hash)));
            }
            has_repeats |= record.count.is_some();
        }
        if !has_repeats {
            break;
        }
    }
    Ok(None)
}

/// The paths of the changes that the damaged parts of a journal were about.
pub fn changed_in(run: &Run, damage: &[Damage]) -> io::Result<Vec<PathBuf>> {
    let mut reader = Reader::open(run)?;
    let mut paths = Vec::new();
    while let Some((record, _)) = reader.next_record()? {
        let is_rename = record.kind() == RecordKind::Rename;
        let is_change = record.verdict.is_some()
            && (is_rename
                || matches!(
                    record.kind(),
                    RecordKind::Write | RecordKind::Delete | RecordKind::Link
                ));
        // The records at either end have a sound line. Only a rename has more than one.
        let is_affected = |damage: &Damage| {
            let is_at_an_end =
                [damage.records.start(), damage.records.end()].contains(&&record.seq);
            damage.records.contains(&record.seq) && (is_rename || !is_at_an_end)
        };
        if is_change && damage.iter().any(is_affected) {
            paths
                .extend(record.from.iter().chain([&record.target]).map(|path| recorded_path(path)));
        }
    }
    Ok(paths)
}

/// The names that the run gave to files by a rename or a link.
pub fn arrivals(run: &Run) -> io::Result<Vec<PathBuf>> {
    let mut reader = Reader::open(run)?;
    let mut arrivals = HashMap::new();
    while let Some((record, _)) = reader.next_record()? {
        match (record.kind(), record.of) {
            (RecordKind::Rename | RecordKind::Link, _) if !record.is_refusal() => {
                arrivals.insert(record.seq, recorded_path(&record.target));
            }
            (RecordKind::Failed, Some(seq)) => drop(arrivals.remove(&seq)),
            _ => {}
        }
    }
    Ok(arrivals.into_values().collect())
}
