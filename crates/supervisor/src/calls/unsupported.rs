//! Calls that cannot work inside a run. Each is refused with a line that says why.

use std::path::Path;

use rustix::io::{Errno, Result};

use crate::backend::Reply;
use crate::guard::Call;

/// Programs that search every process's descriptors, and skip in silence those they cannot read.
const DESCRIPTOR_SEARCHERS: [&str; 2] = ["lsof", "fuser"];

pub fn mount(call: &Call<'_>) -> Result<Reply> {
    let why = "a run cannot mount; turn off the agent's own sandbox, or do this outside reins";
    Err(call.refuse("mount", "a filesystem", why))
}

pub fn perf_events(call: &Call<'_>) -> Result<Reply> {
    let why = "they can watch other processes, so perf does not work inside a run; \
        use valgrind or gprof, or run perf outside reins";
    Err(call.refuse("open", "performance counters", why))
}

pub fn icmp_socket(call: &Call<'_>) -> Result<Reply> {
    let why = "its packets cannot be judged, so ping does not work inside a run; \
        test the host with curl or nc";
    call.refuse("open", "an ICMP socket", why);
    // The errnos of a kernel that lacks ping sockets and of a user who may not open raw ones.
    let is_datagram = call.int(1) & 0xf == libc::SOCK_DGRAM;
    Err(if is_datagram { Errno::PROTONOSUPPORT } else { Errno::PERM })
}

/// `clone` with `CLONE_UNTRACED`, under the ptrace backend.
pub fn untraced_clone(call: &Call<'_>) -> Result<Reply> {
    let why = "LeakSanitizer needs one, and does not work under the ptrace backend; \
        set ASAN_OPTIONS=detect_leaks=0";
    Err(call.refuse("start", "an untraced process", why))
}

/// Warns about a program that runs, but whose answer would mislead.
pub fn explain_program(call: &Call<'_>, program: &Path) {
    if let Some(name) = DESCRIPTOR_SEARCHERS.iter().find(|name| program.ends_with(name)) {
        let line = format!("{name} sees only the processes of this run");
        call.guard.explain(&line, call);
    }
}
