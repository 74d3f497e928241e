//! What a run's log says about its changes.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_audit::Reader;
use reins_history::{Damage, JournalSeal, StageNotes};
use reins_model::{Record, RecordKind};

use crate::details::recorded_path;

/// The seal is among the last records. Only repeated refusals can follow it.
const SEAL_WITHIN_BYTES: [u64; 2] = [16 << 10, 4 << 20];

/// The record with which a run's log seals its journal.
pub fn seal_record(seal: JournalSeal) -> Record<'static> {
    let record = Record::note(RecordKind::History.as_str(), "journal.jsonl");
    Record { sha256: Some(seal.sha256), bytes: Some(seal.length), ..record }
}

/// `None` for a run that is live, was killed, changed nothing or has format 1.
pub fn journal_seal(folder: &Path) -> io::Result<Option<JournalSeal>> {
    for bytes in SEAL_WITHIN_BYTES {
        let mut reader = Reader::open(folder)?;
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

/// The number of the latest record that can be read.
pub fn last_seq(folder: &Path) -> io::Result<Option<u64>> {
    let (_, records) = Reader::open(folder)?.skipping_damage().block_before(u64::MAX)?;
    Ok(records.last().map(|record| record.seq))
}

/// The paths of the changes that the damaged parts of a journal were about.
pub fn changed_in(folder: &Path, damage: &[Damage]) -> io::Result<Vec<PathBuf>> {
    let mut reader = Reader::open(folder)?;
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

/// What a staged run did to which names.
pub fn stage_notes(folder: &Path) -> io::Result<StageNotes> {
    let mut notes = StageNotes::default();
    each_effective(folder, |record| add_note(&mut notes, record))?;
    Ok(notes)
}

/// The old and new name of each rename, in order.
pub fn moves(folder: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut moves = Vec::new();
    each_effective(folder, |record| {
        if let (RecordKind::Rename, Some(from)) = (record.kind(), &record.from) {
            moves.push((recorded_path(from), recorded_path(&record.target)));
        }
    })?;
    Ok(moves)
}

/// Visits the records but those of what was refused or failed.
fn each_effective(folder: &Path, mut visit: impl FnMut(&Record<'_>)) -> io::Result<()> {
    let mut reader = Reader::open(folder)?;
    let mut failed = HashSet::new();
    while let Some((record, _)) = reader.next_record()? {
        if record.kind() == RecordKind::Failed {
            failed.extend(record.of);
        }
    }
    reader.seek(0)?;
    while let Some((record, _)) = reader.next_record()? {
        if !record.is_refusal() && !failed.contains(&record.seq) {
            visit(&record);
        }
    }
    Ok(())
}

fn add_note(notes: &mut StageNotes, record: &Record<'_>) {
    let target = recorded_path(&record.target);
    let mut removed = Vec::new();
    if record.kind() == RecordKind::Rename {
        removed.extend(record.from.as_deref().map(recorded_path));
    }
    if record.kind() == RecordKind::Delete || record.replaces_target() {
        removed.push(target.clone());
    }
    removed.retain(|path| !notes.is_new(path));
    notes.originals.extend(removed);

    let set = match (record.kind(), record.change.as_deref()) {
        (RecordKind::Rename | RecordKind::Link, _) => &mut notes.arrivals,
        (RecordKind::Write, Some("create" | "mkdir" | "symlink")) => &mut notes.made,
        (RecordKind::Write, Some("access" | "attributes")) => &mut notes.retouched,
        _ => return,
    };
    set.insert(target);
}
