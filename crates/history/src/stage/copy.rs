//! Copies a stage's layers exactly. Overlayfs gives a meaning to their devices and attributes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use reins_sys::LogError;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps, XattrFlags};

use crate::saved::{Disk, Found, attributes, copy_file, reopen, with_path};

/// Copies the file or folder `from` to the new name `to`, and follows no symlink.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut disk = Disk::default();
    let top = disk.find(from)?.ok_or(io::ErrorKind::NotFound).map_err(io::Error::from)?;
    let mut copier = Copier::default();
    copier.copy(&top, to).map_err(with_path(from))?;
    disk.walk(from, &mut |found| {
        let inner = found.path.strip_prefix(from).map_err(io::Error::other)?;
        copier.copy(found, &to.join(inner)).map_err(with_path(&found.path))
    })?;
    // Innermost first, since a folder's mode may shut its owner out.
    for (path, metadata) in copier.folders.iter().rev() {
        set_metadata(path, metadata).map_err(with_path(path))?;
    }
    Ok(())
}

#[derive(Default)]
struct Copier {
    /// The first copy of each file with several names, by the original's inode.
    linked: HashMap<u64, PathBuf>,
    /// Each new folder with the metadata that it gets once it is full.
    folders: Vec<(PathBuf, fs::Metadata)>,
}

impl Copier {
    fn copy(&mut self, found: &Found, to: &Path) -> io::Result<()> {
        let metadata = &found.metadata;
        if let Some(first) = self.linked.get(&metadata.ino()) {
            return fs::hard_link(first, to);
        }
        match FileType::from_raw_mode(metadata.mode()) {
            FileType::Directory => fs::create_dir(to)?,
            FileType::RegularFile => {
                copy_file(&reopen(&found.file, OFlags::RDONLY)?, &File::create_new(to)?)?;
            }
            FileType::Symlink => symlink(fs::read_link(&found.path)?, to)?,
            // A whiteout is a device, and the only one that a plain user may make.
            kind => rustix::fs::mknodat(CWD, to, kind, Mode::empty(), metadata.rdev())?,
        }
        for (name, value) in attributes(&found.file) {
            rustix::fs::lsetxattr(to, &name.0[..], &value.0, XattrFlags::empty())?;
        }
        if metadata.is_dir() {
            self.folders.push((to.to_owned(), metadata.clone()));
            return Ok(());
        }
        if metadata.nlink() > 1 {
            self.linked.insert(metadata.ino(), to.to_owned());
        }
        set_metadata(to, metadata)
    }
}

fn set_metadata(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    lchown(path, Some(metadata.uid()), Some(metadata.gid())).log_error("copy a file's owner");
    if !metadata.is_symlink() {
        fs::set_permissions(path, metadata.permissions())?;
    }
    let times = Timestamps {
        last_access: Timespec { tv_sec: metadata.atime(), tv_nsec: metadata.atime_nsec() },
        last_modification: Timespec { tv_sec: metadata.mtime(), tv_nsec: metadata.mtime_nsec() },
    };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
