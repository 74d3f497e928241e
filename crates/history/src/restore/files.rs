//! The changes that a restorer makes to single names.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_git::is_inside_git_folder;
use reins_git::layout::looks_like_object;
use reins_sys::LogError;
use reins_sys::file::{fd_path, has_writers};
use rustix::fs::{self, Access, AtFlags, CWD, FileType, Mode, OFlags};

use super::metadata::set_metadata;
use super::restorer::Restorer;
use crate::journal::{BY_REINS, Blob, Content, Digest, Entry, State, identity_of};
use crate::plan::{Difference, Outcome, has_same_metadata};
use crate::record::{Authorship, Mutation, PARKED_PREFIX, Prepared, TEMPORARY_NAME};
use crate::saved::{
    Found, MAX_MERGED_SIZE, PIN, Priority, SPARE_ROOM, Source, allocated_size, free_space, is_text,
    reopen,
};

/// Whether the file that has the name is put right where it is. With other names, or names to
/// come back, it must be, or they would keep the run's content.
pub fn is_done_in_place(difference: &Difference) -> bool {
    let (Some(then), Some(now)) = (&difference.then, &difference.now) else { return false };
    let has_other_names = now.is_file() && (now.is_shared() || then.is_shared());
    then.is_same_file(now) && (difference.outcome == Outcome::Touched || has_other_names)
}

/// A directory, and a name in it.
struct Place {
    directory: File,
    name: OsString,
}

fn gone() -> io::Error {
    io::Error::other("its folder or its saved content is gone")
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
            name = beside.with_file_name(format!(
                "{PARKED_PREFIX}{}-{}",
                found.metadata.ino(),
                self.movable.len()
            ));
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

        match &present {
            Some(found)
                if is_done_in_place(difference) && difference.outcome == Outcome::Touched =>
            {
                self.change_metadata(found, then)?;
            }
            Some(found)
                if is_done_in_place(difference)
                    || self.cannot_replace(found, then)?
                    || is_held_open(found, then) && difference.source().is_none() =>
            {
                self.rewrite(found, then, author)?;
            }
            _ => match difference.source().filter(|source| self.movable.contains_key(*source)) {
                Some(source) => self.move_back(difference, source, present.as_ref())?,
                None => self.create(difference, then, present.as_ref())?,
            },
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

    /// Builds the file under a temporary name, and renames it over whatever is `present`.
    fn create(
        &mut self,
        difference: &Difference,
        then: &State,
        present: Option<&Found>,
    ) -> io::Result<()> {
        let path = &difference.path;
        let anchor = self.anchors.get(&then.identity()).filter(|_| then.is_shared()).cloned();
        let anchor = anchor.map(|anchor| self.contents.disk.find(&anchor)).transpose()?.flatten();
        let source = self.open_source(then, difference.outcome, present)?;
        let place = self.place(path)?;
        let returned = match &source {
            Some(source) if anchor.is_none() => file_to_return(then, source, &place.directory)?,
            _ => None,
        };

        let mut mutations = Vec::from_iter(present.map(|found| Mutation::Delete(found.subject())));
        mutations.push(Mutation::Create(path));
        let mut prepared = self.prepare(&mutations, author_of(difference), path)?;
        prepared.result = Some(self.version_of(path, then, source.as_ref())?);
        let directory = &place.directory;
        self.journalled(prepared, || {
            let link = |file| {
                fs::linkat(CWD, fd_path(file), directory, TEMPORARY_NAME, AtFlags::SYMLINK_FOLLOW)
            };
            let build = || {
                match (&anchor, returned) {
                    (Some(anchor), _) => return Ok(link(&anchor.file)?),
                    (None, Some((file, _))) if link(file).is_ok() => {}
                    _ => make_temporary(directory, then, source.as_ref())?,
                }
                set_metadata(
                    &fs::openat(directory, TEMPORARY_NAME, PIN, Mode::empty())?.into(),
                    then,
                )
            };
            let outcome = build().and_then(|()| {
                Ok(fs::renameat(directory, TEMPORARY_NAME, directory, &place.name)?)
            });
            // A rename between two names of one file succeeds, and leaves both.
            if outcome.is_err() || anchor.is_some() {
                fs::unlinkat(directory, TEMPORARY_NAME, AtFlags::empty())
                    .log_error("remove an unfinished file");
            }
            outcome
        })?;

        if anchor.is_none()
            && then.born.is_some()
            && let Some(made) = self.contents.disk.find(path)?
        {
            self.new_inodes.push((then.identity(), identity_of(&made.metadata)));
        }
        if let Some((file, name)) = returned
            && file.metadata()?.nlink() > 1
        {
            // The new name must be on the disk before the only other one goes.
            fs::syncfs(file)?;
            let name = name.file_name();
            self.recorder.write([Entry::Dropped { file: name.clone(), is_rebuildable: false }])?;
            std::fs::remove_file(self.contents.folder().join(&name))?;
            self.returned.insert(name, path.clone());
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

    /// The checked content of a regular file.
    fn open_source(
        &mut self,
        then: &State,
        outcome: Outcome,
        present: Option<&Found>,
    ) -> io::Result<Option<Source>> {
        if !then.is_file() {
            return Ok(None);
        }
        let content = match (&then.content, present) {
            (_, Some(found)) if outcome == Outcome::Touched => Content::Live(found.path.clone()),
            (Content::Saved(blob), _) if self.returned.contains_key(&blob.file_name()) => {
                Content::Live(self.returned[&blob.file_name()].clone())
            }
            (content, _) => content.clone(),
        };
        self.contents.open(&content)?.ok_or_else(gone).map(Some)
    }

    /// What the journal is to say that a restored name holds.
    fn version_of(&self, path: &Path, then: &State, source: Option<&Source>) -> io::Result<State> {
        let content = match (&then.content, source) {
            (Content::Saved(_), _) | (_, None) => then.content.clone(),
            (_, Some(source)) if source.length()? <= MAX_MERGED_SIZE => {
                let bytes = source.to_vec()?;
                let digest = Digest::of_bytes(&bytes);
                let is_merge_base =
                    is_text(&bytes) || is_inside_git_folder(path) && !looks_like_object(path);
                let saved = if is_merge_base {
                    self.recorder
                        .writer
                        .pack(&bytes, digest, Priority::OwnSmall)
                        .log_error("save a version")
                } else {
                    None
                };
                saved.map_or(Content::Hashed(digest), Content::Saved)
            }
            (_, Some(source)) => Content::Hashed(source.digest()?),
        };
        let size = source.map(Source::length).transpose()?;
        Ok(State {
            id: (0, 0),
            born: None,
            size,
            attributes: Vec::new(),
            ..then.with_content(content)
        })
    }

    fn prepare(
        &mut self,
        mutations: &[Mutation<'_>],
        author: Authorship,
        path: &Path,
    ) -> io::Result<Prepared> {
        let prepared = self.recorder.prepare_as(mutations, author);
        if let Some((_, why)) = &prepared.unsaved {
            return Err(io::Error::other(format!("it could not be saved first: {why}")));
        }
        if prepared.has_dropped_content() {
            self.report.discarded.push(path.to_owned());
        }
        Ok(prepared)
    }

    /// `perform` has its whole effect or none.
    fn journalled(
        &self,
        prepared: Prepared,
        perform: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let count = self.recorder.commit(BY_REINS, prepared)?;
        perform().inspect_err(|_| {
            self.recorder.cancel(count).log_error("cancel a step");
        })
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

    fn place(&mut self, path: &Path) -> io::Result<Place> {
        let (directory, name) = self.contents.disk.place(path)?.ok_or_else(gone)?;
        Ok(Place { directory: directory.try_clone()?, name: name.to_owned() })
    }
}

/// A server that has the file open would go on with the old one if it were replaced.
fn is_held_open(found: &Found, then: &State) -> bool {
    let is_same_file =
        then.is_same_file(&State::new(&found.metadata, Vec::new(), Content::Untouched));
    let is_written = |file: File| has_writers(file.as_fd()) == Ok(true);
    is_same_file && then.is_file() && reopen(&found.file, OFlags::RDONLY).is_ok_and(is_written)
}

fn author_of(difference: &Difference) -> Authorship {
    if difference.is_own { Authorship::Run } else { Authorship::Other }
}

/// The saved file itself, if the disk has no room for a copy of it.
fn file_to_return<'a>(
    then: &State,
    source: &'a Source,
    directory: &File,
) -> io::Result<Option<(&'a File, Blob)>> {
    let (Content::Saved(blob), Source::File(file)) = (&then.content, source) else {
        return Ok(None);
    };
    let metadata = file.metadata()?;
    let is_in_store = std::fs::read_link(fd_path(file))?.ends_with(blob.file_name());
    let has_room = free_space(directory)? >= allocated_size(&metadata) + SPARE_ROOM;
    Ok(if is_in_store && !has_room { Some((file, *blob)) } else { None })
}

fn make_temporary(directory: &File, then: &State, source: Option<&Source>) -> io::Result<()> {
    let private = Mode::RUSR | Mode::WUSR;
    match (&then.content, then.kind()) {
        (Content::Target(target), _) => fs::symlinkat(target.path(), directory, TEMPORARY_NAME)?,
        (_, FileType::RegularFile) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(fs::openat(directory, TEMPORARY_NAME, flags, private)?);
            source.ok_or_else(gone)?.copy_to(&file)?;
        }
        (_, kind) => fs::mknodat(directory, TEMPORARY_NAME, kind, private, 0)?,
    }
    Ok(())
}
