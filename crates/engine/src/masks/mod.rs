//! Masked files. The run reads a copy with placeholders and writes to a draft, both in memory.
//!
//! Real values are only ever written to a file that held them already, or that the supervisor has
//! just created. The run has no descriptor for either.

mod drafts;
mod mounted;
mod moves;
mod reads;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use reins_model::{Action, Endpoint, Evidence, Reason, Verdict};
use reins_net::Network;
use reins_policy::{Judgement, Masking, Policy};
use reins_secrets::{MAX_FILE_BYTES, Mask};
use reins_store::RunDir;
use reins_supervisor::{Call, Masks, Moved, Pinned};
use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::{MemfdFlags, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use self::drafts::Draft;
pub use self::mounted::Delivery;
use crate::decide::{Decider, Judge};
use crate::hooks::Actions;
use crate::launch::Environment;
use crate::logins::is_git_transport;
use crate::report::Reporter;
use crate::ssh::SshAgent;
use crate::watchers::ContentGuard;

pub struct MaskedFiles {
    this: Weak<Self>,
    run: RunDir,
    judge: Judge,
    decider: Arc<Decider>,
    reporter: Arc<Reporter>,
    content: Arc<ContentGuard>,
    network: Arc<Network>,
    ssh: Arc<SshAgent>,
    /// The variables that the run was given.
    environment: Environment,
    /// Each file that the run has had a copy or a draft of.
    files: Mutex<HashMap<PathBuf, MaskedFile>>,
    /// Spares every other action the lock.
    has_drafts: AtomicBool,
    /// The copy that `cp` is to get of each device and inode.
    clones: Mutex<HashMap<(u64, u64), Vec<u8>>>,
}

struct MaskedFile {
    mask: Mask,
    draft: Option<Draft>,
}

/// A masked copy that has not been handed out yet.
struct Prepared {
    mask: Mask,
    content: Vec<u8>,
    hides_anything: bool,
}

impl MaskedFiles {
    pub fn new(
        run: RunDir,
        actions: &Actions,
        network: Arc<Network>,
        ssh: Arc<SshAgent>,
        environment: Environment,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            run,
            judge: actions.judge.clone(),
            decider: actions.decider.clone(),
            reporter: actions.reporter.clone(),
            content: actions.content.clone(),
            network,
            ssh,
            environment,
            files: Mutex::default(),
            has_drafts: AtomicBool::new(false),
            clones: Mutex::default(),
        })
    }

    fn policy(&self) -> &Policy {
        self.judge.policy()
    }

    fn is_active(&self, path: &Path) -> bool {
        self.files.lock().contains_key(path)
    }

    fn prepare(
        &self,
        files: &HashMap<PathBuf, MaskedFile>,
        path: &Path,
        real: &[u8],
    ) -> Result<Prepared, reins_secrets::Error> {
        let mut mask = files.get(path).map_or_else(
            || new_mask(self.policy(), path, &self.environment),
            |file| file.mask.clone(),
        );
        let content = mask.hide(real, &|text| self.policy().secret_spans(text))?;
        Ok(Prepared { mask, hides_anything: content != real, content })
    }

    /// From now on the run gets no descriptor for `path` unless a person says so.
    fn activate<'a>(
        &self,
        files: &'a mut HashMap<PathBuf, MaskedFile>,
        path: &Path,
        mask: Mask,
    ) -> &'a mut MaskedFile {
        self.policy().keep_masked(path);
        self.network.add_credentials(path, mask.credentials());
        if !files.contains_key(path) {
            self.run.note_masked(path, self.policy().meant(path)).log_error("note a masked file");
        }
        let draft = files.remove(path).and_then(|file| file.draft);
        files.entry(path.to_owned()).or_insert(MaskedFile { mask, draft })
    }

    /// Masks a file that the run is about to change, if it has secrets that the run may not read.
    fn activate_if_secret(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if self.is_active(path) {
            return true;
        }
        if self.policy().masking(path, evidence).is_none()
            || self.judge.judge(&Action::Read { path }, evidence).verdict == Verdict::Allow
        {
            return false;
        }
        let Some(real) = evidence.content(path, MAX_FILE_BYTES) else { return false };
        let mut files = self.files.lock();
        match self.prepare(&files, path, &real) {
            Ok(copy) if copy.hides_anything => {
                self.activate(&mut files, path, copy.mask);
                true
            }
            _ => false,
        }
    }

    /// git runs its credential helper only after a 401, on a connection that must already be
    /// decrypted. So its stores are masked before it connects.
    pub fn before_connect(&self, to: Endpoint<'_>, call: &Call<'_>) {
        if matches!(to, Endpoint::Inet { .. }) && is_git_transport(self.policy(), call) {
            for store in self.policy().git_token_stores() {
                self.activate_if_secret(store, call);
            }
        }
    }

    /// Called before an action is judged, so that it finds every closed draft saved.
    pub fn before(&self, action: &Action<'_>, call: &Call<'_>) {
        if self.has_drafts.load(Ordering::SeqCst) {
            self.save_closed_drafts(Some(call));
        }
        // A backup with placeholders may be put in its place.
        if let Action::Delete { path, is_directory: false } = *action {
            self.activate_if_secret(path, call);
        }
    }
}

impl Masks for MaskedFiles {
    fn is_masked(&self, path: &Path, call: &Call<'_>) -> bool {
        self.activate_if_secret(path, call)
    }

    fn open_draft(
        &self,
        path: &Path,
        real: OwnedFd,
        flags: OFlags,
        call: &Call<'_>,
    ) -> rustix::io::Result<OwnedFd> {
        self.save_closed_drafts(Some(call));
        self.draft_of(path, real.into(), flags).map_err(|error| self.failed(path, &error, call))
    }

    fn content_after_move(
        &self,
        moved: &Pinned,
        to: &Path,
        call: &Call<'_>,
    ) -> rustix::io::Result<Option<Moved>> {
        self.plan_move(moved, to, call).map_err(|error| self.failed(to, &error, call))
    }

    fn after_move(&self, moved: &Pinned, to: &Path, real: BorrowedFd<'_>) {
        self.finish_move(moved, to, real);
    }

    fn renamed(&self, action: &Action<'_>) {
        self.follow_rename(action);
    }

    fn content_of_clone(&self, source: BorrowedFd<'_>) -> Option<Vec<u8>> {
        let stat = rustix::fs::fstat(source).ok()?;
        self.clones.lock().get(&(stat.st_dev, stat.st_ino)).cloned()
    }
}

fn new_mask(policy: &Policy, path: &Path, environment: &Environment) -> Mask {
    let mut mask = Mask::new(path, policy.meant(path));
    // A shell profile would otherwise replace the agent's own key with a placeholder.
    for (name, value) in environment {
        mask.reveal(&name.to_string_lossy(), &value.to_string_lossy());
    }
    mask
}

/// Reads one byte more than can be masked, so that too large a file is noticed.
fn content_of(file: &impl AsFd) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(fd_path(file))?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}

/// A file in memory with the mode and times of `model`, open for reading only.
fn memory_file(content: &[u8], model: &impl AsFd) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("masked", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    let stat = rustix::fs::fstat(model)?;
    let modified = Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ };
    rustix::fs::futimens(
        &file,
        &Timestamps { last_access: modified, last_modification: modified },
    )?;
    let reader = File::open(fd_path(&file))?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(stat.st_mode & 0o777))?;
    Ok(reader)
}

fn errno(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::PERM)
}

/// A file's masked copy, and when a caller gets it.
struct MaskedCopy {
    masking: Masking,
    mask: Mask,
    content: Vec<u8>,
}

impl MaskedCopy {
    /// `None` if the file as it is now has no masked copy for this caller.
    fn of(
        policy: &Policy,
        path: &Path,
        environment: &Environment,
        evidence: &dyn Evidence,
    ) -> Option<Self> {
        let masking = policy.masking(path, evidence)?;
        let real = evidence.content(path, MAX_FILE_BYTES)?;
        let mut mask = new_mask(policy, path, environment);
        let content = mask.hide(&real, &|text| policy.secret_spans(text)).ok()?;
        Some(Self { masking, mask, content })
    }
}

/// How the file as it is now would be masked for a caller, if it has a masked copy.
pub fn masking_of(policy: &Policy, path: &Path, evidence: &dyn Evidence) -> Option<Masking> {
    MaskedCopy::of(policy, path, &Environment::new(), evidence).map(|copy| copy.masking)
}

/// Turns the judgement of the real content into that of its copy.
pub fn allow_as_copy(judgement: &mut Judgement) {
    judgement.verdict = Verdict::Allow;
    judgement.score = 0.0;
    judgement.causes.clear();
    let text = "the run gets a copy without its secrets".into();
    judgement.reasons.push(Reason { source: "mask".into(), score: 0.0, text });
}
