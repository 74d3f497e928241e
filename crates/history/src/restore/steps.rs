//! What each kind of change to a name needs: its place, its old content and its journal entry.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use reins_git::is_inside_git_folder;
use reins_git::layout::looks_like_object;
use reins_sys::LogError;

use super::restorer::Restorer;
use crate::journal::{BY_REINS, Content, Digest, State};
use crate::plan::{Difference, Outcome};
use crate::record::{Authorship, Mutation, Prepared};
use crate::saved::{Found, MAX_MERGED_SIZE, Priority, Source, is_text};

/// A directory, and a name in it.
pub struct Place {
    pub directory: File,
    pub name: OsString,
}

pub fn gone() -> io::Error {
    io::Error::other("its folder or its saved content is gone")
}

pub fn author_of(difference: &Difference) -> Authorship {
    if difference.is_own { Authorship::Run } else { Authorship::Other }
}

impl Restorer<'_> {
    /// The checked content of a regular file.
    pub(super) fn open_source(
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
    pub(super) fn version_of(
        &self,
        path: &Path,
        then: &State,
        source: Option<&Source>,
    ) -> io::Result<State> {
        let content = match (&then.content, source) {
            (Content::Saved(_), _) | (_, None) => then.content.clone(),
            (_, Some(source)) if source.length()? <= MAX_MERGED_SIZE => {
                self.save_if_merge_base(path, &source.to_vec()?)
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

    fn save_if_merge_base(&self, path: &Path, bytes: &[u8]) -> Content {
        let digest = Digest::of_bytes(bytes);
        let is_gits_own = is_inside_git_folder(path) && !looks_like_object(path);
        if !is_text(bytes) && !is_gits_own {
            return Content::Hashed(digest);
        }
        let saved = self.recorder.writer.pack(bytes, digest, Priority::OwnSmall);
        saved.log_error("save a version").map_or(Content::Hashed(digest), Content::Saved)
    }

    pub(super) fn prepare(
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
    pub(super) fn journalled(
        &self,
        prepared: Prepared,
        perform: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let count = self.recorder.commit(BY_REINS, prepared)?;
        perform().inspect_err(|_| {
            self.recorder.cancel(count).log_error("cancel a step");
        })
    }

    pub(super) fn place(&mut self, path: &Path) -> io::Result<Place> {
        let (directory, name) = self.contents.disk.place(path)?.ok_or_else(gone)?;
        Ok(Place { directory: directory.try_clone()?, name: name.to_owned() })
    }
}
