//! Decides what a container may have of a folder: what the run itself may read and change.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_containers::{BindPlan, Cover, CoverKind};
use reins_model::{Action, Change, Verdict};
use reins_policy::Zone;
use reins_supervisor::evidence::Files;
use walkdir::{DirEntry, WalkDir};

use crate::decide::{MaskedCopy, RunContext};
use crate::guards::masks::SecretFinder;
use crate::support::{Environment, ScratchUse};

/// Each is a mount.
const MAX_COVERS: usize = 1000;
/// What may not be done with a file of this name may not be done with any in its folder.
const PLAIN_NAME: &str = "notes.txt";

pub struct Covers {
    run: Arc<RunContext>,
    finder: Arc<SecretFinder>,
    /// Where the copies are kept.
    folder: PathBuf,
    /// By the real file's path and change time.
    copies: Mutex<HashMap<(PathBuf, i64, i64), PathBuf>>,
    /// What another user made during the run, and so was a container's work.
    pub handed_back: Mutex<HashSet<PathBuf>>,
}

/// Git's packs are large, and seldom needed by a container. Read-only, they need not be saved.
pub fn is_git_packs(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/.git/objects/pack")
}

impl Covers {
    pub fn new(run: Arc<RunContext>, finder: Arc<SecretFinder>, folder: PathBuf) -> Self {
        Self { run, finder, folder, copies: Mutex::default(), handed_back: Mutex::default() }
    }

    pub fn plan(&self, source: &Path, is_writable: bool) -> io::Result<BindPlan> {
        if let Some(why) = self.objection_to(source, is_writable) {
            return Ok(BindPlan::Unguarded(why));
        }
        let mut covers = self.find(source, is_writable)?;
        if covers.len() > MAX_COVERS {
            return Ok(BindPlan::Unguarded("has over 1,000 files to guard"));
        }
        // With `.git` moved away, a copy of it could take its place.
        let read_only = covers.iter().filter(|cover| cover.kind == CoverKind::ReadOnly);
        let above = read_only.flat_map(|cover| cover.path.ancestors().skip(1));
        let is_hidden = |folder: &&Path| {
            let inner = folder.strip_prefix(source).unwrap_or(Path::new(""));
            inner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let pinned = BTreeSet::from_iter(above.filter(is_hidden).map(Path::to_owned));
        covers.extend(pinned.into_iter().map(|path| Cover { path, kind: CoverKind::Pinned }));
        Ok(BindPlan::Guarded(covers))
    }

    /// Why `source` cannot be guarded, if it cannot.
    fn objection_to(&self, source: &Path, is_writable: bool) -> Option<&'static str> {
        let RunContext { policy, locations, .. } = &*self.run;
        let metadata = source.symlink_metadata().ok();
        let is_plain_file =
            metadata.as_ref().is_some_and(Metadata::is_file) && !source.starts_with("/proc");
        if locations.is_private(source) {
            return Some("the run has only a private copy of");
        }
        if metadata.as_ref().is_some_and(|found| found.file_type().is_socket()) {
            return Some("is a socket, and gives all that its service can do");
        }
        if metadata.is_none()
            && !self.may(&Action::Write { path: source, change: Change::CreateDirectory })
        {
            return Some("the run may not create");
        }
        match policy.zone(source) {
            Zone::Workspace => None,
            Zone::Scratch if metadata.is_none() => None,
            Zone::Scratch if locations.scratch_use(source) == Some(ScratchUse::Temporary) => None,
            _ if is_plain_file && !is_writable && self.may(&Action::Read { path: source }) => None,
            _ => Some("is outside the workspace"),
        }
    }

    fn may(&self, action: &Action<'_>) -> bool {
        self.run.policy.judge(action, &Files).verdict == Verdict::Allow
    }

    /// The covers at and beneath `top`, but for those that pin folders.
    pub fn find(&self, top: &Path, is_writable: bool) -> io::Result<Vec<Cover>> {
        self.finder.find_secret_links();
        let mut covers = Vec::new();
        let mut read_only_folder: Option<PathBuf> = None;
        let mut entries = WalkDir::new(top).follow_root_links(false).into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let path = entry.path();
            if let Some(copy) = self.replacement_for(&entry)? {
                covers.push(Cover { path: path.to_owned(), kind: CoverKind::Replaced(copy) });
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                continue;
            }
            let is_read_only = !is_writable
                || read_only_folder.as_ref().is_some_and(|folder| path.starts_with(folder));
            if !is_read_only && self.must_not_change(&entry) {
                covers.push(Cover { path: path.to_owned(), kind: CoverKind::ReadOnly });
                read_only_folder = Some(path.to_owned());
            }
        }
        Ok(covers)
    }

    fn must_not_change(&self, entry: &DirEntry) -> bool {
        let path = entry.path();
        if entry.file_type().is_dir() {
            return is_git_packs(path)
                || !self
                    .may(&Action::Write { path: &path.join(PLAIN_NAME), change: Change::Create });
        }
        entry.file_type().is_file() && !self.may(&Action::Write { path, change: Change::Content })
    }

    fn replacement_for(&self, entry: &DirEntry) -> io::Result<Option<PathBuf>> {
        let path = entry.path();
        let kind = entry.file_type();
        if kind.is_dir() && !self.may(&Action::Read { path: &path.join(PLAIN_NAME) }) {
            let empty = self.folder.join("empty");
            std::fs::create_dir_all(&empty)?;
            return Ok(Some(empty));
        }
        let is_hidden =
            kind.is_file() && self.is_secret(path) || kind.is_socket() && is_listened_on(path);
        let Some(metadata) = is_hidden.then(|| entry.metadata().ok()).flatten() else {
            return Ok(None);
        };
        if self.is_containers_own(path, &metadata) {
            return Ok(None);
        }
        self.copy_of(path, &metadata).map(Some)
    }

    fn is_secret(&self, path: &Path) -> bool {
        // This tells the policy of a secret that the file's name does not give away.
        self.finder.look_into_named(path, &Files);
        !self.may(&Action::Read { path })
    }

    fn is_containers_own(&self, path: &Path, metadata: &Metadata) -> bool {
        let age = metadata.created().ok().and_then(|born| born.elapsed().ok());
        let is_new = age.is_some_and(|age| age < self.run.tree.age());
        let was_handed_back =
            || path.ancestors().any(|above| self.handed_back.lock().contains(above));
        is_new && (metadata.uid() != rustix::process::geteuid().as_raw() || was_handed_back())
    }

    /// The masked copy, or an empty file where there can be none.
    fn copy_of(&self, path: &Path, metadata: &Metadata) -> io::Result<PathBuf> {
        let version = (path.to_owned(), metadata.ctime(), metadata.ctime_nsec());
        let mut copies = self.copies.lock();
        if let Some(copy) = copies.get(&version) {
            return Ok(copy.clone());
        }
        let policy = &self.run.policy;
        let masked = MaskedCopy::of(policy, path, &Environment::new(), &Files);
        let copy = self.folder.join(format!("masked-{}", copies.len()));
        std::fs::write(&copy, masked.map(|masked| masked.content).unwrap_or_default())?;
        // The container may run as any user.
        std::fs::set_permissions(&copy, Permissions::from_mode(metadata.mode() & 0o111 | 0o644))?;
        self.run.note_masked(path, policy.meant(path));
        copies.insert(version, copy.clone());
        Ok(copy)
    }
}

/// Whether a program of this machine, and not of a container, has a socket of that name.
fn is_listened_on(socket: &Path) -> bool {
    let name = |path: &Path| path.file_name().map(OsString::from);
    let sockets = procfs::net::unix().unwrap_or_default();
    sockets.iter().filter_map(|each| each.path.as_deref()).any(|path| name(path) == name(socket))
}
