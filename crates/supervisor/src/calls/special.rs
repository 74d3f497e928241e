//! Files whose meaning depends on who opens them: terminals, GPU nodes, pipes and `/proc`.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_model::{Intrusion, Principal, Role};
use rustix::fs::{Access, OFlags};
use rustix::io::{Errno, Result};

use super::terminals::{CONSOLE_MAJOR, DEV_TTY};
use crate::guard::Call;
use crate::pinned::Pinned;
use crate::state::{PTY_MAJOR, device_of};

/// How the names of GPU nodes, and of their folders, begin in `/dev`.
const GPU_NODES: [&str; 5] = ["dri", "nvidia", "kfd", "accel", "dxg"];
/// The entries of a process that anyone may read, as `ps` does.
#[rustfmt::skip]
const PUBLIC_ENTRIES: [&str; 22] = [
    "", "stat", "statm", "status", "cmdline", "comm", "cgroup", "cpuset", "limits", "loginuid",
    "sessionid", "wchan", "mounts", "mountinfo", "net", "oom_adj", "oom_score", "oom_score_adj",
    "sched", "schedstat", "attr", "children",
];
/// The private entries that `ps`, `top` and `lsof` try for every process on the machine. An
/// outsider's fail as another user's would, with no record.
#[rustfmt::skip]
const LISTED_ENTRIES: [&str; 12] = [
    "environ", "maps", "smaps", "smaps_rollup", "numa_maps", "io", "fd", "fdinfo", "autogroup",
    "stack", "syscall", "ns",
];
/// The entries that the kernel reads and checks against their opener's user namespace.
const ID_MAPS: [&str; 4] = ["uid_map", "gid_map", "projid_map", "setgroups"];

pub enum Treatment {
    /// The run's own: no verdict and no record.
    Free,
    /// Works only for the process that opens it.
    PerOpener,
    /// Must be opened from within the caller's user namespace, which is this.
    Within(OwnedFd),
    Judged,
}

/// The nodes that a run opens for itself.
pub fn per_opener_nodes() -> Vec<PathBuf> {
    let nodes = std::fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.path());
    nodes.filter(|path| is_gpu_node(path)).chain(["/dev/tty".into()]).collect()
}

fn is_gpu_node(path: &Path) -> bool {
    let name = path.to_str().and_then(|path| path.strip_prefix("/dev/"));
    name.is_some_and(|name| GPU_NODES.iter().any(|start| name.starts_with(start)))
}

pub fn treatment(call: &Call<'_>, found: &Pinned, writes: bool) -> Result<Treatment> {
    if let Some((owner, entry)) = call.context.process_entry(&found.path) {
        if ID_MAPS.contains(&entry) && call.is_in_run(owner) && !call.shares_user_namespace() {
            return call
                .caller
                .open(call.context, "ns/user", OFlags::RDONLY)
                .map(Treatment::Within);
        }
        let is_public = !writes && PUBLIC_ENTRIES.contains(&entry);
        if !is_public && call.guard.serves_guest() {
            return Err(Errno::ACCESS);
        }
        // An MCP server's arguments may hold its tokens.
        let is_mcp_server = |other: Arc<Principal>| other.role == Role::McpServer;
        if entry == "cmdline"
            && call.superior(owner).is_some_and(is_mcp_server)
            && call.is_in_run(owner)
        {
            return Err(Errno::ACCESS);
        }
        if is_public {
            return Ok(Treatment::Free);
        }
        let how = if writes { Intrusion::Adjust } else { Intrusion::Inspect };
        let is_listing = !writes && LISTED_ENTRIES.contains(&entry);
        if call.is_in_run(owner) {
            if is_listing && call.superior(owner).is_some() {
                return Err(Errno::ACCESS);
            }
            return call.check_authority(owner, how).map(|()| Treatment::Free);
        }
        found.check(call, if writes { Access::WRITE_OK } else { Access::READ_OK })?;
        if is_listing {
            return Err(Errno::ACCESS);
        }
        return Err(call.refuse_intrusion(owner, how));
    }
    match device_of(found) {
        _ if !found.path.is_absolute()
            || found.metadata().nlink() == 0
                && found.path.to_string_lossy().starts_with("/memfd:") =>
        {
            Ok(Treatment::Free)
        }
        _ if writes && call.context.terminals.is_standard_output(found) => Ok(Treatment::Free),
        Some(DEV_TTY) => Ok(Treatment::PerOpener),
        Some(_) if is_gpu_node(&found.path) => Ok(Treatment::PerOpener),
        Some(_) if call.context.terminals.owns(found) => Ok(Treatment::Free),
        Some((PTY_MAJOR, _) | (CONSOLE_MAJOR, ..64)) => {
            found.check(call, if writes { Access::WRITE_OK } else { Access::READ_OK })?;
            Err(call.refuse(
                "open",
                &found.path.to_string_lossy(),
                "it is a terminal outside the run",
            ))
        }
        _ => Ok(Treatment::Judged),
    }
}
