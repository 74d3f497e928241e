//! One table of system calls, which drives both the filter and the decoder.

mod disposition;
mod files;
mod harmless;
mod processes;
mod sockets;

pub use self::disposition::{Disposition, Test};
use self::disposition::{first, is, lacks};
use crate::calls::close_range::close_range;
use crate::state::Traps;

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
        (__NR_close_range, lacks(0, 0), Disposition::Trap(close_range)),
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
            .chain(sockets::dispositions(traps))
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
