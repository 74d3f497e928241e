//! What this machine offers, and so which protections hold on it.

use std::os::fd::AsRawFd;

use reins_sys::process::fork;
use reins_sys::seccomp;
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags, WaitOptions};

use crate::backend::BackendKind;

/// The findings of [`Host::probe`].
#[derive(Clone, Debug)]
pub struct Host {
    /// The newest Landlock interface, or 0 for none.
    pub landlock_abi: i32,
    /// Yama's `ptrace_scope`, if there is Yama.
    pub yama: Option<u8>,
    /// Why the notify backend cannot work here.
    pub notify_obstacle: Option<&'static str>,
    pub(crate) is_listener_taken: bool,
    is_inside_reins: bool,
}

/// One thing that reins does for a run where it can.
#[derive(Clone, Copy, Debug)]
pub struct Protection {
    /// A short name, for programs.
    pub name: &'static str,
    /// What it means.
    pub promise: &'static str,
    /// Whether it holds here.
    pub holds: bool,
    /// What would make it hold.
    pub remedy: &'static str,
}

/// Runs a test in a child process, so that its side effects do not last. There must be no other
/// thread.
pub fn holds_in_child(test: impl FnOnce() -> bool) -> bool {
    let ignores_children = reins_sys::signal::set_default(libc::SIGCHLD);
    let holds = has_succeeded(fork(|| i32::from(!test())));
    if ignores_children {
        reins_sys::signal::ignore(libc::SIGCHLD);
    }
    holds
}

pub fn has_succeeded(child: rustix::io::Result<Pid>) -> bool {
    let ended = child.and_then(|child| process::waitpid(Some(child), WaitOptions::empty()));
    matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0))
}

fn probe_pidfd_getfd() -> rustix::io::Result<()> {
    let pidfd = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    process::pidfd_getfd(&pidfd, pidfd.as_raw_fd(), PidfdGetfdFlags::empty()).map(drop)
}

impl Host {
    /// Must be called before any thread is started.
    pub fn probe() -> Self {
        let listening = seccomp::probe_listening();
        let is_filtered = crate::caller::Status::of(std::process::id() as i32)
            .and_then(|status| status.number("Seccomp", 10))
            != Some(0);
        let is_listener_taken = is_filtered
            && holds_in_child(|| {
                rustix::thread::set_no_new_privs(true).is_ok() && seccomp::is_listener_taken()
            });
        let notify_obstacle = if is_listener_taken {
            Some("another program has this process's seccomp listener")
        } else if listening.is_err() {
            Some("the kernel's seccomp is older than Linux 5.19's")
        } else if probe_pidfd_getfd().is_err() {
            Some("pidfd_getfd is refused")
        } else {
            None
        };
        Self {
            landlock_abi: seccomp::landlock_abi(),
            yama: std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
                .ok()
                .and_then(|scope| scope.trim().parse().ok()),
            notify_obstacle,
            is_listener_taken,
            // The probe passes no program, so the kernel itself would fail it with EFAULT. Only
            // the filter of another run answers EBUSY.
            is_inside_reins: listening == Err(Errno::BUSY),
        }
    }

    /// The backend to use, or why no run can start.
    pub fn choose(&self, wanted: Option<BackendKind>) -> Result<BackendKind, String> {
        let may_trace_all = rustix::thread::capabilities(None)
            .is_ok_and(|sets| sets.effective.contains(rustix::thread::CapabilitySet::SYS_PTRACE));
        match (wanted, self.notify_obstacle, self.yama) {
            _ if self.is_inside_reins => Err("reins cannot run inside reins".into()),
            (.., Some(scope @ 2..)) if scope > 2 || !may_trace_all => Err(format!(
                "Yama's scope {scope} keeps reins from reading the run's calls; set kernel.yama.ptrace_scope to 1"
            )),
            (Some(BackendKind::Notify), Some(obstacle), _) => Err(format!(
                "the notify backend cannot work here: {obstacle}; try --backend ptrace"
            )),
            (Some(wanted), ..) => Ok(wanted),
            (None, Some(_), _) => Ok(BackendKind::Ptrace),
            (None, None, _) => Ok(BackendKind::Notify),
        }
    }

    /// The protections that depend on the kernel. Without one of them,
    /// the filter and the supervisor still judge the same calls.
    pub fn protections(&self) -> [Protection; 4] {
        let from = |abi, name, promise, remedy| Protection {
            name,
            promise,
            holds: self.landlock_abi >= abi,
            remedy,
        };
        [
            from(
                1,
                "landlock",
                "a second barrier behind the system call filter",
                "use Linux 5.13 or later, with landlock in the boot option lsm=",
            ),
            from(
                2,
                "supervisor-confined",
                "the kernel keeping the supervisor out of other processes",
                "use Linux 5.19 or later, with Landlock",
            ),
            from(
                6,
                "signals-scoped",
                "signals confined whatever process numbers are reused",
                "use Linux 6.12 or later, with Landlock",
            ),
            from(
                10,
                "sends-confined",
                "sendmsg confined whatever socket is swapped in",
                "use a kernel with Landlock's ABI 10",
            ),
        ]
    }
}
