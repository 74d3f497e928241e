//! Descriptors that reins was started with would reach the run without being opened by it.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_model::{Action, Change, Endpoint, Peer, Transport, Verdict};
use reins_policy::Policy;
use reins_supervisor::evidence::Files;
use reins_sys::file::fd_path;
use rustix::fs::{FileType, OFlags, Stat};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SocketAddrUnix, getpeername};
use rustix::stdio;

/// Closes, for the command, each one that the run could not have opened itself.
/// The standard streams are the user's own choice.
pub fn withhold_descriptors(policy: &Policy, warnings: &mut Vec<String>) -> std::io::Result<()> {
    for descriptor in reins_sys::process::inherited_descriptors()? {
        let Ok(stat) = rustix::fs::fstat(descriptor) else { continue };
        let objection = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Socket => objection_to_socket(policy, descriptor),
            _ => objection_to_file(policy, descriptor, &stat),
        };
        if let Some(objection) = objection {
            fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
            let number = descriptor.as_raw_fd();
            warnings.push(format!("closed inherited descriptor {number}: {objection}"));
        }
    }
    Ok(())
}

fn objection_to_socket(policy: &Policy, socket: BorrowedFd<'_>) -> Option<String> {
    let connect = |to| objection(policy, &Action::Connect { to, peer: Peer::Outside });
    // A socket pair and a listener have no peer with a name.
    let peer = getpeername(socket).ok()??;
    if let Ok(address) = SocketAddr::try_from(peer.clone()) {
        return connect(Endpoint::Inet { address, name: None, transport: Transport::Tcp });
    }
    let peer = SocketAddrUnix::try_from(peer).ok()?;
    let to = match peer.path_bytes() {
        Some(path) => Endpoint::Unix(Path::new(OsStr::from_bytes(path))),
        None => Endpoint::Abstract(peer.abstract_name()?),
    };
    objection(policy, &Action::Connect { to, peer: Peer::Outside })
}

fn objection_to_file(policy: &Policy, file: BorrowedFd<'_>, stat: &Stat) -> Option<String> {
    let path = &std::fs::read_link(fd_path(&file)).ok()?;
    let flags = rustix::fs::fcntl_getfl(file).ok()?;
    let has_a_name = path.is_absolute() && stat.st_nlink > 0;
    if !has_a_name || flags.contains(OFlags::PATH) || is_standard_stream(stat) {
        return None;
    }
    let mut actions = Vec::new();
    if !flags.contains(OFlags::WRONLY) {
        actions.push(Action::Read { path });
    }
    if flags.intersects(OFlags::ACCMODE) {
        actions.push(Action::Write { path, change: Change::Content });
    }
    actions.iter().find_map(|action| objection(policy, action))
}

fn is_standard_stream(stat: &Stat) -> bool {
    [stdio::stdin(), stdio::stdout(), stdio::stderr()]
        .into_iter()
        .filter_map(|stream| rustix::fs::fstat(stream).ok())
        .any(|stream| stream.st_dev == stat.st_dev && stream.st_ino == stat.st_ino)
}

fn objection(policy: &Policy, action: &Action<'_>) -> Option<String> {
    let judgement = policy.judge(action, &Files);
    if judgement.verdict == Verdict::Allow {
        return None;
    }
    let mut text = judgement.why().to_owned();
    for cause in &judgement.causes {
        text += &format!("; to keep it: {}", reins_policy::allow_flag(&cause.exact));
    }
    Some(text)
}
