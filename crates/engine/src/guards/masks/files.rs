//! The files that the run sees through masked copies.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use reins_model::{Action, Evidence, Verdict};
use reins_net::Network;
use reins_secrets::{MAX_FILE_BYTES, Mask};
use reins_sys::file::fd_path;
use rustix::io::Errno;

use super::finder::SecretFinder;
use crate::decide::{RunContext, new_mask};
use crate::guards::content::ContentGuard;
use crate::guards::login::AgentLogin;
use crate::guards::ssh::SshAgent;
use crate::guards::undo::Versions;
use crate::support::{Environment, Event, OpenFile};

pub struct MaskedFiles {
    pub finder: Arc<SecretFinder>,
    pub(super) run: Arc<RunContext>,
    pub(super) content: Arc<ContentGuard>,
    pub(super) versions: Arc<Versions>,
    pub(super) network: Arc<Network>,
    pub(super) login: Arc<AgentLogin>,
    pub(super) ssh: Arc<SshAgent>,
    /// The variables that the run was given.
    pub(super) environment: Environment,
    /// Each file that the run has had a copy or a draft of.
    pub(super) files: Mutex<HashMap<PathBuf, MaskedFile>>,
    /// Whether `files` has any at all, which spares most actions the lock.
    pub(super) has_masked: AtomicBool,
    /// Spares every other action the lock.
    pub(super) has_drafts: AtomicBool,
    /// Raised when there comes to be a draft.
    pub(super) has_work: Event,
    /// The latest files that the run has written since it first had a masked copy.
    pub(super) written: Mutex<VecDeque<PathBuf>>,
    /// The copy that `cp` is to get of each device and inode.
    pub(super) clones: Mutex<HashMap<(u64, u64), Vec<u8>>>,
}

pub struct MaskedFile {
    pub(super) mask: Mask,
    pub(super) draft: Option<Draft>,
}

/// What the run writes to in place of the real file.
pub struct Draft {
    pub open: OpenFile,
    pub real: File,
    /// What the draft held at first. If it still does, the real file is left alone.
    pub initial: Vec<u8>,
    /// What the real file held then.
    pub base: Vec<u8>,
}

/// A masked copy that has not been handed out yet.
pub struct NewCopy {
    pub(super) mask: Mask,
    pub(super) content: Vec<u8>,
    pub(super) hides_anything: bool,
}

impl MaskedFiles {
    pub fn new(
        run: Arc<RunContext>,
        content: Arc<ContentGuard>,
        versions: Arc<Versions>,
        network: Arc<Network>,
        login: Arc<AgentLogin>,
        ssh: Arc<SshAgent>,
        environment: Environment,
    ) -> io::Result<Self> {
        Ok(Self {
            finder: Arc::new(SecretFinder::new(run.clone(), versions.log.recorder.clone())?),
            run,
            content,
            versions,
            network,
            login,
            ssh,
            environment,
            files: Mutex::default(),
            has_masked: AtomicBool::new(false),
            has_drafts: AtomicBool::new(false),
            has_work: Event::new()?,
            written: Mutex::default(),
            clones: Mutex::default(),
        })
    }

    pub(super) fn prepare(
        &self,
        files: &HashMap<PathBuf, MaskedFile>,
        path: &Path,
        real: &[u8],
    ) -> Result<NewCopy, reins_secrets::Error> {
        let mut mask = files.get(path).map_or_else(
            || new_mask(&self.run.policy, path, &self.environment),
            |file| file.mask.clone(),
        );
        let content = mask.hide(real, &|text| self.run.policy.secret_spans(text))?;
        Ok(NewCopy { mask, hides_anything: content != real, content })
    }

    /// From now on the run gets no descriptor for `path` unless a person says so.
    pub(super) fn activate<'a>(
        &self,
        files: &'a mut HashMap<PathBuf, MaskedFile>,
        path: &Path,
        mask: Mask,
    ) -> &'a mut MaskedFile {
        self.has_masked.store(true, Ordering::Relaxed);
        self.run.policy.keep_masked(path);
        self.network
            .add_credentials(path, mask.credentials().inspect(|each| self.login.adopt(each)));
        self.run.note_masked(path, self.run.policy.meant(path));
        let draft = files.remove(path).and_then(|file| file.draft);
        files.entry(path.to_owned()).or_insert(MaskedFile { mask, draft })
    }

    /// Masks a file that the run is about to change, if it has secrets that the run may not read.
    pub(super) fn activate_if_secret(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if self.files.lock().contains_key(path) {
            return true;
        }
        if self.run.policy.masking(path, evidence).is_none()
            || self.run.judge.judge(&Action::Read { path }, evidence).verdict == Verdict::Allow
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
}

/// Reads one byte more than can be masked, so that too large a file is noticed.
pub fn content_of(file: &impl AsFd) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(fd_path(file))?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}

pub fn errno(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::PERM)
}
