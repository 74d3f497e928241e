//! Makes a file anew: under a temporary name at first, so that the real one is never half written.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};

use super::metadata::set_metadata;
use super::restorer::Restorer;
use super::steps::{Place, author_of, gone};
use crate::journal::{Blob, Content, Entry, State, identity_of};
use crate::plan::Difference;
use crate::record::{Mutation, TEMPORARY_NAME};
use crate::saved::{Found, PIN, SPARE_ROOM, Source, allocated_size, free_space};

impl Restorer<'_> {
    /// Builds the file, and renames it over whatever is `present`.
    pub(super) fn create(
        &mut self,
        difference: &Difference,
        then: &State,
        present: Option<&Found>,
    ) -> io::Result<()> {
        let path = &difference.path;
        let anchor = self.find_anchor(then)?;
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
        if let Some(anchor) = anchor {
            return self.journalled(prepared, || link_in_place(&anchor.file, &place));
        }
        let saved_file = returned.map(|(file, _)| file);
        self.journalled(prepared, || {
            let built = build_in_place(&place, then, source.as_ref(), saved_file);
            built.inspect_err(|_| remove_temporary(&place.directory))
        })?;

        if then.born.is_some()
            && let Some(made) = self.contents.disk.find(path)?
        {
            self.new_inodes.push((then.identity(), identity_of(&made.metadata)));
        }
        if let Some((file, blob)) = returned
            && file.metadata()?.nlink() > 1
        {
            self.drop_returned(file, blob, path)?;
        }
        Ok(())
    }

    /// Another name of the same file, if one has been restored already.
    fn find_anchor(&mut self, then: &State) -> io::Result<Option<Found>> {
        match self.anchors.get(&then.identity()) {
            Some(anchor) if then.is_shared() => self.contents.disk.find(anchor),
            _ => Ok(None),
        }
    }

    /// Takes a saved file out of the history, now that it is back at `path`.
    fn drop_returned(&mut self, file: &File, blob: Blob, path: &Path) -> io::Result<()> {
        // The new name must be on the disk before the only other one goes.
        fs::syncfs(file)?;
        let name = blob.file_name();
        self.recorder.write([Entry::Dropped { file: name.clone(), is_rebuildable: false }])?;
        std::fs::remove_file(self.contents.folder().join(&name))?;
        self.returned.insert(name, path.to_owned());
        Ok(())
    }
}

fn link_in_place(file: &File, place: &Place) -> io::Result<()> {
    let outcome = link_temporary(file, &place.directory).and_then(|()| rename_temporary(place));
    // A rename between two names of one file succeeds, and leaves both.
    remove_temporary(&place.directory);
    outcome
}

fn build_in_place(
    place: &Place,
    then: &State,
    source: Option<&Source>,
    saved_file: Option<&File>,
) -> io::Result<()> {
    let directory = &place.directory;
    let is_linked = saved_file.is_some_and(|file| link_temporary(file, directory).is_ok());
    if !is_linked {
        make_temporary(directory, then, source)?;
    }
    let temporary = File::from(fs::openat(directory, TEMPORARY_NAME, PIN, Mode::empty())?);
    set_metadata(&temporary, then)?;
    rename_temporary(place)
}

fn link_temporary(file: &File, directory: &File) -> io::Result<()> {
    Ok(fs::linkat(CWD, fd_path(file), directory, TEMPORARY_NAME, AtFlags::SYMLINK_FOLLOW)?)
}

fn rename_temporary(Place { directory, name }: &Place) -> io::Result<()> {
    Ok(fs::renameat(directory, TEMPORARY_NAME, directory, name)?)
}

fn remove_temporary(directory: &File) {
    fs::unlinkat(directory, TEMPORARY_NAME, AtFlags::empty())
        .log_error("remove an unfinished file");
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
