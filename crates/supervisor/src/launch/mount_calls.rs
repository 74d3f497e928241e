//! The calls that a run's mounts are made with. Each error names its path.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use reins_sys::file::fd_path;
use rustix::fs::CWD;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

pub fn mount_overlay(folder: &Path, upper: &Path, work: &Path) -> io::Result<()> {
    // Descriptors stand in for the paths, which may hold commas and colons.
    let lower_fd = with_path(folder, File::open(folder))?;
    let upper_fd = with_path(upper, File::open(upper))?;
    let work_fd = with_path(work, File::open(work))?;
    let options = CString::new(format!(
        "lowerdir={},upperdir={},workdir={},userxattr",
        fd_path(&lower_fd).display(),
        fd_path(&upper_fd).display(),
        fd_path(&work_fd).display(),
    ))?;
    with_path(folder, mount::mount("overlay", folder, "overlay", MountFlags::empty(), &*options))
}

pub fn mount_tmpfs(place: &Path, options: &CStr) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    with_path(place, mount::mount("tmpfs", place, "tmpfs", flags, options))
}

/// A bind mount of `path` and the mounts beneath it that is not yet attached anywhere.
pub fn clone_tree(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    mount::open_tree(CWD, path, flags)
}

pub fn attach(tree: &OwnedFd, place: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    with_path(place, mount::move_mount(tree, "", CWD, place, flags))
}

/// Adds the path to an error's message.
pub fn with_path<T, E: Into<io::Error>>(path: &Path, outcome: Result<T, E>) -> io::Result<T> {
    outcome.map_err(|error| io::Error::other(format!("{}: {}", path.display(), error.into())))
}
