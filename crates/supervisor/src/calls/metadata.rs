//! Modes, owners, times, extended attributes and flags, none of which Landlock covers.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use reins_model::{Action, Change};
use reins_sys::file::{Setting, fd_path};
use rustix::fs::{self, Access, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use crate::backend::Reply;
use crate::change::Pin;
use crate::guard::Call;
use crate::intent::Intent;
use crate::permit::Preview;
use crate::pinned::Pinned;

const MAX_NAME_LENGTH: usize = 256;
const MAX_VALUE_LENGTH: u64 = 65_536;
/// The bits of a mode that let others read a file, or anyone run it.
const EXPOSING_BITS: u32 = 0o7155;

/// The open file in the first argument.
pub fn opened(call: &Call<'_>) -> Result<Pinned> {
    let file = call.descriptor(0)?;
    if fs::fcntl_getfl(&file)?.contains(OFlags::PATH) {
        Err(Errno::BADF)
    } else {
        Pinned::of(call.context, file)
    }
}

fn apply(
    call: &Call<'_>,
    found: &Pinned,
    change: Change<'_>,
    perform: impl FnOnce() -> Result<()>,
) -> Result<Reply> {
    if found.is_nameless() || call.context.terminals.owns(found) {
        call.as_caller(perform)?;
        call.context.terminals.note_changed(found);
    } else {
        call.change(&Action::Write { path: &found.path, change }, &[Pin::File(found)], perform)?;
    }
    Ok(Reply::Value(0))
}

/// Fails as a change that only the owner may make would.
fn check_owner(call: &Call<'_>, found: &Pinned) -> Result<()> {
    let user = call.user()?;
    if user.is_root() || user.as_raw() == found.metadata().uid() {
        Ok(())
    } else {
        Err(Errno::PERM)
    }
}

/// How a new mode or owner is judged. A change of access counts as a read too, which would stop
/// even one that shows a secret file to nobody new.
fn access_change(call: &Call<'_>, found: &Pinned, exposes: bool) -> Change<'static> {
    let is_guarded = || call.preview(&Action::Read { path: &found.path }) == Preview::Stopped;
    if !exposes && found.metadata().is_file() && is_guarded() {
        Change::Attributes
    } else {
        Change::Access
    }
}

pub fn chmod(call: &Call<'_>, found: &Pinned, mode: u32) -> Result<Reply> {
    if found.metadata().is_symlink() {
        return Err(Errno::OPNOTSUPP);
    }
    check_owner(call, found)?;
    // Tools make sure of their own folders' modes at each start, which is no cause for a question.
    let action = Action::Write { path: &found.path, change: Change::Access };
    if found.metadata().is_dir()
        && found.metadata().mode() & 0o7777 == mode & 0o7777
        && call.preview(&action) == Preview::Stopped
    {
        return Ok(Reply::Value(0));
    }
    call.intent.set(Some(Intent::SetMode { old: found.metadata().mode(), new: mode }));
    let gains = mode & !found.metadata().mode();
    let change = access_change(call, found, gains & EXPOSING_BITS != 0);
    let mode = Mode::from_raw_mode(mode & 0o7777);
    apply(call, found, change, || {
        fs::chmodat(
            &call.context.own_descriptors,
            DecInt::from_fd(&found.file),
            mode,
            AtFlags::empty(),
        )
    })
}

pub fn chown(call: &Call<'_>, found: &Pinned, user: u32, group: u32) -> Result<Reply> {
    let given = |id| (id != u32::MAX).then_some(id);
    let user = given(user).map(Uid::from_raw);
    let group = given(group).map(Gid::from_raw);
    if user.is_some() || group.is_some() {
        check_owner(call, found)?;
    }
    let gives_away = user.is_some_and(|user| user.as_raw() != found.metadata().uid())
        || group.is_some_and(|group| group.as_raw() != found.metadata().gid());
    apply(call, found, access_change(call, found, gives_away), || {
        fs::chownat(&found.file, "", user, group, AtFlags::EMPTY_PATH)
    })
}

/// How a call lays out its two times.
#[derive(Clone, Copy)]
pub enum Times {
    #[cfg(target_arch = "x86_64")]
    Seconds,
    #[cfg(target_arch = "x86_64")]
    Microseconds,
    Nanoseconds,
}

/// The file of `utimensat` and `futimesat`, where a null path means the descriptor itself.
pub fn timed_file(call: &Call<'_>, flags: u32) -> Result<Pinned> {
    match call.args[1] {
        0 if call.int(0) != libc::AT_FDCWD && flags != 0 => Err(Errno::INVAL),
        0 if call.int(0) != libc::AT_FDCWD => opened(call),
        _ => call.path_at(0)?.file_by_flags(flags),
    }
}

pub fn utimensat(call: &Call<'_>) -> Result<Reply> {
    // Archivers call `futimens` for every file that they write, and that open has been judged.
    if call.args[1] == 0
        && call.bits(3) == 0
        && let Ok(file) = call.descriptor(0)
        && fs::fcntl_getfl(&file)?.intersects(fs::OFlags::ACCMODE)
    {
        let times = timestamps(read_times(call, call.args[2], Times::Nanoseconds)?);
        return call.as_caller(|| fs::futimens(&file, &times)).map(|()| Reply::Value(0));
    }
    set_times(call, &timed_file(call, call.bits(3))?, call.args[2], Times::Nanoseconds)
}

fn timestamps(words: [u64; 4]) -> Timestamps {
    let time = |at: usize| Timespec { tv_sec: words[at] as i64, tv_nsec: words[at + 1] as i64 };
    Timestamps { last_access: time(0), last_modification: time(2) }
}

/// The seconds and nanoseconds of the access time, then those of the modification time.
fn read_times(call: &Call<'_>, address: u64, layout: Times) -> Result<[u64; 4]> {
    let now = fs::UTIME_NOW as u64;
    Ok(match layout {
        _ if address == 0 => [0, now, 0, now],
        Times::Nanoseconds => call.caller.read_words(address)?,
        #[cfg(target_arch = "x86_64")]
        Times::Seconds => {
            call.caller.read_words(address).map(|[access, change]| [access, 0, change, 0])?
        }
        #[cfg(target_arch = "x86_64")]
        Times::Microseconds => match call.caller.read_words(address)? {
            [a, b @ ..1_000_000, c, d @ ..1_000_000] => [a, b * 1000, c, d * 1000],
            _ => return Err(Errno::INVAL),
        },
    })
}

pub fn set_times(call: &Call<'_>, found: &Pinned, address: u64, layout: Times) -> Result<Reply> {
    let now = fs::UTIME_NOW as u64;
    let words = read_times(call, address, layout)?;
    match [words[1], words[3]] {
        both if both == [fs::UTIME_OMIT as u64; 2] => return Ok(Reply::Value(0)),
        both if both == [now; 2] => {
            check_owner(call, found).or_else(|_| found.check(call, Access::WRITE_OK))?
        }
        _ => check_owner(call, found)?,
    }
    let times = timestamps(words);
    apply(call, found, Change::Attributes, || {
        fs::utimensat(
            &call.context.own_descriptors,
            DecInt::from_fd(&found.file),
            &times,
            AtFlags::empty(),
        )
    })
}

/// Reads an attribute's name, and tells an access control list from the rest.
fn attribute(call: &Call<'_>, address: u64) -> Result<(Vec<u8>, Change<'static>)> {
    let name = call
        .caller
        .read_string(address, MAX_NAME_LENGTH)
        .map_err(|errno| if errno == Errno::FAULT { errno } else { Errno::RANGE })?;
    let change = if name.starts_with(b"user.") { Change::Attributes } else { Change::Access };
    Ok((name, change))
}

pub fn set_attribute(call: &Call<'_>, found: &Pinned) -> Result<Reply> {
    let (name, change) = attribute(call, call.args[1])?;
    let length = call.args[3];
    if length > MAX_VALUE_LENGTH {
        return Err(Errno::TOOBIG);
    }
    let value = call.caller.read(call.args[2], length as usize)?;
    let flags = XattrFlags::from_bits_retain(call.bits(4));
    // vim and `cp -p` end by setting this. It gives nobody access, so it does not count as a read.
    let repeats_mode =
        name == b"system.posix_acl_access" && value == acl_of(found.metadata().mode());
    let change = if repeats_mode { Change::Attributes } else { change };
    apply(call, found, change, || fs::setxattr(fd_path(&found.file), &name[..], &value, flags))
}

/// The access control list that says no more than a mode, as the kernel encodes it.
fn acl_of(mode: u32) -> Vec<u8> {
    const VERSION: u32 = 2;
    const OWNER: u16 = 0x01;
    const GROUP: u16 = 0x04;
    const OTHERS: u16 = 0x20;
    let mut acl = VERSION.to_le_bytes().to_vec();
    for (tag, shift) in [(OWNER, 6), (GROUP, 3), (OTHERS, 0)] {
        acl.extend(tag.to_le_bytes());
        acl.extend(((mode >> shift & 7) as u16).to_le_bytes());
        acl.extend(u32::MAX.to_le_bytes());
    }
    acl
}

pub fn remove_attribute(call: &Call<'_>, found: &Pinned) -> Result<Reply> {
    let (name, change) = attribute(call, call.args[1])?;
    apply(call, found, change, || fs::removexattr(fd_path(&found.file), &name[..]))
}

pub fn set_flags(call: &Call<'_>, setting: Setting) -> Result<Reply> {
    let found = opened(call)?;
    apply(call, &found, Change::Attributes, || {
        reins_sys::file::set(found.file.as_fd(), &setting).map(drop)
    })
}
