//! Filters that pick the lines which bear on a question, so that the rest need not be parsed.

use std::collections::HashSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use memchr::memmem::{self, Finder};

use super::entry::BY_REINS;
use super::line::{self, StepHead};
use super::read::Journal;

/// With more names than this, reading every line is quicker.
const MAX_NAMES: usize = 128;

/// Picks the lines about some paths.
pub struct PathFilter {
    /// The chosen paths, and every other name that their files have had.
    names: Vec<Vec<u8>>,
    /// The `seq` of each wanted step.
    records: HashSet<u64>,
    wants_last_step: bool,
    single_link: Finder<'static>,
}

impl PathFilter {
    /// `None` if every line must be read.
    pub fn new(journal: &Journal, paths: &[PathBuf]) -> io::Result<Option<Self>> {
        if paths.is_empty() || !journal.can_be_filtered() {
            return Ok(None);
        }
        let mut renames = Vec::new();
        journal.each_line(|line| {
            if let Some(StepHead { path, renamed_to: Some(to), .. }) = StepHead::of(line) {
                renames.push((path.into_owned(), to.into_owned()));
            }
        })?;
        let normal = |path: &PathBuf| path.components().collect::<PathBuf>();
        let mut names: Vec<_> =
            paths.iter().map(|path| normal(path).as_os_str().as_bytes().to_vec()).collect();
        let mut next = 0;
        while let Some(name) = names.get(next).cloned() {
            for (from, to) in &renames {
                for other in [renamed(&name, from, to), renamed(&name, to, from)] {
                    let is_new = |other: &Vec<u8>| !names.iter().any(|name| is_under(other, name));
                    names.extend(other.filter(is_new));
                }
                if names.len() > MAX_NAMES {
                    return Ok(None);
                }
            }
            next += 1;
        }
        let single_link = Finder::new(br#""links":1,"#);
        Ok(Some(Self { names, records: HashSet::new(), wants_last_step: false, single_link }))
    }

    pub fn wants(&mut self, line: &[u8]) -> bool {
        if let Some(of) = line::seq_of_result(line) {
            return if of == BY_REINS { self.wants_last_step } else { self.records.contains(&of) };
        }
        let Some(step) = StepHead::of(line) else { return !line::is_checkpoint(line) };
        let is_related = |path: &[u8]| {
            self.names.iter().any(|name| is_under(path, name) || is_under(name, path))
        };
        // A change through any hard link shows in the chosen name.
        let has_state = matches!(step.kind, b"modify" | b"delete");
        self.wants_last_step = is_related(&step.path)
            || step.renamed_to.as_deref().is_some_and(is_related)
            || has_state && self.single_link.find(line).is_none();
        if self.wants_last_step {
            self.records.insert(step.seq);
        }
        self.wants_last_step
    }
}

/// Picks, from the lines after a checkpoint's own, those that tell what it left: the results of its
/// steps, the next step on each of its files, and where they were moved.
#[derive(Default)]
pub struct SequelFilter {
    last_seq: u64,
    names: HashSet<Vec<u8>>,
    /// Names that stand for everything beneath them too.
    trees: HashSet<Vec<u8>>,
    /// The folders above all of those, whose moves take them along.
    folders: HashSet<Vec<u8>>,
    /// Names whose next step has been found.
    finished: HashSet<Vec<u8>>,
}

impl SequelFilter {
    /// To be called for each of the checkpoint's own lines.
    pub fn note(&mut self, line: &[u8]) {
        let Some(step) = StepHead::of(line) else { return };
        self.last_seq = self.last_seq.max(step.seq);
        self.watch(&step.path);
        if let Some(to) = &step.renamed_to {
            self.watch_tree(to);
        } else if step.kind == b"create" && memmem::find(line, b":true}").is_some() {
            self.watch_tree(&step.path);
        }
    }

    pub fn wants(&mut self, line: &[u8]) -> bool {
        if let Some(of) = line::seq_of_result(line) {
            return of != BY_REINS && of <= self.last_seq;
        }
        let Some(step) = StepHead::of(line) else { return !line::is_checkpoint(line) };
        let is_watched = self.names.contains(&*step.path)
            || !self.trees.is_empty() && folders_above(&step.path).any(|f| self.trees.contains(f));
        if let Some(to) = &step.renamed_to {
            let is_wanted = is_watched || self.folders.contains(&*step.path);
            if is_wanted {
                self.watch_tree(to);
                self.finished.remove(&**to);
            }
            return is_wanted;
        }
        if !is_watched || self.finished.contains(&*step.path) {
            return false;
        }
        // A step that changes only metadata saves no content.
        if step.kind != b"modify" || memmem::find(line, br#""content":"untouched""#).is_none() {
            self.finished.insert(step.path.into_owned());
        }
        true
    }

    fn watch(&mut self, path: &[u8]) {
        self.names.insert(path.to_vec());
        for folder in folders_above(path) {
            if !self.folders.insert(folder.to_vec()) {
                break;
            }
        }
    }

    fn watch_tree(&mut self, path: &[u8]) {
        self.watch(path);
        self.trees.insert(path.to_vec());
    }
}

/// The nearest first.
fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memrchr_iter(b'/', path).map(|slash| &path[..slash])
}

fn is_under(path: &[u8], folder: &[u8]) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || folder == b"/")
}

/// What a rename of `from` to `to` makes of `name`, or of something beneath it.
fn renamed(name: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    if is_under(name, from) {
        Some([to, &name[from.len()..]].concat())
    } else if is_under(from, name) {
        Some(to.to_vec())
    } else {
        None
    }
}
