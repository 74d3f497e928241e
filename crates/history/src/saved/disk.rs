//! The tree as it is now, reached without following any symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use reins_sys::LogError;
use reins_sys::file::fd_path;
use reins_sys::signal::Mask;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Signal;

use crate::journal::{Bytes, Content, State};

/// Opens a name as it is, even a symlink or a FIFO, with no effect on it.
pub const PIN: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const OWNER: u32 = 0o700;

/// Adds the path to an error about it.
pub fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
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

fn open_in(directory: &File, name: &OsStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    with_owner_access(directory, || fs::openat(directory, name, flags, Mode::empty()))
}

/// If `act` is refused, tries it again while the file's owner has every permission. Signals wait
/// meanwhile, so that Ctrl-C cannot leave the mode changed.
fn with_owner_access<T>(
    file: &File,
    mut act: impl FnMut() -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    match act() {
        Err(Errno::ACCESS) => {
            let mode = Mode::from_raw_mode(fs::fstat(file)?.st_mode);
            let ending = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
            let blocked_before = Mask::of(&ending.map(Signal::as_raw)).block();
            let outcome = match fs::chmod(fd_path(file), mode | Mode::RWXU) {
                Ok(()) => {
                    let outcome = act();
                    fs::chmod(fd_path(file), mode).and(outcome)
                }
                Err(_) => Err(Errno::ACCESS),
            };
            blocked_before.restore();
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

/// Reads a file that is expected to be as long as its metadata says.
pub fn read_all(mut file: &File, metadata: &Metadata) -> io::Result<Vec<u8>> {
    // One more byte than expected shows the end of the file without a second call.
    let mut bytes = vec![0; metadata.len() as usize + 1];
    if file.read_at(&mut bytes, 0)? as u64 == metadata.len() {
        bytes.pop();
        return Ok(bytes);
    }
    bytes.clear();
    io::Seek::rewind(&mut file)?;
    // A file that is still growing is not followed for ever.
    file.take(file.metadata()?.len()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn link_target(file: &File) -> io::Result<Content> {
    Ok(Content::Target(Bytes(fs::readlinkat(file, "", Vec::new())?.into_bytes())))
}

/// A file that is held open, so that what is saved is what will be changed.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Any descriptor of it, `O_PATH` included.
    pub file: &'a File,
    /// Its metadata just now.
    pub metadata: &'a Metadata,
    /// Its name.
    pub path: &'a Path,
}

/// A file, pinned, as it was found under a name.
pub struct Found {
    pub file: File,
    pub metadata: Metadata,
    pub path: PathBuf,
}

impl Found {
    pub fn subject(&self) -> Subject<'_> {
        Subject { file: &self.file, metadata: &self.metadata, path: &self.path }
    }
}

/// Finds files by absolute path, even in a directory whose mode shuts its owner out.
#[derive(Default)]
pub struct Disk {
    /// The directories from the root down to the last one used.
    trail: Vec<(OsString, File)>,
    /// The directories that were given their owner's permissions, each with its true mode.
    unlocked: BTreeMap<PathBuf, (File, u32)>,
    is_for_writing: bool,
}

impl Disk {
    /// Also makes each directory on the way writable, until it is dropped.
    pub fn for_writing() -> Self {
        Self { trail: Vec::new(), unlocked: BTreeMap::new(), is_for_writing: true }
    }

    /// `None` if a name on the way is missing or is no directory.
    pub fn directory(&mut self, path: &Path) -> io::Result<Option<&File>> {
        let shared =
            self.trail.iter().zip(path).take_while(|((known, _), name)| known == name).count();
        self.trail.truncate(shared);
        for (depth, name) in path.iter().enumerate().skip(shared) {
            let flags = PIN | OFlags::DIRECTORY;
            let opened = match self.trail.last() {
                Some((_, above)) => open_in(above, name, flags),
                None => fs::open(name, flags, Mode::empty()),
            };
            let directory = match opened {
                Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
                other => File::from(other?),
            };
            if self.is_for_writing
                && depth > 1
                && let mode = directory.metadata()?.mode()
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
        let file = match open_in(directory, name, PIN) {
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
