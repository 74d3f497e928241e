//! Descriptors that reins was started with would reach the run without being opened by it.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_policy::{Action, Change, Endpoint, Peer, Policy, Transport, Verdict};
use reins_supervisor::facts::Files;
use rustix::fs::{FileType, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SocketAddrUnix, getpeername};

/// Keeps back each one that the run could not have opened itself, and returns a warning for it.
/// The standard streams are the user's own choice.
pub fn withhold_descriptors(policy: &Policy) -> std::io::Result<Vec<String>> {
    let mut warnings = Vec::new();
    for descriptor in reins_sys::process::inherited_descriptors()? {
        if let Some(objection) = objection(policy, descriptor) {
            fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
            warnings.push(format!(
                "closed inherited descriptor {}: {objection}",
                descriptor.as_raw_fd()
            ));
        }
    }
    Ok(warnings)
}

fn objection(policy: &Policy, descriptor: BorrowedFd<'_>) -> Option<String> {
    let judge = |action: Action<'_>| {
        let judgement = policy.judge(&action, &Files);
        let flags: Vec<_> = judgement
            .causes
            .iter()
            .map(|cause| format!("; to keep it: {}", cause.exact.to_flag()))
            .collect();
        (judgement.verdict != Verdict::Allow).then(|| judgement.why().to_owned() + &flags.concat())
    };
    let connect = |to| judge(Action::Connect { to, peer: Peer::Outside });
    let stat = rustix::fs::fstat(descriptor).ok()?;
    if FileType::from_raw_mode(stat.st_mode) == FileType::Socket {
        // A socket pair and a listener have no peer with a name.
        let peer = getpeername(descriptor).ok()??;
        if let Ok(address) = SocketAddr::try_from(peer.clone()) {
            return connect(Endpoint::Inet { address, name: None, transport: Transport::Tcp });
        }
        let peer = SocketAddrUnix::try_from(peer).ok()?;
        let path = peer
            .path_bytes()
            .map(|path| Endpoint::Unix(Path::new(std::ffi::OsStr::from_bytes(path))));
        return judge(Action::Connect {
            to: path.or(peer.abstract_name().map(Endpoint::Abstract))?,
            peer: Peer::Outside,
        });
    }
    let path = std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd()))
        .ok()
        .filter(|path| path.is_absolute() && stat.st_nlink > 0)?;
    let flags =
        rustix::fs::fcntl_getfl(descriptor).ok().filter(|flags| !flags.contains(OFlags::PATH))?;
    let is_standard = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
        .into_iter()
        .any(|stream| {
            rustix::fs::fstat(stream)
                .is_ok_and(|own| (own.st_dev, own.st_ino) == (stat.st_dev, stat.st_ino))
        });
    let reading = (!flags.contains(OFlags::WRONLY)).then_some(Action::Read { path: &path });
    let writing = flags
        .intersects(OFlags::ACCMODE)
        .then_some(Action::Write { path: &path, change: Change::Content });
    reading.into_iter().chain(writing).filter(|_| !is_standard).find_map(judge)
}
