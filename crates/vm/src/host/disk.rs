//! A workspace's disk, which holds all that its guests have changed in the system.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use reins_sys::Sha256;
use tempfile::NamedTempFile;

use super::home::Home;
use super::parts::output_of;
use crate::attempt::Attempt;

/// The number is the version of the disks' layout.
const FOLDER: &str = "disks-1";
/// The file is sparse, so it takes only the room that is used.
const CAPACITY: u64 = 64 << 30;
const FORMAT_OPTIONS: &str = "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0";

impl Home {
    /// The room that a workspace's disk takes, in bytes, if it has one.
    pub fn disk_usage(&self, workspace: &Path) -> Option<u64> {
        self.disk_path(workspace).metadata().ok().map(|metadata| metadata.blocks() * 512)
    }

    /// Removes a workspace's disk, unless a run has it.
    pub fn reset(&self, workspace: &Path) -> io::Result<()> {
        let path = self.disk_path(workspace);
        let Some(_locked) = open_locked(&path)? else {
            return Err(io::Error::other(
                "a run is using this workspace's guest disk; end it first",
            ));
        };
        fs::remove_file(&path).attempt("remove the guest's disk")
    }

    /// Opens the workspace's disk, which is locked for as long as any copy of the descriptor is
    /// open. If another run has it, this one gets a disk that is gone when it is closed.
    pub(super) fn take_disk(
        &self,
        workspace: &Path,
        mke2fs: &Path,
        warnings: &mut Vec<String>,
    ) -> io::Result<File> {
        let folder = self.create_folder(FOLDER)?;
        let path = self.disk_path(workspace);
        if !path.exists()
            && let Err(failed) = format(&folder, mke2fs)?.persist_noclobber(&path)
            && failed.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(failed.error).attempt("keep the guest's disk");
        }
        if let Some(disk) = open_locked(&path)? {
            return Ok(disk);
        }
        warnings.push(
            "another run has this workspace's guest disk, so this guest gets a new one that is not kept"
                .into(),
        );
        Ok(format(&folder, mke2fs)?.into_file())
    }

    fn disk_path(&self, workspace: &Path) -> PathBuf {
        let hash = Sha256::of(workspace.as_os_str().as_bytes());
        self.0.join(FOLDER).join(format!("{}.img", hex::encode(&hash[..12])))
    }
}

/// `None` if a run has it.
fn open_locked(path: &Path) -> io::Result<Option<File>> {
    let disk =
        File::options().read(true).write(true).open(path).attempt("open the guest's disk")?;
    match disk.try_lock() {
        Ok(()) => Ok(Some(disk)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause).attempt("lock the guest's disk"),
    }
}

fn format(folder: &Path, mke2fs: &Path) -> io::Result<NamedTempFile> {
    let disk = NamedTempFile::new_in(folder).attempt("create the guest's disk")?;
    disk.as_file().set_len(CAPACITY).attempt("create the guest's disk")?;
    let options = ["-q", "-F", "-t", "ext4", "-m", "0", "-E", FORMAT_OPTIONS];
    output_of(Command::new(mke2fs).args(options).arg(disk.path()))?;
    Ok(disk)
}
