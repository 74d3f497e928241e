//! Gives a file its mode, owner, attributes and times.

use std::fs::File;
use std::io;

use reins_sys::LogError;
use reins_sys::file::fd_path;
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};

use crate::journal::{State, Time};
use crate::saved;

/// `file` may be an `O_PATH` descriptor.
pub fn set_metadata(file: &File, state: &State) -> io::Result<()> {
    let path = fd_path(file);
    let user = Uid::from_raw(state.owner.0);
    let group = Gid::from_raw(state.owner.1);
    // Only root can give a file away, and that must not fail the rest.
    fs::chownat(file, "", Some(user), Some(group), AtFlags::EMPTY_PATH)
        .log_error("restore an owner");

    if state.kind() != FileType::Symlink {
        let present = saved::attributes(file);
        if present != state.attributes {
            fs::chmod(&path, Mode::RWXU)?;
            for (name, _) in present {
                fs::removexattr(&path, &name.0[..])?;
            }
            // An access control list may shut the owner out, and sorts first.
            for (name, value) in state.attributes.iter().rev() {
                fs::setxattr(&path, &name.0[..], &value.0, XattrFlags::empty())?;
            }
        }
        fs::chmod(&path, Mode::from_raw_mode(state.mode))?;
    }
    let time = |(tv_sec, tv_nsec): Time| Timespec { tv_sec, tv_nsec };
    let times =
        Timestamps { last_access: time(state.accessed), last_modification: time(state.modified) };
    Ok(fs::utimensat(CWD, &path, &times, AtFlags::empty())?)
}
