//! What the monitor and the command tell the supervisor.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use reins_sys::LogError;
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags,
    SocketFlags, SocketType,
};

/// A socket pair: the supervisor's end, and the end that the monitor and the command share.
pub fn channel() -> Result<(OwnedFd, OwnedFd)> {
    let ends =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    // A process in a pid namespace does not know its id outside. SCM_CREDENTIALS carries that.
    net::sockopt::set_socket_passcred(&ends.0, true).map(|()| ends)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
/// A step of starting the command that can fail.
pub enum Step {
    Terminal,
    Fork,
    Landlock,
    Filter,
    Exec,
}

impl Step {
    const ALL: [Self; 5] = [Self::Terminal, Self::Fork, Self::Landlock, Self::Filter, Self::Exec];

    pub fn doing(self) -> &'static str {
        match self {
            Self::Terminal => "set up the run's terminal",
            Self::Fork => "start a process",
            Self::Landlock => "apply Landlock",
            Self::Filter => "filter system calls",
            Self::Exec => "run the command",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Report {
    /// The command has its filter, whose listener, if any, is this descriptor of its own.
    Filtered {
        listener: i32,
    },
    MountsFailed(String),
    Failed(Step, Errno),
    Stopped {
        signal: i32,
    },
    /// The monitor will start a shell once this is acknowledged.
    ShellWanted,
    /// The command has ended with this wait status, and so has every other process.
    Ended {
        status: i32,
    },
}

impl Report {
    /// Uses `send`, which the filter never traps.
    pub fn send(self, channel: &OwnedFd) {
        let (words, text) = match &self {
            Self::Filtered { listener } => ([0, *listener, 0], ""),
            Self::Failed(step, errno) => ([1, *step as i32, errno.raw_os_error()], ""),
            Self::Stopped { signal } => ([2, *signal, 0], ""),
            Self::Ended { status } => ([3, *status, 0], ""),
            Self::ShellWanted => ([5, 0, 0], ""),
            Self::MountsFailed(cause) => ([4, 0, 0], cause.as_str()),
        };
        let message = [words.map(i32::to_ne_bytes).as_flattened(), text.as_bytes()].concat();
        // This fails only if the supervisor has died, and then nobody needs the report.
        net::send(channel, &message, SendFlags::NOSIGNAL).ok();
    }

    /// The next report, and the process that sent it. `None` once the monitor is gone.
    pub fn receive(channel: &OwnedFd) -> Option<(Self, i32)> {
        let mut words = [[0; 4]; 3];
        let mut text = [0; 1024];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(words.as_flattened_mut()), IoSliceMut::new(&mut text)];
        let count =
            retry_on_intr(|| net::recvmsg(channel, &mut parts, &mut control, RecvFlags::empty()))
                .ok()?
                .bytes;
        let text = &text[..count.checked_sub(size_of_val(&words))?];
        let RecvAncillaryMessage::ScmCredentials(sender) = control.drain().next()? else {
            return None;
        };
        let report = match words.map(i32::from_ne_bytes) {
            [0, listener, _] => Self::Filtered { listener },
            [1, step, errno] => {
                Self::Failed(*Step::ALL.get(step as usize)?, Errno::from_raw_os_error(errno))
            }
            [2, signal, _] => Self::Stopped { signal },
            [3, status, _] => Self::Ended { status },
            [5, ..] => Self::ShellWanted,
            _ => Self::MountsFailed(String::from_utf8_lossy(text).into_owned()),
        };
        Some((report, sender.pid.as_raw_nonzero().get()))
    }
}

/// Tells the monitor that the supervisor is ready for a shell, or has outlived the command.
pub fn acknowledge(channel: &OwnedFd) {
    net::send(channel, &[0], SendFlags::NOSIGNAL).log_error("reach the monitor");
}

/// Waits for [`acknowledge`], or for the supervisor's death.
pub fn is_acknowledged(channel: &OwnedFd) -> bool {
    retry_on_intr(|| rustix::io::read(channel, &mut [0])) == Ok(1)
}
