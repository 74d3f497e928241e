//! One write in place, from its `open` until its content is accepted or taken back.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Instant;

use reins_model::{Action, Evidence, Record, Verdict};
use reins_policy::{Judgement, Policy, Zone};
use reins_supervisor::evidence::Files;

use super::pinned_name::{PinnedName, Snapshot};
use crate::decide::Request;
use crate::support::{OpenFile, describe, edited_meanwhile, merge, reopen_to_read};

pub struct GuardedWrite {
    pub path: PathBuf,
    pub name: PinnedName,
    /// The inode that the run writes to.
    pub open: OpenFile,
    /// What a refusal puts back.
    pub old: Option<Snapshot>,
    /// False for a secret file, whose content is only noted as the run's own.
    pub is_provisional: bool,
    /// Whether the name leads to the old content again, so that only the run's descriptors reach `file`.
    pub is_hidden: bool,
    /// Whether the run may be able to reach `file` with no further verdict.
    pub is_exposed: bool,
    /// The name beside it under which an agent's refused settings are kept.
    pub kept_as: Option<OsString>,
    pub writer: reins_net::Origin,
    pub looked_at: Instant,
}

impl GuardedWrite {
    /// Whether the run has since removed or replaced the name.
    pub fn is_superseded(&self) -> bool {
        !self.is_hidden && !self.name.holds(&self.open.file)
    }

    /// Puts the old content back under the name, while the run may go on writing.
    pub fn hide(&mut self, policy: &Policy) -> io::Result<()> {
        if self.is_hidden {
            return Ok(());
        }
        // In the workspace, such a copy could be committed, so only someone else's edit is kept.
        if policy.zone(&self.path) == Zone::Scratch
            || self.open.known_writers().writes_by_others > 0
        {
            self.kept_as = Some(self.name.keep_as_refused()?);
        }
        // The writer expects the name to exist.
        let stand_in =
            self.old.clone().or_else(|| Snapshot::of(&self.open.file).map(Snapshot::emptied));
        self.name.put(stand_in.as_ref())?;
        self.is_hidden = true;
        Ok(())
    }

    pub fn take_back(&mut self, policy: &Policy) -> io::Result<()> {
        self.hide(policy)?;
        let is_stand_in = self.name.snapshot().is_some_and(|now| now.content.is_empty());
        if self.old.is_none() && is_stand_in { self.name.put(None) } else { Ok(()) }
    }

    /// Adds to `new` what others have written under the name since the write was hidden.
    pub fn rebase(&mut self, new: &mut Option<Snapshot>) -> io::Result<()> {
        if !self.is_hidden || self.name.is_vacant() {
            return Ok(());
        }
        let current = self.name.snapshot().ok_or_else(edited_meanwhile)?;
        let base = self.old.as_ref().map_or(&[][..], |old| &old.content);
        if current.content == base {
            return Ok(());
        }
        let new = new.as_mut().ok_or_else(edited_meanwhile)?;
        new.content = merge(base, &new.content, &current.content)?;
        self.old = Some(current);
        Ok(())
    }

    /// Leaves `new`, which was judged, under the name. It is `None` if it was too large to read.
    pub fn accept(&self, new: Option<&Snapshot>, policy: &Policy) -> io::Result<()> {
        let Some(new) = new else {
            self.name.put_copy_of(&reopen_to_read(&self.open.file)?)?;
            return self.remove_kept_copy();
        };
        policy.accept_content(&self.path, &new.content);
        if self.is_hidden || self.is_exposed || !self.open.has_lease() {
            self.name.put(Some(new))?;
        }
        self.remove_kept_copy()
    }

    fn remove_kept_copy(&self) -> io::Result<()> {
        self.kept_as.as_ref().map_or(Ok(()), |kept| self.name.remove_beside(kept))
    }

    /// Whether the file came by a link or a rename, and still has another name.
    pub fn has_other_names(action: &Action<'_>, file: &File) -> bool {
        action.source().is_some() && file.metadata().is_ok_and(|metadata| metadata.nlink() > 1)
    }
}

/// The content that a write has left.
pub struct ContentRequest<'a> {
    pub policy: &'a Policy,
    pub write: &'a GuardedWrite,
    pub new: Option<&'a Snapshot>,
}

impl ContentRequest<'_> {
    pub fn is_allowed(&self) -> bool {
        self.judge().verdict == Verdict::Allow
    }
}

/// The writer may be gone by now, but rules can name its program.
impl Evidence for ContentRequest<'_> {
    fn principal(&self) -> std::sync::Arc<reins_model::Principal> {
        self.write.writer.principal.clone()
    }

    fn program(&self) -> Option<PathBuf> {
        Some(self.write.writer.program.clone())
    }
}

impl<'a> Request<'a> for ContentRequest<'a> {
    fn judge(&self) -> Judgement {
        self.policy.judge_content(&self.write.path, self.new.map(|new| &new.content[..]), self)
    }

    fn describe(&self) -> Record<'a> {
        crate::decide::record_of(
            &self.write.writer,
            "write",
            describe::path(self.policy, &self.write.path),
        )
    }

    fn diff(&self) -> Option<String> {
        if self.policy.is_secret_file(&self.write.path, &Files) {
            return None;
        }
        let old = self.write.old.as_ref().map_or(&[][..], |old| &old.content);
        Some(describe::diff(self.policy, old, &self.new?.content))
    }
}
