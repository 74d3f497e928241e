//! Which terminals are the run's own.

use std::collections::HashMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use parking_lot::Mutex;
use rustix::fs::{OFlags, fstat, major, makedev, minor};

use crate::pinned::Pinned;

pub const PTY_MAJOR: u32 = 136;
const DEV_PTMX: (u32, u32) = (5, 2);
/// The major and minor numbers of a character device.
pub fn device_of(found: &Pinned) -> Option<(u32, u32)> {
    if !found.metadata().file_type().is_char_device() {
        return None;
    }
    let device = found.metadata().rdev();
    Some((major(device), minor(device)))
}

/// The terminals that a run created or inherited, and the files that it was given as output.
#[derive(Default)]
pub struct Terminals {
    /// With the change time of each node, since a closed pty's number is soon used again.
    known: Mutex<HashMap<u64, Option<(i64, i64)>>>,
    outputs: Vec<(u64, u64)>,
}

impl Terminals {
    pub fn inherited(streams: &[BorrowedFd<'_>]) -> Self {
        let mut terminals = Self::default();
        for stream in streams {
            let Ok(stat) = fstat(stream) else { continue };
            if rustix::termios::isatty(stream) {
                terminals.known.get_mut().insert(stat.st_rdev, None);
            } else if rustix::fs::fcntl_getfl(stream)
                .is_ok_and(|flags| flags.intersects(OFlags::ACCMODE))
            {
                terminals.outputs.push((stat.st_dev, stat.st_ino));
            }
        }
        terminals
    }

    pub fn note_opened(&self, found: &Pinned, file: &OwnedFd) {
        if device_of(found) == Some(DEV_PTMX)
            && let Ok(node) = rustix::pty::ptsname(file, Vec::new()).and_then(rustix::fs::stat)
        {
            self.known.lock().insert(
                makedev(PTY_MAJOR, minor(node.st_rdev)),
                Some((node.st_ctime, node.st_ctime_nsec as i64)),
            );
        }
    }

    /// Keeps a terminal the run's own across a change to its mode or owner.
    pub fn note_changed(&self, found: &Pinned) {
        if let (Some(Some(changed)), Ok(now)) =
            (self.known.lock().get_mut(&found.metadata().rdev()), found.file.metadata())
        {
            *changed = (now.ctime(), now.ctime_nsec());
        }
    }

    pub fn owns(&self, found: &Pinned) -> bool {
        let changed = (found.metadata().ctime(), found.metadata().ctime_nsec());
        device_of(found).is_some()
            && self
                .known
                .lock()
                .get(&found.metadata().rdev())
                .is_some_and(|known| known.is_none_or(|known| known == changed))
    }

    /// Whoever redirected the run's output there also meant `/dev/stdout` to work.
    pub fn is_standard_output(&self, found: &Pinned) -> bool {
        self.outputs.contains(&(found.metadata().dev(), found.metadata().ino()))
    }
}
