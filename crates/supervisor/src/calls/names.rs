//! Making, removing, moving and linking names.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_model::{Action, Change};
use rustix::fs::{
    self, Access, AtFlags, Dir, FileType, OFlags, RenameFlags, StatVfsMountFlags, StatxAttributes,
    StatxFlags,
};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;

use super::copy_up;
use crate::backend::Reply;
use crate::change::Pin;
use crate::guard::Call;
use crate::intent::Intent;
use crate::permit::Preview;
use crate::pinned::{Name, Pinned};
use crate::resolve::{Lookup, Symlink};

fn done(outcome: Result<()>) -> Result<Reply> {
    outcome.map(|()| Reply::Value(0))
}

/// A name that a new file, which is no directory, can take.
fn free_name(call: &Call<'_>, lookup: &Lookup<'_>) -> Result<Name> {
    let name = lookup.name()?;
    if name.existing.is_none() && name.has_slash() {
        return Err(Errno::NOENT);
    }
    name.check_free(call).map(|()| name)
}

pub fn mkdir(call: &Call<'_>, lookup: &Lookup<'_>, mode: u32) -> Result<Reply> {
    let name = lookup.name()?;
    name.check_free(call)?;
    let action = Action::Write { path: &name.path, change: Change::CreateDirectory };
    done(call.create(&action, &[Pin::Name(&name)], mode, |mode| {
        fs::mkdirat(&name.directory, &name.text, mode)
    }))
}

pub fn mknod(call: &Call<'_>, lookup: &Lookup<'_>, mode: u32) -> Result<Reply> {
    let kind = match mode & libc::S_IFMT {
        0 | libc::S_IFREG => FileType::RegularFile,
        libc::S_IFIFO | libc::S_IFSOCK => FileType::from_raw_mode(mode),
        libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno::PERM),
        _ => return Err(Errno::INVAL),
    };
    if kind == FileType::Fifo {
        call.expect_blocking();
    }
    let name = free_name(call, lookup)?;
    let action = Action::Write { path: &name.path, change: Change::Create };
    done(call.create(&action, &[Pin::Name(&name)], mode, |mode| {
        fs::mknodat(&name.directory, &name.text, kind, mode, 0)
    }))
}

pub fn symlink(call: &Call<'_>, target: &Lookup<'_>, lookup: &Lookup<'_>) -> Result<Reply> {
    if target.text.is_empty() {
        return Err(Errno::NOENT);
    }
    let name = free_name(call, lookup)?;
    let target = OsStr::from_bytes(&target.text).as_ref();
    let action = Action::Write { path: &name.path, change: Change::CreateSymlink { target } };
    done(call.change(&action, &[Pin::Name(&name)], || {
        fs::symlinkat(target, &name.directory, &name.text)
    }))
}

/// A directory that cannot be listed counts as empty: the kernel has the last word.
fn has_entries(call: &Call<'_>, directory: &Pinned) -> bool {
    let listing = directory.reopen(call.context, OFlags::DIRECTORY).and_then(Dir::new);
    listing.is_ok_and(|listing| {
        listing
            .map_while(Result::ok)
            .any(|entry| !matches!(entry.file_name().to_bytes(), b"." | b".."))
    })
}

fn is_mount_point(call: &Call<'_>, file: &Pinned) -> Result<bool> {
    if call.context.root.is_none() {
        return Ok(false);
    }
    let status = fs::statx(&file.file, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// The kernel refuses to remove or move a mount point only for a process of that namespace. For
/// the supervisor it would change the file beneath, which the run cannot see and undo has not saved.
fn check_not_mounted(call: &Call<'_>, file: &Pinned) -> Result<()> {
    if !is_mount_point(call, file)? {
        return Ok(());
    }
    let line = format!(
        "{} is a mount in this run, so it cannot be removed or replaced; \
         do that without --isolate or --stage",
        file.path.display()
    );
    call.guard.explain(&line, call);
    Err(Errno::BUSY)
}

pub fn remove(call: &Call<'_>, lookup: &Lookup<'_>, flags: u32) -> Result<Reply> {
    let flags = AtFlags::from_bits_retain(flags);
    if !(flags - AtFlags::REMOVEDIR).is_empty() {
        return Err(Errno::INVAL);
    }
    let name = lookup.name()?;
    let is_directory = flags.contains(AtFlags::REMOVEDIR);
    let perform = || fs::unlinkat(&name.directory, &name.text, flags);
    if is_directory && lookup.text.iter().all(|&byte| byte == b'/') {
        return Err(Errno::BUSY);
    }
    if name.is_dots() {
        return done(perform());
    }
    let existing = name.existing.as_ref().ok_or(Errno::NOENT)?;
    if is_directory || !name.has_slash() {
        name.check_changeable(call)?;
    }
    let action = Action::Delete { path: &name.path, is_directory };
    match (existing.metadata().is_dir(), is_directory) {
        (true, false) => return Err(Errno::ISDIR),
        (false, _) if is_directory || name.has_slash() => return Err(Errno::NOTDIR),
        (true, true) if has_entries(call, existing) => return Err(Errno::NOTEMPTY),
        _ => {}
    }
    // A tool that clears its cache is as well served by an empty folder.
    if is_directory && is_mount_point(call, existing)? && call.preview(&action) == Preview::Routine
    {
        return done(Ok(()));
    }
    check_not_mounted(call, existing)?;
    done(call.change(&action, &[Pin::Name(&name)], perform))
}

pub fn rename(call: &Call<'_>, from: &Lookup<'_>, to: &Lookup<'_>, flags: u32) -> Result<Reply> {
    let flags = RenameFlags::from_bits_retain(flags);
    let exchange = flags == RenameFlags::EXCHANGE;
    if !(flags.is_empty() || exchange || flags == RenameFlags::NOREPLACE) {
        return Err(Errno::INVAL);
    }
    let from = from.name()?;
    let to = to.name()?;
    let perform = || fs::renameat_with(&from.directory, &from.text, &to.directory, &to.text, flags);
    if from.is_dots() || to.is_dots() {
        return done(perform());
    }
    if fs::fstat(&from.directory)?.st_dev != fs::fstat(&to.directory)?.st_dev {
        return Err(Errno::XDEV);
    }
    let moved = from.existing.as_ref().ok_or(Errno::NOENT)?;
    let moves_directory = moved.metadata().is_dir();
    match &to.existing {
        None if exchange => return Err(Errno::NOENT),
        Some(_) if flags == RenameFlags::NOREPLACE => return Err(Errno::EXIST),
        _ if to.path != from.path && to.path.starts_with(&from.path) => return Err(Errno::INVAL),
        _ if to.path != from.path && from.path.starts_with(&to.path) => {
            return Err(if exchange { Errno::INVAL } else { Errno::NOTEMPTY });
        }
        Some(old) if exchange && to.has_slash() && !old.metadata().is_dir() => {
            return Err(Errno::NOTDIR);
        }
        _ if !moves_directory && (from.has_slash() || to.has_slash() && !exchange) => {
            return Err(Errno::NOTDIR);
        }
        // Two names of one file stay as they are. A name that differs only in case does change.
        Some(old)
            if old.metadata().ino() == moved.metadata().ino()
                && (old.metadata().nlink() > 1 || to.path == from.path) =>
        {
            return done(Ok(()));
        }
        _ => from.check_changeable(call).and_then(|()| to.check_changeable(call))?,
    }
    for end in [&from.existing, &to.existing].into_iter().flatten() {
        check_not_mounted(call, end)?;
    }
    let (swapped, replaced) =
        if exchange { (to.existing.as_ref(), None) } else { (None, to.existing.as_ref()) };
    if replaced.is_some_and(|old| old.metadata().is_dir() != moves_directory) {
        return Err(if moves_directory { Errno::NOTDIR } else { Errno::ISDIR });
    }
    // A directory that gets a new parent has its `..` rewritten.
    for end in [Some(moved), swapped].into_iter().flatten() {
        if end.metadata().is_dir() && from.path.parent() != to.path.parent() {
            end.check(call, Access::WRITE_OK)?;
        }
    }
    if moves_directory && replaced.is_some_and(|old| has_entries(call, old)) {
        return Err(Errno::NOTEMPTY);
    }
    let is_directory =
        moves_directory || to.existing.as_ref().is_some_and(|old| old.metadata().is_dir());
    if exchange && [&from, &to].iter().any(|end| call.masks_of(&end.path).is_some()) {
        // As on a filesystem that lacks it.
        return Err(Errno::INVAL);
    }
    if !is_directory && !exchange && crate::masks::move_by_copy(call, &from, &to)? {
        return done(Ok(()));
    }
    let action = Action::Rename { from: &from.path, to: &to.path, is_directory, exchange };
    let is_staged = |end: &Name| call.guard.is_staged(&end.path);
    done(call.change(&action, &[Pin::Name(&from), Pin::Name(&to)], || {
        match perform() {
            Err(Errno::XDEV) if moves_directory && is_staged(&from) && is_staged(&to) => {
                copy_up::folder(from.directory.as_fd(), &from.text)?;
                perform()?;
            }
            outcome => outcome?,
        }
        Ok(())
    }))
}

pub fn link(call: &Call<'_>, from: &Lookup<'_>, to: &Lookup<'_>, flags: u32) -> Result<Reply> {
    let flags = flags as i32;
    if flags & !(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Err(Errno::INVAL);
    }
    let no_follow =
        if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
    let source = from.file_by_flags((flags & libc::AT_EMPTY_PATH | no_follow) as u32)?;
    let name = free_name(call, to)?;
    if source.metadata().is_dir() {
        return Err(Errno::PERM);
    }
    if source.metadata().is_file()
        && source.metadata().dev() != fs::fstat(&name.directory)?.st_dev
        && !is_overlay(&name)
    {
        return Err(Errno::XDEV);
    }
    // Real values would be written to a file that the run can read by another way.
    if call.masks_of(&name.path).is_some() {
        return Err(Errno::XDEV);
    }
    let link = |source: BorrowedFd<'_>, directory: BorrowedFd<'_>| {
        let descriptors = &call.context.own_descriptors;
        let flags = AtFlags::SYMLINK_FOLLOW;
        fs::linkat(descriptors, DecInt::from_fd(source), directory, &name.text, flags)
    };
    // Package managers link from their caches, which are other mounts than the workspace.
    let in_real_tree = if call.context.traps.isolated { real_ends(&source, &name) } else { None };
    let perform = || match &in_real_tree {
        Some((source, directory)) => link(source.as_fd(), directory.as_fd()),
        None => link(source.file.as_fd(), name.directory.as_fd()),
    };
    if !source.is_nameless() {
        return done(call.change(
            &Action::Link { from: &source.path, to: &name.path },
            &[Pin::File(&source), Pin::Name(&name)],
            perform,
        ));
    }
    call.change(
        &Action::Write { path: &name.path, change: Change::Create },
        &[Pin::Name(&name)],
        perform,
    )?;
    call.guard.opened_for_writing(&name.path, &source.file, call);
    done(Ok(()))
}

/// A link's source and folder as the supervisor's own mounts have them. `None` unless they are the
/// very files that the run sees, and the run may write to both.
fn real_ends(source: &Pinned, name: &Name) -> Option<(OwnedFd, OwnedFd)> {
    let find = |seen: BorrowedFd<'_>, path: &Path| {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let real = fs::open(path, flags, fs::Mode::empty()).ok()?;
        let identity = |stat: fs::Stat| (stat.st_dev, stat.st_ino);
        let is_same = fs::fstat(&real).map(identity).ok()? == fs::fstat(seen).map(identity).ok()?;
        let is_read_only = fs::fstatvfs(seen).ok()?.f_flag.contains(StatVfsMountFlags::RDONLY);
        (is_same && !is_read_only).then_some(real)
    };
    let directory = find(name.directory.as_fd(), name.path.parent()?)?;
    Some((find(source.file.as_fd(), &source.path)?, directory))
}

/// On overlayfs, a file and its directory can report different devices.
fn is_overlay(name: &Name) -> bool {
    fs::fstatfs(&name.directory)
        .is_ok_and(|filesystem| filesystem.f_type == libc::OVERLAYFS_SUPER_MAGIC)
}

pub fn truncate(call: &Call<'_>) -> Result<Reply> {
    let length = u64::try_from(call.args[1] as i64).map_err(|_| Errno::INVAL)?;
    let found = call.path(0)?.file(Symlink::Follow)?;
    if !found.metadata().is_file() {
        return Err(if found.metadata().is_dir() { Errno::ISDIR } else { Errno::INVAL });
    }
    found.check(call, Access::WRITE_OK)?;
    if length > found.metadata().len() {
        super::write::room_below_limit(call, length - 1)?;
    }
    if let Some(masks) = call.masks_of(&found.path) {
        return done(fs::ftruncate(call.open_draft(masks, &found, OFlags::WRONLY)?, length));
    }
    call.intent.set(Some(Intent::Truncate { length }));
    let file = call.open_to_change(&found, OFlags::WRONLY)?.into();
    call.guard.opened_for_writing(&found.path, &file, call);
    done(call.as_caller(|| fs::ftruncate(file, length)))
}
