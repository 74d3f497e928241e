//! Renames from and onto masked files, as editors save and as backups are restored.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use reins_model::{Action, Evidence, Verdict};
use reins_policy::Zone;
use reins_secrets::{MAX_FILE_BYTES, is_placeholder};
use reins_supervisor::{Call, Moved, Pinned};

use super::files::{Draft, MaskedFiles, content_of};
use crate::decide::new_mask;
use crate::support::OrWarn;

impl MaskedFiles {
    /// `None` leaves the rename to be judged as any other.
    pub(super) fn plan_move(
        &self,
        moved: &Pinned,
        to: &Path,
        call: &Call<'_>,
    ) -> io::Result<Option<Moved>> {
        if !moved.metadata().is_file() {
            return Ok(None);
        }
        let read = Action::Read { path: &moved.path };
        // This notices a file that the run has just closed, and which so holds no unseen secret.
        self.content.wait_for_answers(&read, call)?;
        if self.activate_if_secret(&moved.path, call) {
            self.save_closed_drafts(Some(call));
            return self.move_secrets(moved, to, call);
        }
        if !self.activate_if_secret(to, call)
            || self.run.judge.judge(&read, call).verdict != Verdict::Allow
        {
            return Ok(None);
        }
        self.save_closed_drafts(Some(call));
        let old = call.content(to, MAX_FILE_BYTES).unwrap_or_default();
        let mut files = self.files.lock();
        // The user may have changed a secret since the run last read the file.
        if let Ok(copy) = self.prepare(&files, to, &old) {
            self.activate(&mut files, to, copy.mask);
        }
        let Some(file) = files.get_mut(to) else { return Ok(None) };
        let restored = self.restore(&mut file.mask, &content_of(&moved.file)?)?;
        // git's credential store rewrites its file after every use, with the last login first.
        if self.run.policy.zone(to) == Zone::Outside
            && sorted_lines(&restored) == sorted_lines(&old)
        {
            return Ok(Some(Moved::Unchanged));
        }
        Ok(Some(Moved::Edited(restored)))
    }

    /// A masked file moves with no question to a name under which it stays masked.
    fn move_secrets(
        &self,
        moved: &Pinned,
        to: &Path,
        call: &Call<'_>,
    ) -> io::Result<Option<Moved>> {
        let content = content_of(&moved.file)?;
        // Its own secrets go as they are, so those of the target could not be put back.
        if has_placeholder(&content) && self.activate_if_secret(to, call) {
            return Err(io::Error::other("it would leave a placeholder where a secret was"));
        }
        let policy = &*self.run.policy;
        let files = self.files.lock();
        let Some(source) = files.get(&moved.path) else { return Ok(None) };
        let is_covered = new_mask(&self.run.policy, to, &self.environment).covers(
            &source.mask,
            &content,
            &|text| policy.secret_spans(text),
        );
        if !is_covered || source.draft.is_some() || !policy.would_guard(to, &content, call) {
            return Ok(None);
        }
        policy.keep_masked(to);
        Ok(Some(Moved::Secret(content)))
    }

    pub(super) fn finish_move(&self, moved: &Pinned, to: &Path, real: BorrowedFd<'_>) {
        let mut files = self.files.lock();
        if let Some(source) = files.get(&moved.path).map(|file| file.mask.clone()) {
            let mut mask = files.get(to).map_or_else(
                || new_mask(&self.run.policy, to, &self.environment),
                |file| file.mask.clone(),
            );
            mask.adopt(&source);
            self.activate(&mut files, to, mask).draft = None;
        } else if let Some(file) = files.get_mut(to) {
            let draft = self.draft_if_still_open(moved, real);
            file.draft = draft.or_warn(&self.run.reporter, "follow a renamed draft").flatten();
            self.watch_drafts();
        }
    }

    /// Called after a plain rename. What was known of the files that were there does not hold for
    /// those that came, which the run may have open.
    pub(super) fn follow_rename(&self, action: &Action<'_>) {
        let Action::Rename { from, to, exchange, .. } = *action else { return };
        self.login.after_move(from);
        let mut files = self.files.lock();
        let is_affected = |path: &PathBuf| path.starts_with(from) || path.starts_with(to);
        let affected: Vec<_> = files.extract_if(|path, _| is_affected(path)).collect();
        for (path, file) in affected {
            let (root, rest) = match (path.strip_prefix(from), path.strip_prefix(to)) {
                (Ok(rest), _) => (to, rest),
                (_, Ok(rest)) if exchange => (from, rest),
                _ => continue,
            };
            let path: PathBuf = root.iter().chain(rest).collect();
            self.activate(&mut files, &path, file.mask).draft = file.draft;
        }
    }

    /// Some programs rename their new file before they have written all of it.
    fn draft_if_still_open(
        &self,
        moved: &Pinned,
        real: BorrowedFd<'_>,
    ) -> io::Result<Option<Draft>> {
        let open = self.run.open_files.follow(&moved.file)?;
        if !open.is_open() {
            return Ok(None);
        }
        let base = content_of(&real)?;
        let initial = b"\0".to_vec();
        Ok(Some(Draft { open, real: real.try_clone_to_owned()?.into(), initial, base }))
    }
}

fn has_placeholder(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let mut words = text.split(|next: char| !next.is_ascii_alphanumeric());
    // A row of X alone is a sample that a person typed.
    words.any(|word| is_placeholder(word) && word.contains(|letter| letter != 'X'))
}

fn sorted_lines(content: &[u8]) -> Vec<&[u8]> {
    let mut lines: Vec<_> =
        content.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect();
    lines.sort_unstable();
    lines
}
