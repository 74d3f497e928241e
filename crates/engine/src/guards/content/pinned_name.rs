//! A name in a pinned folder, so that the run cannot redirect it with a symlink while reins
//! works on it.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use reins_policy::MAX_CHECKED_BYTES;
use reins_sys::LogError;
use reins_sys::file::fd_path;
use reins_sys::file::open_regular;
use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

/// What a file held at one time.
#[derive(Clone)]
pub struct Snapshot {
    pub content: Vec<u8>,
    metadata: Metadata,
}

impl Snapshot {
    /// `None` if the file cannot be read, or is too large.
    pub fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        if metadata.len() > MAX_CHECKED_BYTES as u64 {
            return None;
        }
        let mut content = vec![0; metadata.len() as usize];
        file.read_exact_at(&mut content, 0).ok()?;
        Some(Self { content, metadata })
    }

    pub fn emptied(self) -> Self {
        Self { content: Vec::new(), ..self }
    }
}

pub struct PinnedName {
    folder: OwnedFd,
    name: OsString,
}

impl PinnedName {
    pub fn pin(path: &Path) -> io::Result<Self> {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let folder = rustix::fs::open(
            folder,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        Ok(Self { folder, name: name.to_owned() })
    }

    pub fn folder(&self) -> &OwnedFd {
        &self.folder
    }

    fn beside(&self, name: &OsStr) -> PathBuf {
        fd_path(&self.folder).join(name)
    }

    fn path(&self) -> PathBuf {
        self.beside(&self.name)
    }

    /// The regular file that has the name. A symlink is not followed.
    pub fn open(&self) -> Option<File> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let pinned =
            File::from(rustix::fs::openat(&self.folder, &self.name, flags, Mode::empty()).ok()?);
        if pinned.metadata().ok()?.is_file() { open_regular(&fd_path(&pinned)).ok() } else { None }
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        Snapshot::of(&self.open()?)
    }

    pub fn is_vacant(&self) -> bool {
        self.path().symlink_metadata().is_err()
    }

    pub fn holds(&self, file: &File) -> bool {
        match (self.path().symlink_metadata(), file.metadata()) {
            (Ok(named), Ok(open)) => (named.dev(), named.ino()) == (open.dev(), open.ino()),
            _ => false,
        }
    }

    /// Gives the name a new inode, out of reach of any descriptor or other name that the run has.
    /// With `None`, it removes the name.
    pub fn put(&self, snapshot: Option<&Snapshot>) -> io::Result<()> {
        match snapshot {
            Some(snapshot) => {
                self.replace(&snapshot.metadata, |file| file.write_all(&snapshot.content))
            }
            None if self.is_vacant() => Ok(()),
            None => std::fs::remove_file(self.path()),
        }
    }

    /// Like [`PinnedName::put`], for a file too large to keep in memory.
    pub fn put_copy_of(&self, mut source: &File) -> io::Result<()> {
        self.replace(&source.metadata()?, |file| io::copy(&mut source, file).map(drop))
    }

    fn replace(
        &self,
        like: &Metadata,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut fresh = NamedTempFile::new_in(fd_path(&self.folder))?;
        let file = fresh.as_file_mut();
        fill(file)?;
        std::os::unix::fs::fchown(&*file, Some(like.uid()), Some(like.gid()))
            .log_error("keep a file's owner");
        file.set_permissions(Permissions::from_mode(like.mode() & 0o777))?;
        file.set_modified(like.modified()?)?;
        fresh.persist(self.path())?;
        Ok(())
    }

    /// Gives the file a free name that ends in `.refused`, and returns that name.
    pub fn keep_as_refused(&self) -> io::Result<OsString> {
        let mut kept = Path::new(&self.name).with_added_extension("refused");
        for number in 2.. {
            match std::fs::hard_link(self.path(), self.beside(kept.as_ref())) {
                Ok(()) => break,
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    kept = Path::new(&self.name).with_added_extension(format!("refused.{number}"));
                }
                // A filesystem without hard links.
                Err(_) => {
                    std::fs::rename(self.path(), self.beside(kept.as_ref()))?;
                    break;
                }
            }
        }
        Ok(kept.into())
    }

    pub fn remove_beside(&self, name: &OsStr) -> io::Result<()> {
        std::fs::remove_file(self.beside(name))
    }
}
