//! The answers to [`Evidence`], from the filesystem and `/proc`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reins_model::{Entry, Evidence, Principal, ProcessId};
use reins_sys::Sha256;
use reins_sys::file::{open_regular, read_small, read_up_to};
use walkdir::WalkDir;

use crate::guard::Call;

const MAX_ENTRIES: usize = 2_000_000;

/// See [`Evidence::content`].
pub fn content(path: &Path, limit: usize) -> Option<Vec<u8>> {
    match read_small(path, limit) {
        // A symlink that leads nowhere yet is not an empty file.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Some(Vec::new()),
        read => read.ok(),
    }
}

/// See [`Evidence::size`].
pub fn size(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}

/// See [`Evidence::sha256`].
pub fn sha256(path: &Path) -> Option<[u8; 32]> {
    hash(&open_regular(path).ok()?).ok().map(|written| written.sha256)
}

/// Hashes an open file from its start.
pub fn hash(file: &File) -> std::io::Result<crate::Written> {
    use std::os::unix::fs::FileExt;
    let mut hasher = Sha256::default();
    let mut bytes = 0;
    let mut buffer = [0; 32 << 10];
    loop {
        let count = file.read_at(&mut buffer, bytes)?;
        hasher.update(&buffer[..count]);
        bytes += count as u64;
        if count < buffer.len() {
            return Ok(crate::Written { sha256: hasher.finish(), bytes });
        }
    }
}

/// See [`Evidence::beneath`].
pub fn beneath(directory: &Path) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    if !directory.symlink_metadata().ok()?.is_dir() {
        return Some(entries);
    }
    for entry in WalkDir::new(directory).min_depth(1) {
        if entries.len() >= MAX_ENTRIES {
            return None;
        }
        let entry = entry.ok()?;
        let path = entry.path().strip_prefix(directory).ok()?.to_owned();
        entries.push(Entry { path, is_directory: entry.file_type().is_dir() });
    }
    Some(entries)
}

/// The command line of a process.
pub fn arguments(pid: i32) -> Vec<OsString> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    bytes[..used].split(|&byte| byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// The evidence that there is without a caller.
pub struct Files;

impl Evidence for Files {
    fn principal(&self) -> Arc<Principal> {
        Principal::command()
    }

    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        content(path, limit)
    }

    fn size(&self, path: &Path) -> Option<u64> {
        size(path)
    }

    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        sha256(path)
    }
}

/// The evidence about a process of the run that is not making a call just now.
pub struct Process<'a> {
    /// The processes of the run.
    pub tree: &'a crate::Tree,
    /// The id of the process in question.
    pub pid: i32,
    /// The file that it ran when it acted. It may have ended since.
    pub program: &'a Path,
    /// Its role when it made the call that this follows from.
    pub principal: Arc<Principal>,
}

impl Evidence for Process<'_> {
    fn principal(&self) -> Arc<Principal> {
        self.principal.clone()
    }

    fn elapsed(&self) -> Duration {
        self.tree.started.elapsed()
    }

    fn program(&self) -> Option<PathBuf> {
        Some(self.program.to_owned())
    }

    fn arguments(&self) -> Vec<OsString> {
        arguments(self.pid)
    }

    fn lineage(&self) -> Vec<ProcessId> {
        self.tree.lineage(self.pid).unwrap_or_default()
    }
}

impl Evidence for Call<'_> {
    fn principal(&self) -> Arc<Principal> {
        let mut known = self.caller.principal.borrow_mut();
        known.get_or_insert_with(|| self.context.tree.principal_of(self.caller.tid)).clone()
    }

    fn elapsed(&self) -> Duration {
        self.context.tree.started.elapsed()
    }

    fn program(&self) -> Option<PathBuf> {
        self.caller.link(self.context, "exe").ok()
    }

    fn arguments(&self) -> Vec<OsString> {
        arguments(self.caller.tid)
    }

    fn lineage(&self) -> Vec<ProcessId> {
        self.context.tree.lineage(self.pid()).unwrap_or_default()
    }

    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        content(&self.as_seen(path), limit)
    }

    fn outputs(&self) -> Vec<PathBuf> {
        crate::Tree::files_open_for_writing(self.pid()).into_iter().map(|(path, _)| path).collect()
    }

    fn settled_content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        self.rests_on_files.set(true);
        let path = &*self.as_seen(path);
        let metadata = path.symlink_metadata().ok()?;
        if !metadata.is_file() || metadata.nlink() != 1 {
            return None;
        }
        let file = open_regular(path).ok()?;
        if reins_sys::file::has_writers(file.as_fd()) != Ok(false) {
            return None;
        }
        read_up_to(&file, limit).ok()
    }

    fn size(&self, path: &Path) -> Option<u64> {
        size(&self.as_seen(path))
    }

    fn predates_run(&self, path: &Path) -> Option<bool> {
        let Ok(metadata) = self.as_seen(path).symlink_metadata() else { return Some(false) };
        Some(metadata.created().ok()?.elapsed().is_ok_and(|age| age > self.elapsed()))
    }

    fn link_count(&self, path: &Path) -> Option<u64> {
        Some(self.as_seen(path).symlink_metadata().ok()?.nlink())
    }

    fn is_executable(&self, path: &Path) -> Option<bool> {
        Some(self.as_seen(path).metadata().ok()?.mode() & 0o100 != 0)
    }

    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        sha256(&self.as_seen(path))
    }

    fn beneath(&self, directory: &Path) -> Option<Vec<Entry>> {
        self.rests_on_files.set(true);
        beneath(&self.as_seen(directory))
    }
}
