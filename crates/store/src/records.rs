//! What a run's log says about its changes.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_audit::Reader;
use reins_history::{Damage, JournalSeal, RunLog, StageNotes};
use reins_model::{Record, RecordKind, Verdict};
use reins_sys::LogError;

use crate::details::recorded_path;

/// The seal is among the last records. Only repeated refusals can follow it.
const SEAL_WITHIN_BYTES: [u64; 2] = [16 << 10, 4 << 20];

const ANY_PROCESS: i32 = -1;
/// How many of a killed run's last blocks of records are searched for a change.
const MAX_BLOCKS_SEARCHED: usize = 64;

/// What a run's log says about its journal. A damaged log is no reason to keep anyone from their
/// files, so it says nothing.
pub struct JournalRecords {
    pub folder: PathBuf,
    /// A folder in which every change is journalled.
    pub workspace: Option<PathBuf>,
}

impl RunLog for JournalRecords {
    fn seal(&self) -> Option<JournalSeal> {
        journal_seal(&self.folder).log_error("read the journal's seal")?
    }

    fn last_change(&self) -> Option<u64> {
        last_change_in(&self.folder, self.workspace.as_ref()?).log_error("read a run's log")?
    }

    fn paths_in(&self, damage: &[Damage]) -> Vec<PathBuf> {
        changed_in(&self.folder, damage).unwrap_or_else(|_| vec!["/".into()])
    }
}

/// The latest change in `workspace` after which its process went on. A kill can come between a
/// process's very last record and its line in the journal.
fn last_change_in(folder: &Path, workspace: &Path) -> io::Result<Option<u64>> {
    let mut reader = Reader::open(folder)?.skipping_damage();
    let mut offset = u64::MAX;
    let mut went_on = HashSet::new();
    let mut failed = HashSet::new();
    for _ in 0..MAX_BLOCKS_SEARCHED {
        let (start, records) = reader.block_before(offset)?;
        for record in records.iter().rev() {
            failed.extend(record.of.filter(|_| record.kind() == RecordKind::Failed));
            let is_journalled = is_change(record)
                && record.verdict == Some(Verdict::Allow)
                && !failed.contains(&record.seq)
                && recorded_path(&record.target).starts_with(workspace);
            // Changes are made one at a time, so any later one shows that this one was finished.
            if is_journalled && (went_on.contains(&record.pid) || went_on.contains(&ANY_PROCESS)) {
                return Ok(Some(record.seq));
            }
            went_on.insert(if is_journalled { ANY_PROCESS } else { record.pid });
        }
        if start == 0 {
            break;
        }
        offset = start;
    }
    Ok(None)
}

fn is_change(record: &Record<'_>) -> bool {
    let kinds = [RecordKind::Write, RecordKind::Delete, RecordKind::Link, RecordKind::Rename];
    record.verdict.is_some() && kinds.contains(&record.kind())
}

/// The record with which a run's log seals its journal.
pub fn seal_record(seal: JournalSeal) -> Record<'static> {
    let record = Record::note(RecordKind::History.as_str(), "journal.jsonl");
    Record { sha256: Some(seal.sha256), bytes: Some(seal.length), ..record }
}

/// `None` for a run that is live, was killed, changed nothing or has format 1.
fn journal_seal(folder: &Path) -> io::Result<Option<JournalSeal>> {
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
fn changed_in(folder: &Path, damage: &[Damage]) -> io::Result<Vec<PathBuf>> {
    let mut reader = Reader::open(folder)?;
    let mut paths = Vec::new();
    while let Some((record, _)) = reader.next_record()? {
        let is_rename = record.kind() == RecordKind::Rename;
        // The records at either end have a sound line. Only a rename has more than one.
        let is_affected = |damage: &Damage| {
            let is_at_an_end =
                [damage.records.start(), damage.records.end()].contains(&&record.seq);
            damage.records.contains(&record.seq) && (is_rename || !is_at_an_end)
        };
        if is_change(&record) && damage.iter().any(is_affected) {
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
        notes.moves.extend(removed.iter().map(|from| (from.clone(), target.clone())));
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
