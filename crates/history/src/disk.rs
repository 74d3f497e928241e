//! The tree as it is now, reached without following any symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use crate::Subject;
use crate::journal::{Bytes, Content, State};

const PIN: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const OWNER: u32 = 0o700;

/// A path that leads to a pinned file itself, even if that is a symlink.
pub fn through(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Opens a pinned file, even one whose mode shuts its owner out.
pub fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    let open =
        |flags| fs::open(through(file), flags | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
    match open(flags | OFlags::NOATIME).or_else(|_| open(flags)) {
        Err(Errno::ACCESS) => {
            let mode = Mode::from_raw_mode(file.metadata()?.mode());
            fs::chmod(through(file), mode | Mode::RUSR | Mode::WUSR).map_err(|_| Errno::ACCESS)?;
            let opened = open(flags);
            fs::chmod(through(file), mode)?;
            Ok(opened?.into())
        }
        other => Ok(other?.into()),
    }
}

/// A file's extended attributes, but for those that only the system sets.
pub fn attributes(file: &File) -> Vec<(Bytes, Bytes)> {
    let fetch = |get: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        // Nearly always the first size is enough. The second is the kernel's limit.
        [256, 65_536].into_iter().find_map(|size| {
            let mut bytes = vec![0; size];
            let length = get(&mut bytes).ok()?;
            bytes.truncate(length);
            Some(bytes)
        })
    };
    // Only a descriptor that was really opened can be asked, which is several times quicker.
    let list = |buffer: &mut [u8]| {
        fs::flistxattr(file, &mut *buffer).or_else(|_| fs::listxattr(through(file), buffer))
    };
    let names = fetch(&list).unwrap_or_default();
    let names = names
        .split(|&byte| byte == 0)
        .filter(|name| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl"));
    let mut all: Vec<_> = names
        .filter_map(|name| {
            Some((
                Bytes(name.to_vec()),
                Bytes(fetch(&|buffer| fs::getxattr(through(file), name, buffer))?),
            ))
        })
        .collect();
    all.sort();
    all
}

pub fn link_target(file: &File) -> io::Result<Content> {
    Ok(Content::Target(Bytes(fs::readlinkat(file, "", Vec::new())?.into_bytes())))
}

pub struct Found {
    pub file: File,
    pub facts: Metadata,
    pub path: PathBuf,
}

impl Found {
    pub fn subject(&self) -> Subject<'_> {
        Subject { file: &self.file, facts: &self.facts, path: &self.path }
    }
}

/// Opens up the directories whose modes shut their owner out, until it is dropped.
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
                && fs::chmod(through(&directory), Mode::from_raw_mode(mode | OWNER)).is_ok()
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
        Ok(Some(Found { facts: file.metadata()?, file, path: path.to_owned() }))
    }

    pub fn state(&self, found: &Found) -> io::Result<State> {
        let content = match found.facts.file_type() {
            kind if kind.is_file() => Content::Live(found.path.clone()),
            kind if kind.is_symlink() => link_target(&found.file)?,
            _ => Content::Untouched,
        };
        let state = State::new(&found.facts, attributes(&found.file), content);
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
                folders.extend(found.facts.is_dir().then_some(found.path));
            }
        }
        Ok(())
    }

    /// Puts a directory's true mode back, before it is saved, removed or changed.
    pub fn release(&mut self, path: &Path) {
        self.trail.truncate(path.iter().count() - 1);
        if let Some((directory, mode)) = self.unlocked.remove(path) {
            let _ = fs::chmod(through(&directory), Mode::from_raw_mode(mode));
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
