//! Hashes each version of a file once its writers have closed it.
//!
//! `close` is never trapped. Instead, a read lease, which the kernel grants only when nobody has
//! the file open for writing, is tried from time to time, and before the file is opened again.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use reins_audit::{Record, text};
use reins_supervisor::{Call, facts};
use rustix::process::{Resource, getrlimit};

use super::Warden;

const FIRST_LOOK: Duration = Duration::from_millis(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Beyond this many open files, those who open more help with the hashing. Each holds a descriptor.
static CROWD: LazyLock<usize> = LazyLock::new(|| {
    getrlimit(Resource::Nofile).maximum.map_or(2000, |most| 2000.min(most as usize / 4))
});
/// A larger file's versions may merge, or appending to it in a loop would take quadratic time.
const LARGE: u64 = 8 << 20;

#[derive(Default)]
pub struct Versions {
    open: Mutex<HashMap<(u64, u64), Arc<Slot>>>,
    arrival: Condvar,
}

/// Empty once hashed.
type Slot = Mutex<Option<Version>>;

struct Version {
    file: File,
    path: PathBuf,
    pid: i32,
    program: PathBuf,
    opened: Instant,
    due: Instant,
}

pub fn open_to_read(file: impl AsFd) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = format!("/proc/self/fd/{}", file.as_fd().as_raw_fd());
    let flags = rustix::fs::OFlags::NOATIME.bits() as i32;
    File::options().read(true).custom_flags(flags).open(&path).or_else(|_| File::open(&path)).ok()
}

impl Version {
    /// `None` where the filesystem cannot tell.
    fn is_closed(&self) -> Option<bool> {
        reins_sys::file::has_writers(self.file.as_fd()).ok().map(|has_writers| !has_writers)
    }

    fn record(self, warden: &Warden) {
        let Ok(written) = facts::hash(&self.file) else { return };
        // Where `write` is trapped, its records are those of the calls.
        let action = if warden.traps_writes { "version" } else { "write" };
        let _ = warden.log.append(&mut Record {
            pid: self.pid,
            program: text::of_path(&self.program),
            action: action.into(),
            target: warden.shown_path(&self.path),
            change: Some("closed".into()),
            sha256: Some(hex::encode(written.sha256)),
            bytes: Some(written.bytes),
            ..Record::default()
        });
        warden.commits.iter().for_each(|commits| commits.touch(&self.path));
    }
}

impl Versions {
    pub fn expect(&self, warden: &Warden, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        let Some((file, stat)) = open_to_read(file)
            .and_then(|file| rustix::fs::fstat(&file).ok().map(|stat| (file, stat)))
        else {
            return;
        };
        let (opened, program) = (Instant::now(), call.program_path().to_owned());
        let pause = if stat.st_size as u64 > LARGE { LONGEST_PAUSE } else { FIRST_LOOK };
        let version = Version {
            file,
            path: path.to_owned(),
            pid: call.pid(),
            program,
            opened,
            due: opened + pause,
        };
        let mut open = self.open.lock();
        // Any version that this replaces is still open, so the two will end as one.
        open.insert((stat.st_dev, stat.st_ino), Arc::new(Mutex::new(Some(version))));
        let count = open.len();
        drop(open);
        if count == 1 {
            self.arrival.notify_one();
        } else if count.is_multiple_of(64) && count > *CROWD {
            self.look(warden, true);
        }
    }

    /// Hashes the version that is about to be overwritten.
    pub fn settle(&self, warden: &Warden, facts: &Metadata) {
        let slot = self
            .open
            .lock()
            .get(&(facts.dev(), facts.ino()))
            .filter(|_| facts.len() <= LARGE)
            .cloned();
        if let Some(slot) = slot {
            let mut slot = slot.lock();
            slot.take_if(|version| version.is_closed() != Some(false))
                .into_iter()
                .for_each(|version| version.record(warden));
        }
    }

    fn look(&self, warden: &Warden, is_crowded: bool) {
        let mut slots: Vec<_> =
            self.open.lock().iter().map(|(id, slot)| (*id, slot.clone())).collect();
        slots.sort_by_cached_key(|(_, slot)| {
            slot.try_lock().and_then(|slot| slot.as_ref().map(|version| version.opened))
        });
        for (id, slot) in slots {
            let Some(mut held) = slot.try_lock() else { continue };
            let now = Instant::now();
            let is_done = |version: &mut Version| {
                version.due <= now && {
                    version.due = now + (now - version.opened).min(LONGEST_PAUSE);
                    version.is_closed().unwrap_or(is_crowded)
                }
            };
            held.take_if(is_done).into_iter().for_each(|version| version.record(warden));
            if held.is_none() {
                let mut open = self.open.lock();
                if open.get(&id).is_some_and(|current| Arc::ptr_eq(current, &slot)) {
                    open.remove(&id);
                }
            }
        }
    }

    pub fn work(&self, warden: &Warden) {
        loop {
            self.arrival.wait_while(&mut self.open.lock(), |open| open.is_empty());
            std::thread::sleep(FIRST_LOOK);
            self.look(warden, false);
        }
    }

    /// Hashes the rest, once the run's processes are gone.
    pub fn drain(&self, warden: &Warden) {
        let mut slots: Vec<_> = std::mem::take(&mut *self.open.lock()).into_values().collect();
        slots.sort_by_cached_key(|slot| slot.lock().as_ref().map(|version| version.opened));
        slots
            .iter()
            .filter_map(|slot| slot.lock().take())
            .for_each(|version| version.record(warden));
    }
}
