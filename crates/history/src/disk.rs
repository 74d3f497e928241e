//! The tree as it is now, reached without following any symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use crate::Subject;
use crate::state::{Bytes, Content, State};

const PIN: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const OWNER: u32 = 0o700;

/// Adds the path to an error about it.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Opens a pinned file, even one whose mode shuts its owner out.
pub fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let open = |flags| fs::open(fd_path(file), flags, Mode::empty());
    // Only a file's owner may ask for O_NOATIME.
    let opened = with_owner_access(file, || open(flags | OFlags::NOATIME).or_else(|_| open(flags)));
    Ok(opened?.into())
}

/// If `act` is refused, tries it again while the file's owner may read and write it.
fn with_owner_access<T>(
    file: &File,
    mut act: impl FnMut() -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    match act() {
        Err(Errno::ACCESS) => {
            let mode = Mode::from_raw_mode(fs::fstat(file)?.st_mode);
            fs::chmod(fd_path(file), mode | Mode::RUSR | Mode::WUSR).map_err(|_| Errno::ACCESS)?;
            let outcome = act();
            fs::chmod(fd_path(file), mode)?;
            outcome
        }
        other => other,
    }
}

/// A file's extended attributes, but for those that only the system sets.
pub fn attributes(file: &File) -> Vec<(Bytes, Bytes)> {
    // Asking through the descriptor is several times quicker, but fails for O_PATH.
    let names = fetch(|buffer| {
        fs::flistxattr(file, &mut *buffer).or_else(|_| fs::listxattr(fd_path(file), buffer))
    });
    let mut attributes = Vec::new();
    for name in names.unwrap_or_default().split(|&byte| byte == 0) {
        if !name.starts_with(b"user.") && !name.starts_with(b"system.posix_acl") {
            continue;
        }
        let value = fetch(|buffer| {
            with_owner_access(file, || fs::getxattr(fd_path(file), name, &mut *buffer))
        });
        attributes.extend(value.map(|value| (Bytes(name.to_vec()), Bytes(value))));
    }
    attributes.sort();
    attributes
}

fn fetch(get: impl Fn(&mut [u8]) -> rustix::io::Result<usize>) -> Option<Vec<u8>> {
    // Nearly always the first size is enough. The second is the kernel's limit.
    [256, 65_536].into_iter().find_map(|size| {
        let mut bytes = vec![0; size];
        let length = get(&mut bytes).ok()?;
        bytes.truncate(length);
        Some(bytes)
    })
}

pub fn link_target(file: &File) -> io::Result<Content> {
    Ok(Content::Target(Bytes(fs::readlinkat(file, "", Vec::new())?.into_bytes())))
}

pub struct Found {
    pub file: File,
    pub metadata: Metadata,
    pub path: PathBuf,
}

impl Found {
    pub fn subject(&self) -> Subject<'_> {
        Subject { file: &self.file, facts: &self.metadata, path: &self.path }
    }
}

/// Finds files by absolute path. [`Disk::unlocking`] also opens up the directories whose modes shut
/// their owner out, until it is dropped.
#[derive(Default)]
pub struct Disk {
    /// The directories from the root down to the last one used.
    trail: Vec<(OsString, File)>,
    /// Each with its true mode.
    unlocked: BTreeMap<PathBuf, (File, u32)>,
    may_unlock: bool,
}

impl Disk {
    pub fn unlocking() -> Self {
        Self { trail: Vec::new(), unlocked: BTreeMap::new(), may_unlock: true }
    }

    /// `None` if a name on the way is missing or is no directory.
    pub fn directory(&mut self, path: &Path) -> io::Result<Option<&File>> {
        let shared =
            self.trail.iter().zip(path).take_while(|((known, _), name)| known == name).count();
        self.trail.truncate(shared);
        for (depth, name) in path.iter().enumerate().skip(shared) {
            let above = self.trail.last().map_or(fs::CWD, |(_, directory)| directory.as_fd());
            let directory = match fs::openat(above, name, PIN | OFlags::DIRECTORY, Mode::empty()) {
                Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
                other => File::from(other?),
            };
            let mode = directory.metadata()?.mode();
            if self.may_unlock
                && depth > 1
                && mode & OWNER != OWNER
                && fs::chmod(fd_path(&directory), Mode::from_raw_mode(mode | OWNER)).is_ok()
            {
                self.unlocked
                    .insert(path.iter().take(depth + 1).collect(), (directory.try_clone()?, mode));
            }
            self.trail.push((name.to_owned(), directory));
        }
        Ok(self.trail.last().map(|(_, directory)| directory))
    }

    /// The directory that `path` is in, and its name there.
    pub fn place<'a>(&mut self, path: &'a Path) -> io::Result<Option<(&File, &'a OsStr)>> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        Ok(self.directory(parent)?.map(|directory| (directory, name)))
    }

    pub fn find(&mut self, path: &Path) -> io::Result<Option<Found>> {
        let Some((directory, name)) = self.place(path)? else { return Ok(None) };
        let file = match fs::openat(directory, name, PIN, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            other => File::from(other?),
        };
        Ok(Some(Found { metadata: file.metadata()?, file, path: path.to_owned() }))
    }

    pub fn state_at(&mut self, path: &Path) -> io::Result<Option<State>> {
        self.find(path)?.map(|found| self.state(&found)).transpose()
    }

    pub fn state(&self, found: &Found) -> io::Result<State> {
        let content = match found.metadata.file_type() {
            kind if kind.is_file() => Content::Live(found.path.clone()),
            kind if kind.is_symlink() => link_target(&found.file)?,
            _ => Content::Untouched,
        };
        let state = State::new(&found.metadata, attributes(&found.file), content);
        Ok(State {
            mode: self.unlocked.get(&found.path).map_or(state.mode, |(_, mode)| *mode),
            ..state
        })
    }

    pub fn names_in(&mut self, path: &Path) -> io::Result<Vec<OsString>> {
        let Some(directory) = self.directory(path)? else { return Ok(Vec::new()) };
        let entries =
            fs::Dir::new(reopen(directory, OFlags::DIRECTORY)?)?.collect::<Result<Vec<_>, _>>()?;
        let names = entries
            .iter()
            .map(|entry| entry.file_name().to_bytes())
            .filter(|name| !matches!(*name, b"." | b".."));
        Ok(names.map(|name| OsStr::from_bytes(name).to_owned()).collect())
    }

    /// Visits everything beneath a directory, each directory before what is in it.
    pub fn walk(
        &mut self,
        top: &Path,
        visit: &mut dyn FnMut(&Found) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            for name in self.names_in(&folder)? {
                let Some(found) = self.find(&folder.join(name))? else { continue };
                visit(&found)?;
                if found.metadata.is_dir() {
                    folders.push(found.path);
                }
            }
        }
        Ok(())
    }

    /// Puts a directory's true mode back, before it is saved, removed or changed.
    pub fn release(&mut self, path: &Path) {
        self.trail.truncate(path.iter().count().saturating_sub(1));
        if let Some((directory, mode)) = self.unlocked.remove(path) {
            fs::chmod(fd_path(&directory), Mode::from_raw_mode(mode)).log_error("restore a mode");
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        while let Some(path) = self.unlocked.keys().next_back().cloned() {
            self.release(&path);
        }
    }
}
