//! Keeps git in a guest from committing a masked copy.
//!
//! On the host, git is given no copy. A guest's reads all come from virtiofsd, so there the object
//! that git has written is checked before it gets its name.

use std::sync::atomic::Ordering;

use reins_git::layout::looks_like_object;
use reins_model::{Action, Evidence};
use reins_secrets::MAX_FILE_BYTES;
use reins_supervisor::Call;
use rustix::io::{Errno, Result};

use super::files::MaskedFiles;
use crate::support::describe;

/// Room for the largest masked file, with an object's header and the compression's.
const MAX_OBJECT_BYTES: usize = 2 * MAX_FILE_BYTES;

impl MaskedFiles {
    /// Refuses to store an object that holds a placeholder of this run's.
    pub fn check_git_object(&self, action: &Action<'_>, call: &Call<'_>) -> Result<()> {
        let (Action::Link { from, to } | Action::Rename { from, to, .. }) = *action else {
            return Ok(());
        };
        let policy = &self.run.policy;
        if !policy.settings.vm || !self.has_masked.load(Ordering::Relaxed) || !looks_like_object(to)
        {
            return Ok(());
        }
        let object = call.content(from, MAX_OBJECT_BYTES).unwrap_or_default();
        let Some(blob) = reins_git::loose::blob(&object[..], MAX_OBJECT_BYTES) else {
            return Ok(());
        };
        let files = self.files.lock();
        let Some((path, _)) = files.iter().find(|(_, file)| file.mask.has_orphans(&blob, &[]))
        else {
            return Ok(());
        };
        let line = format!(
            "git may not store the masked copy of {}, since it would commit its placeholders. Leave that file out.",
            describe::path(policy, path)
        );
        drop(files);
        self.run.reporter.explain_failure(call, line);
        Err(Errno::PERM)
    }
}
