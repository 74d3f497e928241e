//! The names of release 0.1.0, forwarded to today's. Each is re-exported from its old module.

use rustix::io::Result;

use crate::ptrace::{self, Stop};
pub use crate::signal::SignalFd as Inbox;

/// Now [`ptrace::resume_freely`] and [`ptrace::resume_to_next_call`].
pub fn resume(tid: i32, to_next_call: bool, signal: i32) -> Result<()> {
    if to_next_call {
        ptrace::resume_to_next_call(tid, signal)
    } else {
        ptrace::resume_freely(tid, signal)
    }
}

/// Now [`ptrace::wait_for_stop`] and [`ptrace::try_wait`].
pub fn wait(block: bool) -> Result<Option<(i32, Stop)>> {
    if block { ptrace::wait_for_stop().map(Some) } else { ptrace::try_wait() }
}
