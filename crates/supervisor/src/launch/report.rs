//! What the monitor and the command tell the supervisor.

use std::os::fd::OwnedFd;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::SendFlags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Copy, Debug)]
pub enum Report {
    /// The command has its filter, whose listener is this descriptor of its own.
    Filtered {
        pid: i32,
        listener: i32,
    },
    Failed(Step, Errno),
    Stopped {
        signal: i32,
    },
    /// The command has ended with this wait status, and so has every other process.
    Ended {
        status: i32,
    },
}

impl Report {
    /// Uses `send`, which the filter never traps.
    pub fn send(self, channel: &OwnedFd) {
        let words = match self {
            Self::Filtered { pid, listener } => [0, pid, listener],
            Self::Failed(step, errno) => [1, step as i32, errno.raw_os_error()],
            Self::Stopped { signal } => [2, signal, 0],
            Self::Ended { status } => [3, status, 0],
        };
        let _ = rustix::net::send(
            channel,
            words.map(i32::to_ne_bytes).as_flattened(),
            SendFlags::NOSIGNAL,
        );
    }

    /// `None` once the monitor is gone.
    pub fn receive(channel: &OwnedFd) -> Option<Self> {
        let mut words = [[0; 4]; 3];
        retry_on_intr(|| rustix::io::read(channel, words.as_flattened_mut()))
            .ok()
            .filter(|count| *count > 0)?;
        match words.map(i32::from_ne_bytes) {
            [0, pid, listener] => Some(Self::Filtered { pid, listener }),
            [1, step, errno] => {
                Some(Self::Failed(*Step::ALL.get(step as usize)?, Errno::from_raw_os_error(errno)))
            }
            [2, signal, _] => Some(Self::Stopped { signal }),
            [_, status, _] => Some(Self::Ended { status }),
        }
    }
}
