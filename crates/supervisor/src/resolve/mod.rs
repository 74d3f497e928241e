//! Turns a caller's path into pinned files, so that what is judged is what is acted on.

mod pinned;
mod walk;

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

pub use pinned::{DeepFiles, Name, Pinned, descriptor_path, path_of};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, Result};
use walk::Last;
pub use walk::{End, is_protected_by_sticky_bit};

use crate::Call;

const PATH_MAX: usize = libc::PATH_MAX as usize;
const PIN: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path as a caller gave it, copied once.
pub struct Lookup<'a> {
    call: &'a Call<'a>,
    directory: i32,
    pub text: Vec<u8>,
    /// The restrictions of `openat2`.
    pub limits: ResolveFlags,
    /// Set once a plain open has failed, which spares the next try.
    needs_a_closer_look: Cell<bool>,
}

/// A path made absolute, and where it leads if it has no symlink in it.
pub struct Spelling {
    absolute: Vec<u8>,
    pub canonical: PathBuf,
}

impl<'a> Lookup<'a> {
    pub fn new(call: &'a Call<'a>, directory: i32, text: Vec<u8>) -> Self {
        Self {
            call,
            directory,
            text,
            limits: ResolveFlags::empty(),
            needs_a_closer_look: Cell::new(false),
        }
    }

    pub fn read(call: &'a Call<'a>, directory: i32, address: u64) -> Result<Self> {
        Ok(Self::new(call, directory, call.caller.read_string(address, PATH_MAX)?))
    }

    fn base_entry(&self) -> String {
        if self.directory == libc::AT_FDCWD {
            "cwd".into()
        } else {
            format!("fd/{}", self.directory)
        }
    }

    fn base(&self) -> Result<OwnedFd> {
        match self.directory {
            libc::AT_FDCWD => self.call.caller.open(self.call.run, "cwd", OFlags::PATH),
            number => self.call.caller.descriptor(self.call.run, number),
        }
    }

    /// `None` where only a walk can tell what `text` means.
    pub fn spell(&self, text: &[u8]) -> Option<Spelling> {
        if text.is_empty()
            || !self.limits.is_empty()
            || self.call.run.roots_may_differ.load(Ordering::Relaxed)
        {
            return None;
        }
        let mut absolute = text.to_vec();
        if text[0] != b'/' {
            let base = self.call.caller.link(self.call.run, &self.base_entry()).ok()?;
            let base = base.as_os_str().as_bytes();
            absolute = [base, b"/", text].concat();
            (base.starts_with(b"/") && !base.ends_with(pinned::DELETED)).then_some(())?;
        }
        let mut canonical = Vec::with_capacity(absolute.len());
        for name in absolute.split(|&byte| byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." => canonical
                    .truncate(canonical.iter().rposition(|&byte| byte == b'/').unwrap_or(0)),
                _ => canonical.extend(b"/".iter().chain(name)),
            }
        }
        let canonical =
            if canonical.is_empty() { "/".into() } else { OsString::from_vec(canonical) };
        Some(Spelling { absolute, canonical: canonical.into() })
    }

    fn open_spelled(
        &self,
        spelling: &Spelling,
        flags: OFlags,
        limits: ResolveFlags,
    ) -> Result<OwnedFd> {
        match &self.call.run.view {
            Some(root) => openat2(
                root,
                &spelling.absolute[..],
                flags,
                Mode::empty(),
                limits | ResolveFlags::IN_ROOT,
            ),
            None => openat2(CWD, &spelling.absolute[..], flags, Mode::empty(), limits),
        }
    }

    /// Opens a path in one step if it has no symlink. `None` means that it needs a closer look.
    pub fn open_plain(&self, spelling: &Spelling, flags: OFlags) -> Option<Result<OwnedFd>> {
        (!self.needs_a_closer_look.get()).then_some(())?;
        let opened =
            self.open_spelled(spelling, flags | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        // Any other error may come from the part of the path that the caller did not give.
        let is_final = matches!(opened, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::INTR));
        self.needs_a_closer_look.set(!is_final);
        (is_final && self.call.run.changes.nothing_moved_since(self.call.epoch)).then_some(opened)
    }

    /// The kernel can follow symlinks for us as long as they stay on one mount: `/proc`, whose
    /// links depend on who follows them, is another.
    fn pin_quickly(&self, text: &[u8], flags: OFlags) -> Option<Result<(OwnedFd, PathBuf)>> {
        let spelling = self.spell(text)?;
        if let Some(pinned) = self.open_plain(&spelling, PIN | flags) {
            return Some(pinned.map(|file| (file, spelling.canonical)));
        }
        match self.open_spelled(
            &spelling,
            PIN | flags,
            ResolveFlags::NO_MAGICLINKS | ResolveFlags::NO_XDEV,
        ) {
            Ok(file) => path_of(self.call.run, &file).ok().map(|path| Ok((file, path))),
            Err(Errno::NOENT) if self.call.run.changes.nothing_moved_since(self.call.epoch) => {
                Some(Err(Errno::NOENT))
            }
            Err(_) => None,
        }
    }

    fn end(&self, text: &[u8], last: Last) -> Result<End> {
        self.call.as_caller(|| walk::walk(self, text, last))
    }

    /// The file that the path names.
    pub fn file(&self, follow: bool) -> Result<Pinned> {
        let (flags, last) =
            if follow { (OFlags::empty(), Last::Follow) } else { (OFlags::NOFOLLOW, Last::Keep) };
        match self.call.as_caller(|| self.pin_quickly(&self.text, flags).transpose())? {
            Some((file, path)) => Pinned::new(file, path),
            None => self.end(&self.text, last)?.found(),
        }
    }

    /// Like [`Lookup::file`], under the `AT_` flags of a call.
    pub fn file_by_flags(&self, flags: u32) -> Result<Pinned> {
        match flags as i32 {
            flags if flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0 => {
                Err(Errno::INVAL)
            }
            flags if flags & libc::AT_EMPTY_PATH != 0 && self.text.is_empty() => {
                Pinned::of(self.call.run, self.base()?)
            }
            flags => self.file(flags & libc::AT_SYMLINK_NOFOLLOW == 0),
        }
    }

    /// The file that the path names or, after any dangling symlink, the name that it would have.
    pub fn file_or_name(&self) -> Result<End> {
        self.end(&self.text, Last::Create)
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
            let (directory, path) = match self.pin_quickly(folder, OFlags::DIRECTORY).transpose()? {
                Some(pinned) => pinned,
                None => self
                    .end(folder, Last::Follow)?
                    .found()
                    .map(|found| (found.file.into(), found.path))?,
            };
            Name::new(directory, &path, Path::new(OsStr::from_bytes(last)), used < self.text.len())
        })
    }
}
