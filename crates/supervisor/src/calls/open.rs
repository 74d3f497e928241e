//! Opening and creating files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use reins_model::{Action, Change, canonical};
use rustix::fs::{Access, Mode, OFlags, ResolveFlags, openat};
use rustix::io::{Errno, Result};

use super::special::{self, Treatment};
use crate::backend::{Created, Handover, Reply, STALE};
use crate::caller::PAGE;
use crate::change::Pin;
use crate::guard::Call;
use crate::intent::Intent;
use crate::permit::{Content, Preview};
use crate::pinned::{Name, Pinned};
use crate::resolve::{End, Lookup, Symlink, is_protected_by_sticky_bit};

/// `O_TMPFILE` without the `O_DIRECTORY` bit that it contains.
pub const NAMELESS: u32 = (libc::O_TMPFILE & !libc::O_DIRECTORY) as u32;
/// An open with none of these changes nothing.
pub const CHANGING: u32 = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u32 | NAMELESS;
/// `open` ignores the other bits, and `openat2` refuses them.
const KNOWN: u32 = 0o3777_7703;

pub fn open(call: &Call<'_>, lookup: &Lookup<'_>, flags: u32, mode: u32) -> Result<Reply> {
    let mut flags = OFlags::from_bits_retain(flags & KNOWN);
    // A guest's overlay asks for this on root's files too, and the older virtiofsd passes that on.
    if flags.contains(OFlags::NOATIME) && call.guard.serves_guest() {
        flags.remove(OFlags::NOATIME);
    }
    Open { call, flags, mode, may_continue: true }.run(lookup)
}

pub fn openat2(call: &Call<'_>) -> Result<Reply> {
    const HOW: usize = 24;
    let how = match call.args[3] as usize {
        ..HOW => return Err(Errno::INVAL),
        size @ HOW..=PAGE => call.caller.read(call.args[2], size)?,
        _ => return Err(Errno::TOOBIG),
    };
    if how[HOW..].iter().any(|&byte| byte != 0) {
        return Err(Errno::TOOBIG);
    }
    let [flags, mode, limits] = [0, 1, 2].map(|index| u64::from_ne_bytes(how.as_chunks().0[index]));
    let limits = ResolveFlags::from_bits_retain(limits);
    // The kernel checks its arguments before it looks at the path, so an empty one tests them.
    let flags = OFlags::from_bits_retain(u32::try_from(flags).map_err(|_| Errno::INVAL)?);
    let mode = u32::try_from(mode).map_err(|_| Errno::INVAL)?;
    match rustix::fs::openat2(rustix::fs::CWD, "", flags, Mode::from_bits_retain(mode), limits) {
        Err(Errno::NOENT) => {}
        other => return Err(other.err().unwrap_or(Errno::INVAL)),
    }
    let mut lookup = call.path_at(0)?;
    lookup.limits = limits;
    // Its flags are in memory, where another thread could change them.
    Open { call, flags, mode, may_continue: false }.run(&lookup)
}

struct Open<'a> {
    call: &'a Call<'a>,
    flags: OFlags,
    mode: u32,
    may_continue: bool,
}

impl Open<'_> {
    fn has(&self, flags: OFlags) -> bool {
        self.flags.contains(flags)
    }

    fn reads(&self) -> bool {
        self.flags & OFlags::ACCMODE != OFlags::WRONLY
    }

    fn writes(&self) -> bool {
        self.flags.intersects(OFlags::ACCMODE | OFlags::TRUNC)
    }

    /// Hands over a descriptor whose brief life in the supervisor nobody can notice.
    fn hand_over_reader(&self, file: OwnedFd) -> Reply {
        let close_on_exec = self.has(OFlags::CLOEXEC);
        Reply::Descriptor(Handover { file, close_on_exec, must_close_first: false, created: None })
    }

    /// Hands over a descriptor that the supervisor must close before the caller goes on.
    fn hand_over_writer(&self, file: OwnedFd, created: Option<Created>) -> Reply {
        let close_on_exec = self.has(OFlags::CLOEXEC);
        Reply::Descriptor(Handover { file, close_on_exec, must_close_first: true, created })
    }

    fn run(&self, lookup: &Lookup<'_>) -> Result<Reply> {
        let symlink = if self.has(OFlags::NOFOLLOW) { Symlink::Keep } else { Symlink::Follow };
        if self.has(OFlags::PATH) {
            return self.stand_in_for_path(&lookup.file(symlink)?);
        }
        if self.flags.bits() & NAMELESS != 0 {
            return self.create_nameless(&lookup.file(symlink)?);
        }
        if self.has(OFlags::CREATE) {
            return self.find_or_create(lookup, symlink);
        }
        match self.read_plainly(lookup)? {
            Some(file) => Ok(self.hand_over_reader(file)),
            None => self.open_found(lookup, &lookup.file(symlink)?),
        }
    }

    /// The fast path, which nearly every call takes: an ordinary file, named without a symlink.
    fn read_plainly(&self, lookup: &Lookup<'_>) -> Result<Option<OwnedFd>> {
        if self.writes() {
            return Ok(None);
        }
        let Some(absolute) = lookup.make_absolute(&lookup.text) else { return Ok(None) };
        let path = &absolute.canonical;
        let is_special =
            canonical::is_within(path, "/dev") || self.call.context.within_proc(path).is_some();
        if is_special || self.call.preview(&Action::Read { path }) != Preview::Routine {
            return Ok(None);
        }
        let open = || lookup.open_plain(&absolute, self.flags | OFlags::NOCTTY).transpose();
        let Some(file) = self.call.seldom_blocks(open)? else { return Ok(None) };
        if self.has(OFlags::DIRECTORY) {
            return Ok(Some(file));
        }
        Ok(match self.call.guard.look_into(path, file.as_fd(), self.call) {
            Content::Plain => Some(self.or_snapshot(path, file)),
            Content::Secret => None,
        })
    }

    fn or_snapshot(&self, path: &Path, file: OwnedFd) -> OwnedFd {
        self.call.guard.snapshot_of(path, file.as_fd(), self.call).unwrap_or(file)
    }

    /// An `O_PATH` descriptor cannot be handed over, but one that reads does all that it would.
    fn stand_in_for_path(&self, found: &Pinned) -> Result<Reply> {
        if self.has(OFlags::DIRECTORY) && !found.metadata().is_dir() {
            return Err(Errno::NOTDIR);
        }
        let is_plain = found.metadata().is_file()
            && self.call.guard.look_into(&found.path, found.file.as_fd(), self.call)
                == Content::Plain
            && self.call.preview(&Action::Read { path: &found.path }) == Preview::Routine;
        if !(is_plain || found.metadata().is_dir())
            || self.call.context.within_proc(&found.path).is_some()
        {
            // Callers of `openat2` all know how to do without it.
            return Err(Errno::NOSYS);
        }
        let file = self
            .call
            .as_caller(|| found.reopen(self.call.context, OFlags::RDONLY))
            .map_err(|_| Errno::NOSYS)?;
        Ok(self.hand_over_reader(file))
    }

    fn find_or_create(&self, lookup: &Lookup<'_>, symlink: Symlink) -> Result<Reply> {
        if self.has(OFlags::DIRECTORY) {
            return Err(Errno::INVAL);
        }
        let name = lookup.name()?;
        let Some(existing) = &name.existing else { return self.create(name) };
        let protection = if existing.metadata().is_file() { "regular" } else { "fifos" };
        match existing.metadata().file_type() {
            _ if name.has_slash() && !name.is_dots() => Err(Errno::ISDIR),
            _ if self.has(OFlags::EXCL) => Err(Errno::EXIST),
            kind if kind.is_dir() => Err(Errno::ISDIR),
            kind if kind.is_symlink() && symlink == Symlink::Follow => {
                match lookup.file_or_name()? {
                    End::Found(found) if found.metadata().is_dir() => Err(Errno::ISDIR),
                    End::Found(found) => self.open_found(lookup, &found),
                    End::Missing(name) => self.create(name),
                }
            }
            kind if (kind.is_file() || kind.is_fifo())
                && is_protected_by_sticky_bit(
                    protection,
                    &name.directory,
                    existing.metadata().uid(),
                ) =>
            {
                Err(Errno::ACCESS)
            }
            _ => self.open_existing(existing),
        }
    }

    fn create(&self, name: Name) -> Result<Reply> {
        if name.has_slash() {
            return Err(Errno::ISDIR);
        }
        if self.call.context.within_proc(&name.path).is_some() {
            return Err(Errno::NOENT);
        }
        name.check_changeable(self.call)?;
        let masks = self.call.masks_of(&name.path);
        let flags = if masks.is_some() { OFlags::WRONLY | OFlags::CREATE } else { self.flags };
        let flags = flags | OFlags::EXCL | OFlags::CLOEXEC | OFlags::NOCTTY;
        let action = Action::Write { path: &name.path, change: Change::Create };
        match self.call.create(&action, &[Pin::Name(&name)], self.mode, |mode| {
            openat(&name.directory, &name.text, flags, mode)
        }) {
            // Someone outside the run was quicker.
            Err(Errno::EXIST) if !self.has(OFlags::EXCL) => Err(STALE),
            created => {
                let mut file = self.announce(&name.path, created?);
                if let Some(masks) = masks {
                    file = masks.open_draft(&name.path, file, self.flags, self.call)?;
                }
                let created = Created { directory: name.directory, name: name.text };
                Ok(self.hand_over_writer(file, Some(created)))
            }
        }
    }

    fn create_nameless(&self, folder: &Pinned) -> Result<Reply> {
        if !folder.metadata().is_dir() {
            return Err(Errno::NOTDIR);
        }
        folder.check(self.call, Access::WRITE_OK)?;
        let action = Action::Write { path: &folder.path.join("#unnamed"), change: Change::Create };
        let file = self.call.create(&action, &[], self.mode, |mode| {
            openat(&folder.file, ".", self.flags | OFlags::CLOEXEC, mode)
        })?;
        Ok(self.hand_over_writer(file, None))
    }

    fn announce(&self, path: &Path, file: OwnedFd) -> OwnedFd {
        self.call.context.deep_files.note(&file, path);
        let file = File::from(file);
        self.call.guard.opened_for_writing(path, &file, self.call);
        file.into()
    }

    /// Opens what `lookup` has led to, perhaps by a symlink whose own name matters.
    fn open_found(&self, lookup: &Lookup<'_>, found: &Pinned) -> Result<Reply> {
        let named = Path::new(OsStr::from_bytes(&lookup.text));
        if found.metadata().is_file()
            && named.file_name() != found.path.file_name()
            && let Some(link) = lookup.make_absolute(&lookup.text)
        {
            self.call.guard.followed_link(&link.canonical, &found.path);
        }
        self.open_existing(found)
    }

    fn open_existing(&self, found: &Pinned) -> Result<Reply> {
        let call = self.call;
        let kind = found.metadata().file_type();
        match kind {
            _ if self.has(OFlags::DIRECTORY) && !kind.is_dir() => return Err(Errno::NOTDIR),
            _ if kind.is_symlink() => return Err(Errno::LOOP),
            _ if kind.is_dir() && self.writes() => return Err(Errno::ISDIR),
            _ if kind.is_socket() => return Err(Errno::NXIO),
            _ => {}
        }
        if kind.is_fifo() {
            call.expect_blocking();
        }
        let reopen = |found: &Pinned| found.reopen(call.context, self.flags);
        let file = match special::treatment(call, found, self.writes())? {
            Treatment::Free => call.seldom_blocks(|| reopen(found))?,
            // Landlock lets the caller write nowhere else, so a swapped path gains nothing.
            Treatment::PerOpener
                if self.may_continue
                    && call.context.traps.landlock_abi > 0
                    && self.flags.intersects(OFlags::ACCMODE) =>
            {
                return Ok(Reply::Continue);
            }
            Treatment::PerOpener => {
                let terminal = super::terminals::controlling_terminal(call, found)?;
                call.seldom_blocks(|| reopen(terminal.as_ref().unwrap_or(found)))?
            }
            Treatment::Within(namespace) => call.as_caller(|| {
                let flags = self.flags - OFlags::NOFOLLOW - OFlags::CREATE;
                reins_sys::namespace::reopen_within(namespace.as_fd(), found.file.as_fd(), flags)
            })?,
            Treatment::Judged => self.judge_and_open(found)?,
        };
        call.context.terminals.note_opened(found, &file);
        if self.writes() || kind.is_fifo() {
            Ok(self.hand_over_writer(file, None))
        } else {
            Ok(self.hand_over_reader(file))
        }
    }

    fn judge_and_open(&self, found: &Pinned) -> Result<OwnedFd> {
        let call = self.call;
        let path = found.path.as_path();
        if self.writes() {
            found.check(call, Access::WRITE_OK)?;
        }
        if self.reads() {
            call.guard.look_into(path, found.file.as_fd(), call);
        }
        let read = Action::Read { path };
        let mut copy = None;
        if self.reads() && !found.metadata().is_dir() && call.preview(&read) != Preview::Routine {
            found.check(call, Access::READ_OK)?;
            copy = call.permit_read(&read, found)?;
        }
        let masks = match copy {
            Some(copy) if !self.writes() => return Ok(copy),
            Some(_) => call.guard.masks(),
            // Whoever may read the real content edits it directly.
            None if self.reads() || !found.metadata().is_file() => None,
            None => call.masks_of(path),
        };
        if let Some(masks) = masks {
            let access = self.flags & (OFlags::ACCMODE | OFlags::TRUNC | OFlags::APPEND);
            if access == OFlags::WRONLY && masks.checks_inode(call) {
                // With both access bits it can neither read nor write. See `empty_file`.
                return call.as_caller(|| found.reopen(call.context, OFlags::ACCMODE));
            }
            return call.open_draft(masks, found, self.flags);
        }
        let reopen = || call.seldom_blocks(|| found.reopen(call.context, self.flags));
        if !self.writes() {
            let file = reopen()?;
            call.context.deep_files.note(&file, path);
            return Ok(self.or_snapshot(path, file));
        }
        if !found.metadata().is_file() {
            return call
                .judge_and_perform(&Action::Write { path, change: Change::Content }, reopen);
        }
        call.intent.set(Some(Intent::of_open(self.flags)));
        let file = call.open_to_change(found, self.flags)?;
        Ok(self.announce(path, file))
    }
}
