//! Resolves a path one name at a time, as the kernel would for the caller.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use reins_model::Intrusion;
use rustix::fs::{
    FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, fstat, fstatfs, openat,
    readlinkat,
};
use rustix::io::{Errno, Result};

use super::lookup::Lookup;
use super::paths::path_of;
use crate::backend::STALE;
use crate::pinned::{Name, PIN, Pinned};

const MAX_LINKS: usize = 40;

pub enum End {
    Found(Pinned),
    /// Only the last name is missing.
    Missing(Name),
}

impl End {
    pub fn found(self) -> Result<Pinned> {
        match self {
            Self::Found(file) => Ok(file),
            Self::Missing(_) => Err(Errno::NOENT),
        }
    }
}

/// What to do at the last name.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Keep,
    Follow,
    /// Follow it, in order to make a file there.
    Create,
}

enum Link {
    Text(Vec<u8>),
    /// One of `/proc`'s links, which lead to an object and not to a path.
    Jump(OwnedFd),
}

struct Walk<'a> {
    lookup: &'a Lookup<'a>,
    root: OwnedFd,
    at: OwnedFd,
    /// The names still to visit, last first.
    ahead: Vec<Vec<u8>>,
    wants_directory: bool,
}

pub fn walk(lookup: &Lookup<'_>, text: &[u8], last: Last) -> Result<End> {
    let call = lookup.call;
    let limits = lookup.limits;
    if text.is_empty() {
        return Err(Errno::NOENT);
    }
    let root = if limits.intersects(ResolveFlags::IN_ROOT | ResolveFlags::BENEATH) {
        lookup.base()?
    } else if call.context.roots_may_differ.load(Ordering::Relaxed) {
        call.caller.open(call.context, "root", OFlags::PATH)?
    } else if let Some(root) = &call.context.root {
        duplicate(root)?
    } else {
        rustix::fs::open("/", PIN, Mode::empty())?
    };
    let at = if text[0] == b'/' { duplicate(&root)? } else { lookup.base()? };
    let mut walk = Walk { lookup, root, at, ahead: Vec::new(), wants_directory: false };
    walk.enter(text)?;
    walk.finish(last)
}

fn duplicate(file: &OwnedFd) -> Result<OwnedFd> {
    rustix::io::fcntl_dupfd_cloexec(file, 0)
}

fn is_same(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

/// Whether the `fs.protected_*` setting of this name keeps the caller from a stranger's entry in
/// a shared folder. The kernel cannot apply it to a file that is opened through a descriptor.
pub fn is_protected_by_sticky_bit(setting: &str, directory: impl AsFd, owner: u32) -> bool {
    const SHARED: u32 = 0o1002;
    owner != rustix::process::geteuid().as_raw()
        && fstat(directory)
            .is_ok_and(|folder| folder.st_mode & SHARED == SHARED && folder.st_uid != owner)
        && std::fs::read(format!("/proc/sys/fs/protected_{setting}"))
            .is_ok_and(|level| level != b"0\n")
}

impl Walk<'_> {
    fn forbid(&self, limit: ResolveFlags, errno: Errno) -> Result<()> {
        if self.lookup.limits.intersects(limit) { Err(errno) } else { Ok(()) }
    }

    fn enter(&mut self, text: &[u8]) -> Result<()> {
        if text.starts_with(b"/") {
            self.forbid(ResolveFlags::BENEATH, Errno::XDEV)?;
            self.at = duplicate(&self.root)?;
        }
        self.wants_directory |= self.ahead.is_empty() && text.ends_with(b"/");
        self.ahead.extend(
            text.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty()).map(<[u8]>::to_vec),
        );
        Ok(())
    }

    fn finish(mut self, treatment: Last) -> Result<End> {
        let context = self.lookup.call.context;
        let mut links = 0;
        while let Some(name) = self.ahead.pop() {
            if name == b".." && is_same(&fstat(&self.at)?, &fstat(&self.root)?) {
                self.forbid(ResolveFlags::BENEATH, Errno::XDEV)?;
                continue;
            }
            let last = Path::new(OsStr::from_bytes(&name));
            let is_last = self.ahead.is_empty();
            if is_last && self.wants_directory && treatment == Last::Create {
                return Err(Errno::ISDIR);
            }
            let next = match openat(&self.at, last, PIN | OFlags::NOFOLLOW, Mode::empty()) {
                Err(Errno::NOENT) if is_last => {
                    let folder = path_of(context, &self.at)?;
                    let name = Name::new(self.at, &folder, last, self.wants_directory)?;
                    return if name.existing.is_some() {
                        Err(STALE)
                    } else {
                        Ok(End::Missing(name))
                    };
                }
                other => other?,
            };
            let stat = fstat(&next)?;
            if self.lookup.limits.contains(ResolveFlags::NO_XDEV)
                && stat.st_dev != fstat(&self.at)?.st_dev
            {
                return Err(Errno::XDEV);
            }
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Symlink
                    if treatment != Last::Keep || !is_last || self.wants_directory =>
                {
                    links += 1;
                    let link = self.read_link(&next, &stat, last)?;
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP);
                    }
                    match link {
                        Link::Text(text) => self.enter(&text)?,
                        Link::Jump(file) => self.at = file,
                    }
                }
                FileType::Directory => self.at = next,
                _ if !is_last || self.wants_directory => return Err(Errno::NOTDIR),
                _ => {
                    return Pinned::new(next, path_of(context, &self.at)?.join(last))
                        .map(End::Found);
                }
            }
        }
        let found = Pinned::of(context, self.at)?;
        if self.wants_directory && !found.metadata().is_dir() {
            Err(Errno::NOTDIR)
        } else {
            Ok(End::Found(found))
        }
    }

    fn read_link(&self, link: &OwnedFd, stat: &Stat, name: &Path) -> Result<Link> {
        let call = self.lookup.call;
        self.forbid(ResolveFlags::NO_SYMLINKS, Errno::LOOP)?;
        if fstatfs(link)?.f_type == PROC_SUPER_MAGIC {
            match name.as_os_str().as_bytes() {
                b"self" => {
                    return call.own_ids().map(|(pid, _)| Link::Text(pid.to_string().into()));
                }
                b"thread-self" => {
                    return call
                        .own_ids()
                        .map(|(pid, tid)| Link::Text(format!("{pid}/task/{tid}").into()));
                }
                _ => {}
            }
            if let Some((owner, _)) = call.context.process_entry(&path_of(call.context, &self.at)?)
            {
                self.forbid(ResolveFlags::NO_MAGICLINKS, Errno::LOOP)?;
                self.forbid(ResolveFlags::BENEATH | ResolveFlags::IN_ROOT, Errno::XDEV)?;
                if !call.is_in_run(owner) {
                    return Err(call.refuse_intrusion(owner, Intrusion::Inspect));
                }
                call.check_authority(owner, Intrusion::Inspect)?;
                return openat(&self.at, name, PIN, Mode::empty()).map(Link::Jump);
            }
        }
        if is_protected_by_sticky_bit("symlinks", &self.at, stat.st_uid) {
            return Err(Errno::ACCESS);
        }
        Ok(Link::Text(readlinkat(link, "", Vec::new())?.into_bytes()))
    }
}
