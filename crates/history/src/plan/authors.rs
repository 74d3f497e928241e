//! Who wrote what, found by playing the journal forwards. This does no I/O.
//!
//! The journal says what each step left in its file. If the next step on that name found something
//! else, someone edited it in between.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use reins_git::layout::looks_like_object;

use crate::journal::{BY_REINS, Bytes, Content, Digest, Entry, Identity, State, Step};

/// A change to one name by someone other than the run. `None` is a free name.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The position of the step that came upon it. [`Edit::LATEST`] if none has.
    pub position: usize,
    /// What the run had left. Its content is [`Content::Lost`] if that is unknown.
    pub base: Option<State>,
    pub found: Option<State>,
    /// Whether an undo with `--force` has overwritten it since.
    pub is_overruled: bool,
}

impl Edit {
    pub const LATEST: usize = usize::MAX;

    pub fn new(position: usize, base: Option<State>, found: Option<State>) -> Self {
        Self { position, base, found, is_overruled: false }
    }
}

/// What a name should hold after the last step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expected {
    /// No step has touched it.
    #[default]
    Unknown,
    Absent,
    /// A content that no step has changed, though the file was moved or its metadata changed.
    Inherited,
    /// A file that someone else put into a folder of the run's, and that the run then moved.
    Others,
    /// The index of a [`Version`].
    Written(usize),
}

/// What one step left.
pub struct Version<'a> {
    /// The position of that step, or of a later one that moved the file or changed its metadata.
    pub position: usize,
    /// Unknown in format 1, and for a file that was still open.
    pub state: Option<&'a State>,
    /// Whether a later step changed its metadata, so that its mode may be another.
    has_later_metadata: bool,
    /// Whether an undo or an apply wrote it, so that it may be anyone's work.
    pub is_by_reins: bool,
}

/// A version that the step at `position` copied from someone else's file.
pub struct Copied<'a> {
    pub position: usize,
    pub original: &'a Path,
    pub state: &'a State,
}

#[derive(Default)]
struct Name<'a> {
    expected: Expected,
    /// What holds for the names beneath it that are not in `children`.
    unlisted: Expected,
    children: HashMap<&'a OsStr, Name<'a>>,
}

#[derive(Default)]
pub struct Authors<'a> {
    root: Name<'a>,
    versions: Vec<Version<'a>>,
    /// The latest version of each inode, under any of its names.
    by_inode: HashMap<Identity, usize>,
    digests: OnceCell<HashSet<Digest>>,
    /// The git objects that steps made.
    objects: HashSet<&'a Path>,
    has_steps_of_run: bool,
    /// By the position of the step that came upon them.
    pub edits: HashMap<usize, Edit>,
    pub copies: Vec<Copied<'a>>,
}

impl Version<'_> {
    /// What it is, as the base of an edit that led to `found`.
    pub fn as_base(&self, found: Option<&State>) -> Option<State> {
        let mut base = self.state?.clone();
        if let Some(found) = found
            && found.kind() == base.kind()
            && (self.has_later_metadata || base.is_shared() || found.is_shared())
        {
            base.mode = found.mode;
        }
        Some(base)
    }

    /// Whether it is a hard link that was not read, and whose size or time tells of an edit.
    pub fn is_link_edited_in(&self, found: &State) -> bool {
        self.state.is_some_and(|left| {
            left.content == Content::Lost
                && left.is_shared()
                && !self.has_later_metadata
                && (left.size, left.modified) != (found.size, found.modified)
        })
    }
}

impl<'a> Authors<'a> {
    pub fn new(entries: impl Iterator<Item = (usize, &'a Entry)> + Clone) -> Self {
        let mut authors = Self::default();
        let replaced = replaced_versions(entries.clone().map(|(_, entry)| entry));
        let mut by_record = HashMap::new();
        for (position, entry) in entries {
            match entry {
                Entry::Change { seq, step, .. } => {
                    authors.has_steps_of_run |= *seq != BY_REINS;
                    if step.was().is_none() && looks_like_object(step.path()) {
                        authors.objects.insert(step.path());
                    }
                    if let Some(version) = authors.play(position, step) {
                        authors.versions[version].is_by_reins = *seq == BY_REINS;
                        authors.versions[version].state =
                            authors.versions[version].state.or(replaced.get(seq).copied());
                        by_record.insert(*seq, version);
                    } else {
                        by_record.remove(&BY_REINS);
                    }
                }
                Entry::Written { of, state, copy_of } => {
                    if let Some(&version) = by_record.get(of) {
                        authors.learn(version, state);
                        if let Some(original) = copy_of.as_ref().map(Bytes::path) {
                            let position = authors.versions[version].position;
                            authors.copies.push(Copied { position, original, state });
                        }
                    }
                }
                Entry::Folder { of, path, files } => {
                    if let Some(&whole) = by_record.get(of) {
                        authors.learn_folder(whole, path.path(), files);
                    }
                }
                // The version that follows a cancelled step is not the step's before it.
                Entry::Skipped => drop(by_record.remove(&BY_REINS)),
                _ => {}
            }
        }
        authors
    }

    pub fn expected(&self, path: &Path) -> Expected {
        let mut name = &self.root;
        for part in path.iter().skip(1) {
            match name.children.get(part) {
                Some(child) => name = child,
                None => return name.unlisted,
            }
        }
        name.expected
    }

    pub fn version(&self, index: usize) -> &Version<'a> {
        &self.versions[index]
    }

    /// The latest version of this inode. A write through any hard link counts.
    pub fn version_of_inode(&self, state: &State) -> Option<&Version<'a>> {
        self.by_inode.get(&state.identity()).map(|index| &self.versions[*index])
    }

    /// Whether someone else made a loose git object. A redo cannot tell, and need not.
    pub fn is_others_object(&self, path: &Path) -> bool {
        self.has_steps_of_run && !self.objects.contains(path)
    }

    /// Whether the run left this content in any file.
    pub fn has_written(&self, digest: Digest) -> bool {
        let by_run = self.versions.iter().filter(|version| !version.is_by_reins);
        let digests = || by_run.filter_map(|version| version.state?.content.digest()).collect();
        self.digests.get_or_init(digests).contains(&digest)
    }

    /// Returns the version that the step begins, if it does.
    fn play(&mut self, position: usize, step: &'a Step) -> Option<usize> {
        match step {
            Step::Create { path, whole } => {
                self.check(position, path.path(), None);
                let version = self.begin_version(position);
                let expected = Expected::Written(version);
                let unlisted = if *whole { expected } else { Expected::Absent };
                *self.present(path.path()) = Name { expected, unlisted, ..Name::default() };
                Some(version)
            }
            Step::Modify { path, was } if was.content == Content::Untouched => {
                let expected = self.inherit(path.path(), position);
                let by_name =
                    if let Expected::Written(index) = expected { Some(index) } else { None };
                for index in by_name.into_iter().chain(self.by_inode.get(&was.identity()).copied())
                {
                    self.versions[index].has_later_metadata = true;
                }
                None
            }
            Step::Modify { path, was } => {
                self.check(position, path.path(), Some(was));
                let version = self.begin_version(position);
                self.present(path.path()).expected = Expected::Written(version);
                self.by_inode.insert(was.identity(), version);
                Some(version)
            }
            Step::Delete { path, was } => {
                self.check(position, path.path(), Some(was));
                *self.present(path.path()) = Name::absent();
                if !was.is_shared() {
                    self.by_inode.remove(&was.identity());
                } else if !self.by_inode.contains_key(&was.identity()) {
                    // This is what its other names hold, until someone edits those.
                    let version = self.begin_version(position);
                    self.learn(version, was);
                }
                None
            }
            Step::Rename { from, to, exchange, .. } => {
                self.inherit(from.path(), position);
                let moved = std::mem::replace(self.present(from.path()), Name::absent());
                if *exchange {
                    self.inherit(to.path(), position);
                }
                let other = std::mem::replace(self.present(to.path()), moved);
                if *exchange {
                    *self.present(from.path()) = other;
                }
                None
            }
            Step::Observe { path, was } => {
                self.check(position, path.path(), was.as_ref());
                if let Some(was) = was {
                    let version = self.begin_version(position);
                    self.versions[version].state = Some(was);
                    self.present(path.path()).expected = Expected::Written(version);
                } else {
                    *self.name(path.path(), Parents::AsTheyAre) = Name::absent();
                }
                None
            }
        }
    }

    /// Notes an edit if the step at `position` found something that no earlier step left.
    fn check(&mut self, position: usize, path: &Path, found: Option<&State>) {
        let base = match (self.expected(path), found) {
            (Expected::Absent | Expected::Others, Some(_)) => None,
            (Expected::Written(index), _) => {
                let Some(base) = self.versions[index].as_base(found) else { return };
                if found.is_some_and(|found| !self.is_edited(index, &base, found)) {
                    return;
                }
                Some(base)
            }
            _ => return,
        };
        self.edits.insert(position, Edit::new(position, base, found.cloned()));
    }

    fn is_edited(&self, index: usize, base: &State, found: &State) -> bool {
        // The file was saved while its writer still had it open.
        if found.is_same_file(base)
            && found.modified < base.modified
            && found.changed < base.changed
        {
            return false;
        }
        let through_another_name = self.by_inode.get(&found.identity()).filter(|i| **i != index);
        if let Some(other) = through_another_name
            && self.versions[*other].state.is_none_or(|s| s.has_same_content(found) != Some(false))
        {
            return false;
        }
        match base.has_same_content(found) {
            Some(is_same) => !is_same || base.mode != found.mode,
            None => self.versions[index].is_link_edited_in(found),
        }
    }

    fn begin_version(&mut self, position: usize) -> usize {
        self.versions.push(Version {
            position,
            state: None,
            has_later_metadata: false,
            is_by_reins: false,
        });
        self.versions.len() - 1
    }

    fn learn(&mut self, version: usize, state: &'a State) {
        self.versions[version].state = Some(state);
        if state.content.digest().is_some() && state.id != (0, 0) {
            let latest = self.by_inode.entry(state.identity()).or_insert(version);
            *latest = version.max(*latest);
        }
    }

    /// Gives each name beneath a whole folder a version of its own. Any other name there is free.
    fn learn_folder(&mut self, whole: usize, top: &'a Path, files: &'a [(Bytes, State)]) {
        if self.expected(top) != Expected::Written(whole) {
            return;
        }
        let position = self.versions[whole].position;
        for (name, state) in files {
            let version = self.begin_version(position);
            self.learn(version, state);
            let listed = self.beneath(top, name.path());
            if listed.expected == Expected::Written(whole) {
                listed.expected = Expected::Written(version);
            }
        }
        let folders = files.iter().filter(|(_, state)| state.is_directory());
        for name in folders.map(|(name, _)| name.path()).chain([Path::new("")]) {
            self.beneath(top, name).unlisted = Expected::Absent;
        }
    }

    fn beneath(&mut self, top: &'a Path, inner: &'a Path) -> &mut Name<'a> {
        inner.iter().fold(self.present(top), Name::child)
    }

    /// Notes that a step found the name in use, and left its content alone.
    fn inherit(&mut self, path: &'a Path, position: usize) -> Expected {
        let name = self.present(path);
        name.expected = match name.expected {
            Expected::Unknown => Expected::Inherited,
            Expected::Absent => Expected::Others,
            other => other,
        };
        let expected = name.expected;
        if let Expected::Written(index) = expected {
            self.versions[index].position = position;
        }
        expected
    }

    fn present(&mut self, path: &'a Path) -> &mut Name<'a> {
        self.name(path, Parents::Exist)
    }

    fn name(&mut self, path: &'a Path, parents: Parents) -> &mut Name<'a> {
        let mut name = &mut self.root;
        for part in path.iter().skip(1) {
            if parents == Parents::Exist && name.expected == Expected::Absent {
                name.expected = Expected::Inherited;
            }
            name = name.child(part);
        }
        name
    }
}

/// By record, the versions that someone else had replaced or removed by the time they were hashed.
/// Their lines may come after the step that found the replacement.
fn replaced_versions<'a>(entries: impl Iterator<Item = &'a Entry>) -> HashMap<u64, &'a State> {
    let replaced = |entry: &'a Entry| match entry {
        Entry::Written { of, state, .. } if state.links == 0 && *of != BY_REINS => {
            Some((*of, state))
        }
        _ => None,
    };
    entries.filter_map(replaced).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Parents {
    /// A step has just worked in them.
    Exist,
    AsTheyAre,
}

impl<'a> Name<'a> {
    fn child(&mut self, part: &'a OsStr) -> &mut Self {
        let expected = self.unlisted;
        self.children.entry(part).or_insert(Self {
            expected,
            unlisted: expected,
            ..Self::default()
        })
    }

    fn absent() -> Self {
        Self { expected: Expected::Absent, unlisted: Expected::Absent, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::testing::{change, create, delete, file, modify, rename, written};

    fn edits(entries: &[Entry]) -> Vec<usize> {
        let mut positions: Vec<_> =
            Authors::new(entries.iter().enumerate()).edits.into_keys().collect();
        positions.sort();
        positions
    }

    #[test]
    fn a_step_that_finds_the_last_version_is_no_edit() {
        let entries = [
            change(1, create("/w/tmp")),
            change(2, rename("/w/tmp", "/w/f")),
            written(1, file(1, "agent")),
            change(3, modify("/w/f", file(1, "agent"))),
        ];
        assert!(edits(&entries).is_empty());
    }

    #[test]
    fn another_content_a_missing_file_and_a_stranger_are_edits() {
        let entries = [
            change(1, create("/w/f")),
            written(1, file(1, "agent")),
            change(2, modify("/w/f", file(2, "mine"))),
            written(2, file(2, "agent")),
            change(3, create("/w/f")),
            change(4, create("/w/folder")),
            change(5, delete("/w/folder/mine", file(3, "mine"))),
        ];
        assert_eq!(edits(&entries), [2, 4, 6]);
    }

    #[test]
    fn a_write_through_another_name_is_the_runs() {
        let entries = [
            change(1, create("/w/f")),
            written(1, file(1, "first")),
            change(2, create("/w/link")),
            change(3, modify("/w/link", file(1, "first"))),
            written(3, file(1, "second")),
            change(4, delete("/w/f", file(1, "second"))),
        ];
        assert!(edits(&entries).is_empty());
    }
}
