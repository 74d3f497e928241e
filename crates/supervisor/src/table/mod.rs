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

#[derive(Clone)]
pub enum Gate {
    Pass,
    /// Returns this errno. 0 makes the call seem to succeed.
    Fail(i32),
    Trap(Handler),
    If(Test, Box<Gate>, Box<Gate>),
}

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

fn is(index: usize, value: impl Into<i64>) -> Test {
    Test::Masked { index, mask: u32::MAX, value: value.into() as u32 }
}

fn lacks(index: usize, bits: impl Into<i64>) -> Test {
    Test::Masked { index, mask: bits.into() as u32, value: 0 }
}

/// The gate of the first test that holds.
fn first(
    cases: impl IntoIterator<Item = (Test, Gate), IntoIter: DoubleEndedIterator>,
    otherwise: Gate,
) -> Gate {
    cases
        .into_iter()
        .rfold(otherwise, |rest, (test, gate)| Gate::If(test, gate.into(), rest.into()))
}

fn only_if(needed: bool, gate: Gate) -> Gate {
    if needed { gate } else { Gate::Pass }
}

/// Keeps the run from closing or replacing the channel by accident.
fn channel_guards(channel: i32) -> Vec<(u32, Test, Gate)> {
    use linux_raw_sys::general::*;
    let unopened = |number, index| (number, is(index, channel), Gate::Fail(libc::EBADF));
    vec![
        unopened(__NR_close, 0),
        unopened(__NR_fcntl, 0),
        unopened(__NR_ioctl, 0),
        unopened(__NR_dup, 0),
        unopened(__NR_dup3, 1),
        #[cfg(target_arch = "x86_64")]
        unopened(__NR_dup2, 1),
        (__NR_close_range, lacks(0, 0), Gate::Trap(crate::backend::close_range)),
    ]
}

/// A gate for each number. A call that no part of the table names gets `ENOSYS`.
pub struct Table(Vec<Gate>);

const UNKNOWN: &Gate = &Gate::Fail(libc::ENOSYS);

impl Table {
    pub fn new(traps: Traps) -> Self {
        let mut gates = vec![UNKNOWN.clone(); 512];
        let harmless =
            harmless::CALLS.iter().chain(harmless::LEGACY).map(|&number| (number, Gate::Pass));
        for (number, gate) in harmless
            .chain(files::gates(traps))
            .chain(processes::gates(traps))
            .chain(sockets::gates())
        {
            gates[number as usize] = gate;
        }
        for (number, test, guard) in traps.channel.into_iter().flat_map(channel_guards) {
            gates[number as usize] = first([(test, guard)], gates[number as usize].clone());
        }
        Self(gates)
    }

    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        self.0.iter()
    }

    /// The gate that the filter ends at for a call.
    pub fn decide(&self, number: u32, args: &[u64; 6]) -> &Gate {
        let mut gate = self.0.get(number as usize).unwrap_or(UNKNOWN);
        while let Gate::If(test, then, otherwise) = gate {
            let holds = match *test {
                Test::Masked { index, mask, value } => args[index] as u32 & mask == value,
                Test::IsNull(index) => args[index] == 0,
            };
            gate = if holds { then } else { otherwise };
        }
        gate
    }
}
