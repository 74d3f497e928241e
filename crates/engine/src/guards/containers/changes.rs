//! Judges, records and journals what a container has done to the workspace.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use reins_history::{Snapshot, TreeChange, TreeChangeKind};
use reins_model::{Action, Change, Evidence, Principal, Record, Verdict};
use reins_policy::{Judgement, MAX_CHECKED_BYTES};
use reins_supervisor::evidence;
use reins_sys::file::fd_path;

use crate::decide::RunContext;
use crate::guards::content::PinnedName;
use crate::guards::undo::Journal;
use crate::support::describe;

/// The changes that some containers have made.
pub struct ContainerChanges<'a> {
    pub run: &'a RunContext,
    pub journal: &'a Journal,
    /// The `program` of their records, such as "container web".
    pub program: String,
}

impl ContainerChanges<'_> {
    /// Takes back each change that the run could not have made unasked, such as a new hook. No mount
    /// can guard a name that does not exist yet. Returns whether there was any.
    pub fn take_back_refused(
        &self,
        snapshot: &Snapshot,
        changes: &[TreeChange],
    ) -> io::Result<bool> {
        let mut has_taken_back = false;
        let written = changes.iter().filter(|change| {
            use TreeChangeKind::{Created, Modified, Replaced};
            matches!(change.kind, Created | Modified | Replaced)
        });
        for path in written.flat_map(|change| change.beneath.iter().chain([&change.path])) {
            if let Some(judgement) = self.objection_to(snapshot, path) {
                self.take_back(snapshot, path, judgement)?;
                has_taken_back = true;
            }
        }
        Ok(has_taken_back)
    }

    fn objection_to(&self, snapshot: &Snapshot, path: &Path) -> Option<Judgement> {
        let policy = &self.run.policy;
        let metadata = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
        let target = metadata.is_symlink().then(|| path.read_link().unwrap_or_default());
        let change =
            target.as_deref().map_or(Change::Content, |target| Change::CreateSymlink { target });
        let mut judgement = policy.judge(&Action::Write { path, change }, &Aftermath(self.run));
        if judgement.verdict == Verdict::Allow || is_set_aside(path) {
            return None;
        }
        let is_about_content = metadata.is_file() && policy.is_judged_by_content(path);
        if let Some(reason) = judgement
            .reasons
            .first_mut()
            .filter(|reason| is_about_content && reason.source == "sensitive")
        {
            let (old, _) = self.journal.recorder.saved_content(snapshot, path).unwrap_or_default();
            let new = evidence::content(path, MAX_CHECKED_BYTES);
            reason.text = policy.new_program_setting(path, &old, new.as_deref())?;
        }
        Some(judgement)
    }

    /// The file is kept under another name, since it may be a person's work after all.
    fn take_back(&self, snapshot: &Snapshot, path: &Path, judgement: Judgement) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        let name = PinnedName::pin(path)?;
        if fd_path(name.folder()).read_link()? != folder {
            return Err(io::Error::other(format!("{} has been moved", folder.display())));
        }
        let kept = name.keep_as_refused()?;
        name.put(None)?;
        if let Some((content, mode)) = self.journal.recorder.saved_content(snapshot, path) {
            let restored = fd_path(name.folder()).join(path.file_name().unwrap_or_default());
            let mut options = std::fs::File::options();
            options
                .write(true)
                .create_new(true)
                .mode(mode & 0o777)
                .open(restored)?
                .write_all(&content)?;
        }
        let mut record = Record {
            verdict: Some(Verdict::Deny),
            score: judgement.score,
            reasons: judgement.reasons.clone().into(),
            ..self.record("write", path)
        };
        self.run.decider.note(&mut record);
        let explanation =
            format!("{}. What the container wrote is now in {}.", judgement.why(), kept.display());
        self.run.reporter.refused(&record, &explanation, &self.run.background());
        Ok(())
    }

    pub fn journal(&self, snapshot: &mut Snapshot, change: &TreeChange) -> io::Result<()> {
        let path = change.path.as_path();
        let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let write = |change| Action::Write { path, change };
        let action = match change.kind {
            TreeChangeKind::Touched => return Ok(()),
            TreeChangeKind::Deleted => Action::Delete { path, is_directory: false },
            TreeChangeKind::Created if is_directory => write(Change::CreateDirectory),
            TreeChangeKind::Created => write(Change::Create),
            TreeChangeKind::Replaced | TreeChangeKind::Modified => write(Change::Content),
            TreeChangeKind::Access => write(Change::Access),
        };
        let mut record =
            Record { verdict: Some(Verdict::Allow), ..self.record(action.name(), path) };
        if let Action::Write { change, .. } = action {
            record.change = Some(change.name().into());
        }
        let _commit = self.journal.versions.log.commit_lock.lock();
        let seq = self.run.log.append(&mut record)?;
        self.journal.recorder.journal_tree_change(seq, snapshot, change)?;
        let mut changed_files = self.run.reporter.changed_files();
        changed_files.add(&action);
        for path in &change.beneath {
            changed_files.add(&Action::Write { path, change: Change::Create });
        }
        Ok(())
    }

    fn record<'r>(&'r self, action: &'r str, path: &'r Path) -> Record<'r> {
        let note = Record::note(action, describe::path(&self.run.policy, path));
        Record { program: self.program.as_str().into(), ..note }
    }
}

/// Nothing runs a file of such a name.
fn is_set_aside(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.').ends_with(".refused")
}

/// The evidence about a change that no caller is waiting for.
struct Aftermath<'a>(&'a RunContext);

impl Evidence for Aftermath<'_> {
    fn principal(&self) -> Arc<Principal> {
        Principal::command()
    }

    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        evidence::content(path, limit)
    }

    fn size(&self, path: &Path) -> Option<u64> {
        evidence::size(path)
    }

    fn predates_run(&self, path: &Path) -> Option<bool> {
        let age = path.symlink_metadata().ok()?.created().ok()?.elapsed();
        Some(age.is_ok_and(|age| age > self.0.tree.age()))
    }
}
