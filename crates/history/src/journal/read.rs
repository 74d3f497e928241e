//! Reads a journal, or as much of it as is wanted, and says which of those parts are damaged.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use reins_sys::Sha256;

use super::bytes::Bytes;
use super::entry::{BY_REINS, Entry};
use super::line::{self, Cursor, FILE, VERSION};
use super::state::{Content, State};
use super::timeline::Timeline;

/// The length and hash of a journal at the end of its run. The run's signed log holds them.
#[derive(Clone, Debug, PartialEq, Eq)]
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

    /// The seal of the first `limit` bytes of the journal in `folder`.
    pub(crate) fn of(folder: &Path, limit: u64) -> io::Result<Self> {
        let mut file = File::open(folder.join(FILE))?.take(limit);
        let mut hasher = Sha256::default();
        let mut buffer = vec![0; 256 << 10];
        let mut length = 0;
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            length += count as u64;
        }
        Ok(Self::new(length, hex::encode(hasher.finish())))
    }
}

/// A part of a journal that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// A sentence that names the file.
    pub message: String,
    /// The log's records whose changes may be missing: from the last that is known before the
    /// damage to the first that is known after it.
    pub records: RangeInclusive<u64>,
}

/// Some lines of a journal.
#[derive(Default)]
pub struct Lines {
    /// In order, each with its position.
    pub entries: Vec<(usize, Entry)>,
    pub damage: Vec<Damage>,
}

/// An open journal. Only its outline is held in memory.
#[derive(Default)]
pub struct Journal {
    pub path: PathBuf,
    pub timeline: Timeline,
    /// Where its lines stopped when it was opened. Later ones are never read.
    pub end: Cursor,
    /// The format of its first line.
    pub first_version: u32,
    /// The record of the run's last step.
    pub last_seq: u64,
    /// Where its last two steps begin.
    pub last_steps: [Cursor; 2],
    /// The positions of steps that are to be read as cancelled.
    pub cancelled: Vec<usize>,
    /// Each rename of the workspace: its position, and the two names.
    moves: Vec<(usize, Bytes, Bytes)>,
    /// The files of saved contents that were removed on purpose, and whether each was build output.
    dropped: HashMap<String, bool>,
    /// `None` if the run changed nothing.
    file: Option<File>,
}

impl Journal {
    /// Reads through the journal in `folder`, but parses only the few lines that are no steps.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut journal = Self { path: folder.join(FILE), ..Self::default() };
        let file = match File::open(&journal.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(journal),
            other => other.map_err(|error| journal.naming_itself(error))?,
        };
        let end = line::each_line(&file, Cursor::default(), |at, text| journal.outline(at, text));
        journal.end = end.map_err(|error| journal.naming_itself(error))?;
        journal.timeline.finish(journal.end.position);
        journal.dropped.retain(|name, _| !folder.join(name).exists());
        journal.file = Some(file);
        Ok(journal)
    }

    /// The name that the latest lines have for the workspace, if it has been renamed.
    pub fn last_workspace(&self) -> Option<&Path> {
        self.moves.last().map(|(_, _, to)| to.path())
    }

    /// Gives every line the workspace's new name.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        self.timeline.relocate(from, to);
        self.moves.push((usize::MAX, from.into(), to.into()));
    }

    /// Whether paths can be picked from its lines as they are written.
    pub fn can_be_filtered(&self) -> bool {
        self.first_version > 1 && self.moves.is_empty()
    }

    /// Parses the lines from `start` on that `wants` accepts, given their positions and text.
    pub fn read(
        &self,
        start: Cursor,
        mut wants: impl FnMut(usize, &[u8]) -> bool,
    ) -> io::Result<Lines> {
        let Some(file) = &self.file else { return Ok(Lines::default()) };
        let mut parser = Parser::default();
        line::each_line(file, start, |Cursor { position, .. }, text| {
            if position < self.end.position && wants(position, text) {
                parser.parse(position, text);
            } else if position < self.end.position && line::seq_of_step(text).is_some() {
                parser.steps.push(position);
            }
            Ok(())
        })?;
        let Parser { mut entries, garbled, .. } = parser;
        for (position, entry) in &mut entries {
            if self.cancelled.contains(position) {
                *entry = Entry::Skipped;
            }
            for (_, from, to) in self.moves.iter().filter(|(at, ..)| at > position) {
                entry.relocate(from.path(), to.path());
            }
            self.forget_dropped(entry);
        }
        find_saved_copies(&mut entries);
        let damage = garbled.into_iter().map(|position| self.garbled(position, &entries)).collect();
        Ok(Lines { entries, damage })
    }

    /// The position of the run's first step after a record, and of its last step of all.
    pub fn steps_around(&self, record: u64) -> io::Result<(Option<usize>, usize)> {
        let (mut later, mut last) = (None, 0);
        self.read(Cursor::default(), |position, text| {
            if let Some(seq) = line::seq_of_step(text).filter(|seq| *seq != BY_REINS) {
                later = later.or((seq > record).then_some(position));
                last = position;
            }
            false
        })?;
        Ok((later, last))
    }

    /// Damage that lost whatever followed the last step.
    pub fn cut_short(&self, why: &str) -> Damage {
        self.damage(why, self.last_seq..=u64::MAX)
    }

    pub fn damage(&self, why: &str, records: RangeInclusive<u64>) -> Damage {
        Damage { message: format!("{} is damaged: {why}", self.path.display()), records }
    }

    pub(super) fn each_line(&self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let wants_none = |_, text: &[u8]| {
            visit(text);
            false
        };
        self.read(Cursor::default(), wants_none).map(drop)
    }

    fn outline(&mut self, at: Cursor, text: &[u8]) -> io::Result<()> {
        if let Some(seq) = line::seq_of_step(text) {
            self.last_seq = self.last_seq.max(seq);
            self.last_steps = [self.last_steps[1], at];
            self.timeline.add_step();
            return Ok(());
        }
        if line::seq_of_result(text).is_some() {
            return Ok(());
        }
        match line::parse(text) {
            Some(Entry::Format { version }) if version > VERSION => {
                return Err(io::Error::other(format!("format {version} needs a newer reins")));
            }
            Some(Entry::Format { version }) if at.position == 0 => self.first_version = version,
            Some(Entry::Dropped { file, is_rebuildable }) => {
                self.dropped.insert(file, is_rebuildable);
            }
            Some(Entry::Moved { from, to }) => {
                self.timeline.relocate(from.path(), to.path());
                self.moves.push((at.position, from, to));
            }
            Some(entry) => self.timeline.add(at, entry),
            None => {}
        }
        Ok(())
    }

    fn garbled(&self, position: usize, entries: &[(usize, Entry)]) -> Damage {
        let record = |(_, entry): &(usize, Entry)| match entry {
            Entry::Change { seq, .. } if *seq != BY_REINS => Some(*seq),
            _ => None,
        };
        let (before, after) = entries.split_at(entries.partition_point(|(at, _)| *at < position));
        let first = before.iter().rev().find_map(record).unwrap_or(0);
        let last = after.iter().find_map(record).unwrap_or(u64::MAX);
        self.damage(&format!("line {} is garbled", position + 1), first..=last)
    }

    /// Marks the contents that were removed on purpose, so that their absence is no damage.
    fn forget_dropped(&self, entry: &mut Entry) {
        if self.dropped.is_empty() {
            return;
        }
        let is_old_content = matches!(entry, Entry::Change { .. });
        for state in entry.states_mut() {
            if let Content::Saved(blob) = state.content
                && let Some(&is_rebuildable) = self.dropped.get(&blob.file_name())
            {
                state.content = if is_rebuildable && is_old_content {
                    Content::Rebuildable
                } else {
                    Content::Hashed(blob.digest)
                };
            }
        }
    }

    fn naming_itself(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

/// A version that was only hashed may have been saved later, when it was about to be overwritten.
fn find_saved_copies(entries: &mut [(usize, Entry)]) {
    let states = entries.iter_mut().flat_map(|(_, entry)| entry.states_mut());
    let hashed = |state: &mut State| {
        if let Content::Hashed(digest) = state.content { Some(digest) } else { None }
    };
    let wanted: HashSet<_> = states.filter_map(hashed).collect();
    let mut saved = HashMap::new();
    for state in entries.iter_mut().rev().flat_map(|(_, entry)| entry.states_mut()) {
        match state.content {
            Content::Saved(blob) if wanted.contains(&blob.digest) => {
                saved.insert(blob.digest, blob);
            }
            Content::Hashed(digest) if saved.contains_key(&digest) => {
                state.content = Content::Saved(saved[&digest]);
            }
            _ => {}
        }
    }
}

/// The entries of some whole lines from the middle of a journal.
pub fn parse_lines(bytes: &[u8]) -> Vec<(usize, Entry)> {
    let mut parser = Parser::default();
    for (position, text) in bytes.trim_ascii_end().split(|&byte| byte == b'\n').enumerate() {
        parser.parse(position, text);
    }
    parser.entries
}

#[derive(Default)]
struct Parser {
    entries: Vec<(usize, Entry)>,
    garbled: Vec<usize>,
    /// The positions of the lines that a `cancel` counts, parsed or not.
    steps: Vec<usize>,
}

impl Parser {
    fn parse(&mut self, position: usize, text: &[u8]) {
        let entry = line::parse(text).unwrap_or(Entry::Skipped);
        match entry {
            Entry::Skipped => {
                self.garbled.push(position);
                self.steps.push(position);
            }
            Entry::Change { .. } => self.steps.push(position),
            Entry::Cancel { count } => {
                for cancelled in self.steps.split_off(self.steps.len().saturating_sub(count)) {
                    if let Ok(index) = self.entries.binary_search_by_key(&cancelled, |(at, _)| *at)
                    {
                        self.entries[index].1 = Entry::Skipped;
                    }
                }
            }
            _ => {}
        }
        self.entries.push((position, entry));
    }
}
