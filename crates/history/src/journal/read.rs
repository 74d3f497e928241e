//! Reads a journal, and says which parts of it are damaged.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_sys::Sha256;

use super::select::Selection;
use super::{BY_REINS, Entry, FILE, Step, VERSION, checksum};
use crate::disk::{Disk, about};
use crate::state::{Content, State};

/// The length and hash of a journal at the end of its run. The run's signed log holds them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalSeal {
    /// In bytes. Undos and applies add lines after these.
    pub length: u64,
    /// SHA-256, in hex.
    pub sha256: String,
}

impl JournalSeal {
    /// A seal that was read from a log.
    pub fn new(length: u64, sha256: String) -> Self {
        Self { length, sha256 }
    }

    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self::new(bytes.len() as u64, hex::encode(Sha256::of(bytes)))
    }
}

/// A part of a journal that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// A sentence that names the file.
    pub message: String,
    /// The log's records whose changes may be missing: from the last that is known before the
    /// damage to the first that is known after it.
    pub records: RangeInclusive<u64>,
}

#[derive(Default)]
pub struct Journal {
    /// One for each line.
    pub entries: Vec<Entry>,
    pub damage: Vec<Damage>,
}

impl Journal {
    /// With `paths`, the steps that have no bearing on those are skipped.
    pub fn read(folder: &Path, paths: &[PathBuf], seal: Option<&JournalSeal>) -> io::Result<Self> {
        let file = folder.join(FILE);
        let bytes = match std::fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(about(&file))?,
        };
        let selection = Selection::new(&bytes, paths);
        let is_whole = selection.is_none();
        let (entries, bad_lines) = parse(&bytes, selection)?;

        let mut journal = Self { entries, damage: Vec::new() };
        for position in bad_lines {
            journal.note_damage(&file, position, &format!("line {} is garbled", position + 1));
        }
        if let Some(seal) = seal {
            match bytes.get(..seal.length as usize) {
                None => {
                    let why = format!("it has {} of its {} bytes", bytes.len(), seal.length);
                    journal.note_damage(&file, journal.entries.len(), &why);
                }
                Some(sealed)
                    if is_whole
                        && journal.damage.is_empty()
                        && JournalSeal::of(sealed) != *seal =>
                {
                    let message = format!("{} is not what the run's log sealed", file.display());
                    journal.damage.push(Damage { message, records: 0..=u64::MAX });
                }
                Some(_) => {}
            }
        }
        journal.forget_dropped(folder);
        Ok(journal)
    }

    /// Gives every step the workspace's new name.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        for entry in &mut self.entries {
            entry.relocate(from, to);
        }
    }

    fn note_damage(&mut self, file: &Path, position: usize, why: &str) {
        let record = |entry: &Entry| match entry {
            Entry::Change { seq, .. } if *seq != BY_REINS => Some(*seq),
            _ => None,
        };
        let (before, after) = self.entries.split_at(position);
        let first = before.iter().rev().find_map(record).unwrap_or(0);
        let last = after.iter().find_map(record).unwrap_or(u64::MAX);
        let message = format!("{} is damaged: {why}", file.display());
        self.damage.push(Damage { message, records: first..=last });
    }

    /// Marks the contents that were removed on purpose, so that their absence is no damage.
    fn forget_dropped(&mut self, folder: &Path) {
        let mut dropped = HashMap::new();
        for entry in &self.entries {
            if let Entry::Dropped { file, is_rebuildable } = entry
                && !folder.join(file).exists()
            {
                dropped.insert(file.clone(), *is_rebuildable);
            }
        }
        if dropped.is_empty() {
            return;
        }
        for entry in &mut self.entries {
            let is_version = matches!(entry, Entry::Written { .. });
            if let Some(State { content, .. }) = entry.state_mut()
                && let Content::Saved(blob) = content
                && let Some(&is_rebuildable) = dropped.get(&blob.file_name())
            {
                *content = if is_rebuildable && !is_version {
                    Content::Rebuildable
                } else {
                    Content::Hashed(blob.digest)
                };
            }
        }
    }
}

/// The entries of some lines from the middle of a journal.
pub fn parse_lines(bytes: &[u8]) -> io::Result<Vec<Entry>> {
    Ok(parse(bytes, None)?.0)
}

/// Returns an entry for each whole line, and the positions of the damaged ones.
fn parse(bytes: &[u8], mut selection: Option<Selection>) -> io::Result<(Vec<Entry>, Vec<usize>)> {
    let mut entries = Vec::new();
    let mut bad_lines = Vec::new();
    // The positions of the lines that a `cancel` counts.
    let mut changes = Vec::new();
    for line in whole_lines(bytes) {
        let position = entries.len();
        if selection.as_mut().is_some_and(|selection| !selection.wants(line)) {
            if Selection::is_change(line) {
                changes.push(position);
            }
            entries.push(Entry::Skipped);
            continue;
        }
        let entry = parse_line(line).unwrap_or_else(|| {
            bad_lines.push(position);
            changes.push(position);
            Entry::Skipped
        });
        match &entry {
            Entry::Format { version } if *version > VERSION => {
                let message = format!("journal format {version} needs a newer reins");
                return Err(io::Error::other(message));
            }
            Entry::Change { .. } => changes.push(position),
            Entry::Cancel { count } => {
                for cancelled in changes.split_off(changes.len().saturating_sub(*count)) {
                    entries[cancelled] = Entry::Skipped;
                }
            }
            Entry::Moved { from, to } => {
                for earlier in &mut entries {
                    earlier.relocate(from.path(), to.path());
                }
            }
            _ => {}
        }
        entries.push(entry);
    }
    Ok((entries, bad_lines))
}

/// The lines without their ends. What follows the last line end was cut short by a kill.
pub(super) fn whole_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes).map(move |end| {
        let line = &bytes[start..end];
        start = end + 1;
        line
    })
}

/// A line of format 2 is `[ENTRY,"CHECKSUM"]`, and one of format 1 is the entry alone.
pub(super) fn parse_line(line: &[u8]) -> Option<Entry> {
    let Some(inner) = line.strip_prefix(b"[") else { return serde_json::from_slice(line).ok() };
    let (json, digits) = inner.strip_suffix(b"\"]")?.split_last_chunk::<8>()?;
    let json = json.strip_suffix(b",\"")?;
    if checksum(json).as_bytes() != digits {
        return None;
    }
    serde_json::from_slice(json).ok()
}

/// The positions of the last steps, if their writer was killed before it carried them out.
pub fn unperformed_steps(entries: &[Entry]) -> Vec<usize> {
    let unsettled =
        entries.iter().enumerate().rev().take_while(|(_, entry)| {
            !matches!(entry, Entry::Settled { .. } | Entry::Cancel { .. })
        });
    let mut steps = unsettled.filter_map(|(position, entry)| match entry {
        Entry::Change { step, .. } => Some((position, step)),
        _ => None,
    });
    let Some((last_position, last)) = steps.next() else { return Vec::new() };
    let metadata = |path: &Path| Some(Disk::default().find(path).ok()??.metadata);
    let is_still_there = |step: &Step| match step {
        Step::Delete { path, was } => metadata(path.path()).is_some_and(|found| {
            let now = State::new(&found, Vec::new(), Content::Untouched);
            now.is_same_file(was) && now.modified == was.modified
        }),
        _ => false,
    };
    // A replacement is two steps with one effect.
    let replaced = steps.next().filter(|(_, step)| step.path() == last.path());
    let replaced = replaced.filter(|(_, step)| is_still_there(step)).map(|(position, _)| position);
    let is_unperformed = match last {
        Step::Rename { from, inode, .. } => {
            metadata(from.path()).is_some_and(|found| found.ino() == *inode)
        }
        Step::Create { path, .. } => replaced.is_some() || metadata(path.path()).is_none(),
        Step::Delete { .. } => is_still_there(last),
        Step::Modify { .. } | Step::Observe { .. } => false,
    };
    if is_unperformed { replaced.into_iter().chain([last_position]).collect() } else { Vec::new() }
}
