//! Keeps the ptrace backend's channel open in the run.

use linux_raw_sys::general::{__NR_close, __NR_fcntl, __NR_unshare};
use rustix::io::{Errno, Result};

use crate::backend::Reply;
use crate::guard::Call;

/// `close_range`, which must spare the channel. Refusing it would make glibc loop for ever.
pub fn close_range(call: &Call<'_>) -> Result<Reply> {
    const UNSHARE: u32 = 2;
    const ON_EXEC: u32 = 4;
    let range = call.bits(0)..=call.bits(1);
    let flags = call.bits(2);
    let Some(channel) = call
        .context
        .traps
        .channel
        .map(|number| number as u32)
        .filter(|number| range.contains(number))
    else {
        return Ok(Reply::Continue);
    };
    if flags & !(UNSHARE | ON_EXEC) != 0 {
        return Err(Errno::INVAL);
    }
    let open = crate::tree::numbers_in(&format!("/proc/{}/fd", call.caller.tid))
        .map(|number| number as u32);
    let close = |number: u32| match flags & ON_EXEC {
        0 => (__NR_close, [number.into(), 0, 0, 0, 0, 0]),
        _ => (__NR_fcntl, [number.into(), libc::F_SETFD as u64, libc::FD_CLOEXEC as u64, 0, 0, 0]),
    };
    let mut calls = Vec::new();
    if flags & UNSHARE != 0 {
        calls.push((__NR_unshare, [libc::CLONE_FILES as u64, 0, 0, 0, 0, 0]));
    }
    calls.extend(open.filter(|number| range.contains(number) && *number != channel).map(close));
    Ok(Reply::Inject(calls))
}
