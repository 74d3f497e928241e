//! Files that the run sees and edits through masked copies.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_model::{Action, Change};
use rustix::fs::{self, AtFlags, OFlags};
use rustix::io::{Errno, Result};

use crate::backend::{Reply, STALE};
use crate::change::Pin;
use crate::guard::{Call, Masks};
use crate::permit::Moved;
use crate::pinned::{Name, Pinned};

impl Call<'_> {
    /// The masks, if `path` is under one.
    pub(crate) fn masks_of(&self, path: &Path) -> Option<&dyn Masks> {
        self.guard.masks().filter(|masks| masks.is_masked(path, self))
    }

    /// Opens an existing file for writing, and returns a draft of it.
    pub(crate) fn open_draft(
        &self,
        masks: &dyn Masks,
        found: &Pinned,
        flags: OFlags,
    ) -> Result<OwnedFd> {
        let real = self.open_to_change(found, OFlags::WRONLY)?.into();
        self.guard.opened_for_writing(&found.path, &real, self);
        masks.open_draft(&found.path, real.into(), flags, self)
    }
}

/// `ftruncate` to nothing. A caller that had to see the real file's inode now gets a draft in its place.
pub fn empty_file(call: &Call<'_>) -> Result<Reply> {
    let file = call.descriptor(0)?;
    if !fs::fcntl_getfl(&file)?.contains(OFlags::ACCMODE) {
        return Ok(Reply::Continue);
    }
    let found = Pinned::of(call.context, file)?;
    let Some(masks) = call.masks_of(&found.path) else { return Ok(Reply::Continue) };
    let draft = call.open_draft(masks, &found, OFlags::WRONLY | OFlags::TRUNC)?;
    call.replace_fd(call.int(0), draft).map(|()| Reply::Value(0))
}

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// Performs a rename as a write and a delete, if either end is masked. Returns whether it did.
///
/// The run may still hold the moved file open, so real values must never be put into that one.
pub fn move_by_copy(call: &Call<'_>, from: &Name, to: &Name) -> Result<bool> {
    let (Some(masks), Some(moved)) = (call.guard.masks(), &from.existing) else {
        return Ok(false);
    };
    let Some(outcome) = masks.content_after_move(moved, &to.path, call)? else { return Ok(false) };
    if to.existing.as_ref().is_some_and(|old| !old.metadata().is_file()) {
        // `mv` then removes what is there, and copies.
        return Err(Errno::XDEV);
    }
    let (real, content) = match (outcome, &to.existing) {
        (Moved::Unchanged, _) => return delete(call, from).map(|()| true),
        (Moved::Edited(content), Some(old)) => (call.open_to_change(old, OFlags::WRONLY)?, content),
        (Moved::Edited(content) | Moved::Secret(content), None) => {
            (create(call, to, moved)?, content)
        }
        (Moved::Secret(_), Some(_)) => {
            delete(call, to)?;
            // The call starts again, and finds the name free.
            return Err(STALE);
        }
    };
    let real = File::from(real);
    call.guard.opened_for_writing(&to.path, &real, call);
    reins_sys::file::overwrite(&real, &content).map_err(errno)?;
    masks.after_move(moved, &to.path, real.as_fd());
    drop(real);
    delete(call, from).map(|()| true)
}

fn create(call: &Call<'_>, name: &Name, model: &Pinned) -> Result<OwnedFd> {
    let action = Action::Write { path: &name.path, change: Change::Create };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    call.create(&action, &[Pin::Name(name)], model.metadata().mode(), |mode| {
        fs::openat(&name.directory, &name.text, flags, mode)
    })
}

fn delete(call: &Call<'_>, name: &Name) -> Result<()> {
    let action = Action::Delete { path: &name.path, is_directory: false };
    call.change(&action, &[Pin::Name(name)], || {
        fs::unlinkat(&name.directory, &name.text, AtFlags::empty())
    })
}

/// `FICLONE`. GNU `cp` refuses a source that is not the file that it looked up. So it is given the
/// real one, open for neither reading nor writing, and its clone of that is filled in here.
pub fn clone_file(call: &Call<'_>) -> Result<Option<Reply>> {
    let Some(masks) = call.guard.masks() else { return Ok(None) };
    let source = call.descriptor(2)?;
    if fs::fcntl_getfl(&source)? & OFlags::ACCMODE != OFlags::ACCMODE {
        return Ok(None);
    }
    let Some(content) = masks.content_of_clone(source.as_fd()) else { return Ok(None) };
    let mut target = File::from(call.descriptor(0)?);
    if !target.metadata().map_err(errno)?.is_file() {
        return Err(Errno::INVAL);
    }
    target.write_all(&content).map_err(errno)?;
    Ok(Some(Reply::Value(0)))
}
