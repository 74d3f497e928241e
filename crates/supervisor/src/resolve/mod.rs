//! Turns a caller's path into pinned files, so that what is judged is what is acted on.

mod lookup;
mod paths;
mod walk;

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, Result};

pub use self::lookup::Lookup;
use self::paths::DELETED;
pub use self::paths::path_of;
use self::walk::Last;
pub use self::walk::{End, is_protected_by_sticky_bit};
use crate::pinned::{Name, PIN, Pinned};

/// What to do if the last name of a path is a symlink.
#[derive(Clone, Copy, PartialEq)]
pub enum Symlink {
    Follow,
    Keep,
}

/// A path made absolute, and where it leads if it has no symlink in it.
pub struct AbsolutePath {
    text: Vec<u8>,
    pub canonical: PathBuf,
}

impl Lookup<'_> {
    /// `None` where only a walk can tell what `text` means.
    pub fn make_absolute(&self, text: &[u8]) -> Option<AbsolutePath> {
        if text.is_empty()
            || !self.limits.is_empty()
            || self.call.context.roots_may_differ.load(Ordering::Relaxed)
        {
            return None;
        }
        let absolute = if text[0] == b'/' {
            self.call.context.system_links.resolve(text)
        } else {
            let base = self.call.caller.base_path(self.call.context, self.directory).ok()?;
            let base = base.as_os_str().as_bytes();
            if !base.starts_with(b"/") || base.ends_with(DELETED) {
                return None;
            }
            [base, b"/", text].concat()
        };
        let mut canonical = Vec::with_capacity(absolute.len());
        for name in absolute.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." => canonical
                    .truncate(canonical.iter().rposition(|&byte| byte == b'/').unwrap_or(0)),
                _ => {
                    canonical.push(b'/');
                    canonical.extend_from_slice(name);
                }
            }
        }
        let canonical =
            if canonical.is_empty() { "/".into() } else { OsString::from_vec(canonical) };
        Some(AbsolutePath { text: absolute, canonical: canonical.into() })
    }

    fn open_absolute(
        &self,
        absolute: &AbsolutePath,
        flags: OFlags,
        limits: ResolveFlags,
    ) -> Result<OwnedFd> {
        match &self.call.context.root {
            Some(root) => openat2(
                root,
                &absolute.text[..],
                flags,
                Mode::empty(),
                limits | ResolveFlags::IN_ROOT,
            ),
            None => openat2(CWD, &absolute.text[..], flags, Mode::empty(), limits),
        }
    }

    /// Opens a path in one step if it has no symlink. `None` means that it needs a walk.
    pub fn open_plain(&self, absolute: &AbsolutePath, flags: OFlags) -> Option<Result<OwnedFd>> {
        if self.needs_walk.get() {
            return None;
        }
        let opened =
            self.open_absolute(absolute, flags | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        // Any other error may come from the part of the path that the caller did not give.
        let is_final = matches!(opened, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::INTR));
        self.needs_walk.set(!is_final);
        (is_final && self.call.context.changes.nothing_moved_since(self.call.epoch))
            .then_some(opened)
    }

    /// The kernel can follow symlinks for us as long as they stay on one mount: `/proc`, whose
    /// links depend on who follows them, is another.
    fn pin_without_walk(&self, text: &[u8], flags: OFlags) -> Option<Result<(OwnedFd, PathBuf)>> {
        let absolute = self.make_absolute(text)?;
        if let Some(pinned) = self.open_plain(&absolute, PIN | flags) {
            return Some(pinned.map(|file| (file, absolute.canonical)));
        }
        match self.open_absolute(
            &absolute,
            PIN | flags,
            ResolveFlags::NO_MAGICLINKS | ResolveFlags::NO_XDEV,
        ) {
            Ok(file) => path_of(self.call.context, &file).ok().map(|path| Ok((file, path))),
            Err(Errno::NOENT) if self.call.context.changes.nothing_moved_since(self.call.epoch) => {
                Some(Err(Errno::NOENT))
            }
            Err(_) => None,
        }
    }

    fn walk(&self, text: &[u8], last: Last) -> Result<End> {
        self.call.as_caller(|| walk::walk(self, text, last))
    }

    /// The file that the path names.
    pub fn file(&self, symlink: Symlink) -> Result<Pinned> {
        let (flags, last) = match symlink {
            Symlink::Follow => (OFlags::empty(), Last::Follow),
            Symlink::Keep => (OFlags::NOFOLLOW, Last::Keep),
        };
        match self.call.as_caller(|| self.pin_without_walk(&self.text, flags).transpose())? {
            Some((file, path)) => Pinned::new(file, path),
            None => self.walk(&self.text, last)?.found(),
        }
    }

    /// Like [`Lookup::file`], under the `AT_` flags of a call.
    pub fn file_by_flags(&self, flags: u32) -> Result<Pinned> {
        match flags as i32 {
            flags if flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0 => {
                Err(Errno::INVAL)
            }
            flags if flags & libc::AT_EMPTY_PATH != 0 && self.text.is_empty() => {
                Pinned::of(self.call.context, self.base()?)
            }
            flags if flags & libc::AT_SYMLINK_NOFOLLOW != 0 => self.file(Symlink::Keep),
            _ => self.file(Symlink::Follow),
        }
    }

    /// The file that the path names or, after any dangling symlink, the name that it would have.
    pub fn file_or_name(&self) -> Result<End> {
        self.walk(&self.text, Last::Create)
    }

    /// The last name in the path, not followed, and the directory that it is in.
    pub fn name(&self) -> Result<Name> {
        let used = self.text.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1);
        let start =
            self.text[..used].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let (folder, last): (&[u8], &[u8]) = match (start, used) {
            _ if self.text.is_empty() => return Err(Errno::NOENT),
            (_, 0) => (b"/", b"."),
            (0, _) => (b".", &self.text[..used]),
            _ => (&self.text[..start], &self.text[start..used]),
        };
        self.call.as_caller(|| {
            let (directory, path) =
                match self.pin_without_walk(folder, OFlags::DIRECTORY).transpose()? {
                    Some(pinned) => pinned,
                    None => self
                        .walk(folder, Last::Follow)?
                        .found()
                        .map(|found| (found.file.into(), found.path))?,
                };
            Name::new(directory, &path, Path::new(OsStr::from_bytes(last)), used < self.text.len())
        })
    }
}
