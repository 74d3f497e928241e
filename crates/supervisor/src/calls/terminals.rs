//! Opens terminals for a caller.

use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags, major, minor};
use rustix::io::{Errno, Result};

use crate::backend::{Handover, Reply};
use crate::guard::Call;
use crate::pinned::Pinned;
use crate::state::{PTY_MAJOR, device_of};
use crate::tree::Stat;

pub const CONSOLE_MAJOR: u32 = 4;
pub const DEV_TTY: (u32, u32) = (5, 0);

/// What `/dev/tty` means for the caller. `None` for any other node.
pub fn controlling_terminal(call: &Call<'_>, found: &Pinned) -> Result<Option<Pinned>> {
    if device_of(found) != Some(DEV_TTY) {
        return Ok(None);
    }
    let device = u64::from(Stat::of(call.caller.tid).ok_or(Errno::SRCH)?.terminal);
    let path = match (major(device), minor(device)) {
        (PTY_MAJOR, index) => format!("/dev/pts/{index}"),
        (CONSOLE_MAJOR, index @ ..64) => format!("/dev/tty{index}"),
        (CONSOLE_MAJOR, index) => format!("/dev/ttyS{}", index - 64),
        _ => return Err(Errno::NXIO),
    };
    Pinned::new(
        rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
        path.into(),
    )
    .map(Some)
}

/// `TIOCGPTPEER`, which Landlock sees as an open for writing.
pub fn open_pty_peer(call: &Call<'_>) -> Result<Reply> {
    let master = call.descriptor(0)?;
    let file = call.as_caller(|| reins_sys::file::open_pty_peer(master.as_fd(), call.int(2)))?;
    let close_on_exec = call.int(2) & libc::O_CLOEXEC != 0;
    Ok(Reply::Descriptor(Handover { file, close_on_exec, must_close_first: true, created: None }))
}
