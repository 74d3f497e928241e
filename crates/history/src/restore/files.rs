//! The changes that a restorer makes to single names.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_sys::LogError;
use reins_sys::file::{fd_path, has_writers};
use rustix::fs::{self, Access, AtFlags, Mode, OFlags};

use super::metadata::set_metadata;
use super::restorer::Restorer;
use super::steps::{author_of, gone};
use crate::journal::{BY_REINS, Content, Entry, State};
use crate::plan::{Difference, Outcome, has_same_metadata};
use crate::record::{Authorship, Mutation, PARKED_PREFIX};
use crate::saved::{Found, reopen};

/// Whether the file that has the name is put right where it is. With other names, or names to
/// come back, it must be, or they would keep the run's content.
pub fn is_done_in_place(difference: &Difference) -> bool {
    let (Some(then), Some(now)) = (&difference.then, &difference.now) else { return false };
    let has_other_names = now.is_file() && (now.is_shared() || then.is_shared());
    then.is_same_file(now) && (difference.outcome == Outcome::Touched || has_other_names)
}

impl Restorer<'_> {
    /// Lets a file be moved back to an old name. If its present name is needed first, it is parked
    /// next to `beside`.
    pub(super) fn make_movable(
        &mut self,
        difference: &Difference,
        beside: Option<&Path>,
    ) -> io::Result<()> {
        let mut name = difference.path.clone();
        if let Some(beside) = beside {
            let found = self.find_unchanged(difference)?.ok_or_else(gone)?;
            let parked = format!("{PARKED_PREFIX}{}-{}", found.metadata.ino(), self.movable.len());
            name = beside.with_file_name(parked);
            self.rename(&found, &name, None, Authorship::Other)?;
            self.vacated.insert(difference.path.clone());
        }
        self.movable.insert(difference.path.clone(), name);
        Ok(())
    }

    pub(super) fn remove(&mut self, difference: &Difference) -> io::Result<()> {
        let Some(found) = self.find_unchanged(difference)? else { return Ok(()) };
        let place = self.place(&difference.path)?;
        let flags = if found.metadata.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let prepared =
            self.prepare(&[Mutation::Delete(found.subject())], author_of(difference), &found.path)?;
        self.journalled(prepared, || Ok(fs::unlinkat(&place.directory, &place.name, flags)?))?;
        self.vacated.insert(difference.path.clone());
        Ok(())
    }

    pub(super) fn make_directory(&mut self, difference: &Difference) -> io::Result<()> {
        self.ensure_directory(&difference.path, Mode::RWXU)
    }

    /// A directory gets its mode and times once nothing more is to be put in it.
    pub(super) fn finish_directory(&mut self, difference: &Difference) -> io::Result<()> {
        let found = self.find(&difference.path)?.ok_or_else(gone)?;
        self.change_metadata(&found, difference.then.as_ref().ok_or_else(gone)?)
    }

    pub(super) fn put_file(&mut self, difference: &Difference) -> io::Result<()> {
        let path = &difference.path;
        let then = difference.then.as_ref().ok_or_else(gone)?;
        let present = self.find_unchanged(difference)?;
        let author = author_of(difference);
        self.ensure_directory(path.parent().ok_or_else(gone)?, Mode::from_raw_mode(0o755))?;

        let is_in_place = is_done_in_place(difference);
        if let Some(found) = &present
            && is_in_place
            && difference.outcome == Outcome::Touched
        {
            self.change_metadata(found, then)?;
        } else if let Some(found) = &present
            && (is_in_place || self.must_keep_inode(difference, found, then)?)
        {
            self.rewrite(found, then, author)?;
        } else if let Some(source) = difference.source()
            && self.movable.contains_key(source)
        {
            self.move_back(difference, source, present.as_ref())?;
        } else {
            self.create(difference, then, present.as_ref())?;
        }
        if then.is_shared() {
            self.anchors.entry(then.identity()).or_insert_with(|| path.clone());
        }
        Ok(())
    }

    /// Renames the file that the run left at `source` over whatever is `present`.
    fn move_back(
        &mut self,
        difference: &Difference,
        source: &Path,
        present: Option<&Found>,
    ) -> io::Result<()> {
        let then = difference.then.as_ref().ok_or_else(gone)?;
        let name = self.movable.get(source).cloned().ok_or_else(gone)?;
        let moved = self.find(&name)?.ok_or_else(gone)?;
        self.rename(&moved, &difference.path, present, author_of(difference))?;
        self.movable.remove(source);
        self.vacated.insert(source.to_owned());
        let moved = Found { path: difference.path.clone(), ..moved };
        if !has_same_metadata(then, &self.contents.disk.state(&moved)?) {
            self.change_metadata(&moved, then)?;
        }
        Ok(())
    }

    /// Writes the old content into the file that is there.
    fn rewrite(&mut self, found: &Found, then: &State, author: Authorship) -> io::Result<()> {
        let source = self.open_source(then, Outcome::Modified, None)?.ok_or_else(gone)?;
        // Another name of the same file may have had its turn.
        if source.length()? == found.metadata.len() {
            let now = self.contents.disk.state(found)?;
            if self.contents.are_same(then, &now)? {
                return self.change_metadata(found, then);
            }
        }
        let file = reopen(&found.file, OFlags::WRONLY)?;
        let prepared = self.prepare(&[Mutation::Content(found.subject())], author, &found.path)?;
        // The step is not cancelled if it fails, since it has the saved copy of what was there.
        self.recorder.commit(BY_REINS, prepared)?;
        source.overwrite(&file)?;
        let owns_it = found.metadata.uid() == rustix::process::geteuid().as_raw();
        match set_metadata(&found.file, then) {
            Err(error) if owns_it => return Err(error),
            other => other.log_error("restore the metadata of another user's file"),
        };
        let content = self.version_of(&found.path, then, Some(&source))?.content;
        let state = State::new(&file.metadata()?, Vec::new(), content);
        self.recorder.write([Entry::written(BY_REINS, state)])
    }

    fn rename(
        &mut self,
        moved: &Found,
        to: &Path,
        present: Option<&Found>,
        author: Authorship,
    ) -> io::Result<()> {
        let from = self.place(&moved.path)?;
        let place = self.place(to)?;
        let id = |found: &Found| (found.metadata.dev(), found.metadata.ino());
        if present.is_some_and(|present| id(present) == id(moved)) {
            let prepared = self.prepare(&[Mutation::Delete(moved.subject())], author, to)?;
            return self.journalled(prepared, || {
                Ok(fs::unlinkat(&from.directory, &from.name, AtFlags::empty())?)
            });
        }
        let mut mutations = Vec::from_iter(present.map(|found| Mutation::Delete(found.subject())));
        mutations.push(Mutation::Rename(moved.subject(), to));
        let prepared = self.prepare(&mutations, author, to)?;
        self.journalled(prepared, || {
            Ok(fs::renameat(&from.directory, &from.name, &place.directory, &place.name)?)
        })
    }

    fn change_metadata(&mut self, found: &Found, then: &State) -> io::Result<()> {
        let prepared = self.recorder.prepare(&[Mutation::Metadata(found.subject())]);
        self.recorder.commit(BY_REINS, prepared)?;
        set_metadata(&found.file, then)
    }

    /// Also makes the folders above it, which someone else may have removed.
    fn ensure_directory(&mut self, path: &Path, mode: Mode) -> io::Result<()> {
        if self.contents.disk.directory(path)?.is_some() {
            return Ok(());
        }
        self.ensure_directory(path.parent().ok_or_else(gone)?, Mode::from_raw_mode(0o700))?;
        let place = self.place(path)?;
        let prepared = self.recorder.prepare(&[Mutation::Create(path)]);
        self.journalled(prepared, || Ok(fs::mkdirat(&place.directory, &place.name, mode)?))
    }

    fn must_keep_inode(
        &mut self,
        difference: &Difference,
        found: &Found,
        then: &State,
    ) -> io::Result<bool> {
        let was_moved = difference.source().is_some();
        Ok(self.cannot_replace(found, then)? || !was_moved && is_held_open(found, then))
    }

    /// A file can be writable where its folder is not, or belong to another user.
    fn cannot_replace(&mut self, found: &Found, then: &State) -> io::Result<bool> {
        if !found.metadata.is_file()
            || !then.is_file()
            || then.id != (found.metadata.dev(), found.metadata.ino())
        {
            return Ok(false);
        }
        let user = rustix::process::geteuid();
        let directory = self.place(&found.path)?.directory;
        Ok(found.metadata.uid() != user.as_raw() && !user.is_root()
            || fs::access(fd_path(&directory), Access::WRITE_OK).is_err())
    }

    /// What has the name, provided that nobody has changed that since the plan was made.
    fn find_unchanged(&mut self, difference: &Difference) -> io::Result<Option<Found>> {
        let Some(found) = self.find(&difference.path)? else { return Ok(None) };
        let state = State::new(&found.metadata, Vec::new(), Content::Untouched);
        let is_unchanged = |planned: &State| {
            // A hard link shows what was just restored under another name.
            let has_other_writers = planned.is_directory() || planned.is_shared();
            planned.is_same_file(&state)
                && (has_other_writers
                    || (planned.modified, planned.size) == (state.modified, state.size))
        };
        if self.vacated.contains(&difference.path) && difference.then.is_none() {
            return Ok(None);
        }
        if !difference.now.as_ref().is_some_and(is_unchanged) {
            return Err(io::Error::other("someone changed it just now"));
        }
        Ok(Some(found))
    }

    fn find(&mut self, path: &Path) -> io::Result<Option<Found>> {
        self.contents.disk.release(path);
        self.contents.disk.find(path)
    }
}

/// A server that has the file open would go on with the old one if it were replaced.
fn is_held_open(found: &Found, then: &State) -> bool {
    let is_same_file =
        then.is_same_file(&State::new(&found.metadata, Vec::new(), Content::Untouched));
    let is_written = |file: File| has_writers(file.as_fd()) == Ok(true);
    is_same_file && then.is_file() && reopen(&found.file, OFlags::RDONLY).is_ok_and(is_written)
}
