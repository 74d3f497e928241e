//! One table of system calls, which drives both the filter and the decoder.

mod files;
mod harmless;
mod processes;
mod sockets;

use crate::call::Handler;

/// What decides how much is trapped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traps {
    pub reads: bool,
    pub writes: bool,
    /// Whether the run has capabilities, and so can change its credentials.
    pub privileged: bool,
    pub landlock_abi: i32,
    /// Whether the run has process ids of its own.
    pub isolated: bool,
    /// Under ptrace, the number of the descriptor through which others are handed over.
    pub channel: Option<i32>,
}

impl Traps {
    pub fn landlock_scopes_signals(self) -> bool {
        self.landlock_abi >= 6
    }

    pub fn landlock_confines_sends(self) -> bool {
        self.landlock_abi >= 10
    }
}

/// What the filter does with a call.
#[derive(Clone)]
pub enum Disposition {
    Pass,
    /// Returns this errno. 0 makes the call seem to succeed.
    Fail(i32),
    Trap(Handler),
    If(Test, Box<Disposition>, Box<Disposition>),
}

/// A condition on a call's arguments.
#[derive(Clone, Copy)]
pub enum Test {
    /// Looks at the low half of an argument, as the kernel does for an `int`.
    Masked {
        index: usize,
        mask: u32,
        value: u32,
    },
    IsNull(usize),
}

/// Holds if the argument has this value.
fn is(index: usize, value: impl Into<i64>) -> Test {
    Test::Masked { index, mask: u32::MAX, value: value.into() as u32 }
}

/// Holds if the argument has none of these bits.
fn lacks(index: usize, bits: impl Into<i64>) -> Test {
    Test::Masked { index, mask: bits.into() as u32, value: 0 }
}

/// The disposition of the first test that holds.
fn first(
    cases: impl IntoIterator<Item = (Test, Disposition), IntoIter: DoubleEndedIterator>,
    otherwise: Disposition,
) -> Disposition {
    cases.into_iter().rfold(otherwise, |rest, (test, disposition)| {
        Disposition::If(test, disposition.into(), rest.into())
    })
}

fn only_if(needed: bool, disposition: Disposition) -> Disposition {
    if needed { disposition } else { Disposition::Pass }
}

/// Keeps the run from closing or replacing the channel by accident.
fn channel_guards(channel: i32) -> Vec<(u32, Test, Disposition)> {
    use linux_raw_sys::general::*;
    let unopened = |number, index| (number, is(index, channel), Disposition::Fail(libc::EBADF));
    vec![
        unopened(__NR_close, 0),
        unopened(__NR_fcntl, 0),
        unopened(__NR_ioctl, 0),
        unopened(__NR_dup, 0),
        unopened(__NR_dup3, 1),
        #[cfg(target_arch = "x86_64")]
        unopened(__NR_dup2, 1),
        (__NR_close_range, lacks(0, 0), Disposition::Trap(crate::backend::close_range)),
    ]
}

/// A disposition for each number. A call that no part of the table names gets `ENOSYS`.
pub struct Table(Vec<Disposition>);

const UNKNOWN: &Disposition = &Disposition::Fail(libc::ENOSYS);

impl Table {
    pub fn new(traps: Traps) -> Self {
        let mut dispositions = vec![UNKNOWN.clone(); 512];
        let harmless = harmless::CALLS
            .iter()
            .chain(harmless::LEGACY)
            .map(|&number| (number, Disposition::Pass));
        for (number, disposition) in harmless
            .chain(files::dispositions(traps))
            .chain(processes::dispositions(traps))
            .chain(sockets::dispositions())
        {
            dispositions[number as usize] = disposition;
        }
        for (number, test, guard) in traps.channel.into_iter().flat_map(channel_guards) {
            dispositions[number as usize] =
                first([(test, guard)], dispositions[number as usize].clone());
        }
        Self(dispositions)
    }

    pub fn dispositions(&self) -> impl Iterator<Item = &Disposition> {
        self.0.iter()
    }

    /// The disposition that the filter ends at for a call.
    pub fn decide(&self, number: u32, args: &[u64; 6]) -> &Disposition {
        let mut disposition = self.0.get(number as usize).unwrap_or(UNKNOWN);
        while let Disposition::If(test, then, otherwise) = disposition {
            let holds = match *test {
                Test::Masked { index, mask, value } => args[index] as u32 & mask == value,
                Test::IsNull(index) => args[index] == 0,
            };
            disposition = if holds { then } else { otherwise };
        }
        disposition
    }
}
