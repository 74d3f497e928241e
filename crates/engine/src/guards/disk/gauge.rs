//! When to look at who is filling a filesystem, and whether to blame the run.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use reins_model::Scope;
use reins_policy::Size;

/// The most that a run is assumed to use in a second, which sets how soon to poll again.
const MAX_RATE: Room = Room { bytes: 4_000_000_000, inodes: 100_000 };
/// Less growth than this is never what fills a disk.
const MIN_BLAMED: Room = Room { bytes: 64 << 10, inodes: 8 };
/// The run is blamed when it accounts for one part in this many of the loss.
const BLAMED_SHARE: u64 = 4;

#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: u64,
    pub inodes: u64,
}

/// Follows the free room of one filesystem.
pub struct Gauge {
    bytes: Level,
    inodes: Level,
}

struct Level {
    floor: u64,
    /// The next look comes below this. It is 0 while the guard is off.
    threshold: u64,
    /// What was free at the last look, or the most that has been free since.
    free_before: u64,
}

impl Gauge {
    pub fn new(floor: Room, free: Room) -> Self {
        Self {
            bytes: Level { floor: floor.bytes, threshold: 0, free_before: free.bytes },
            inodes: Level { floor: floor.inodes, threshold: 0, free_before: free.inodes },
        }
    }

    /// Whether it is time to measure the run's growth and call [`Gauge::is_to_blame`].
    pub fn has_crossed(&mut self, free: Room) -> bool {
        let by_bytes = self.bytes.has_crossed(free.bytes);
        let by_inodes = self.inodes.has_crossed(free.inodes);
        by_bytes || by_inodes
    }

    /// Takes what the run has `used` since the last look, and sets the next threshold.
    pub fn is_to_blame(&mut self, free: Room, used: Room) -> bool {
        let for_bytes = self.bytes.is_to_blame(free.bytes, used.bytes, MIN_BLAMED.bytes);
        let for_inodes = self.inodes.is_to_blame(free.inodes, used.inodes, MIN_BLAMED.inodes);
        for_bytes || for_inodes
    }

    /// An answer for once lets the run use half of what was free. A lasting one turns the guard off.
    pub fn allow(&mut self, free: Room, scope: Scope) {
        self.bytes.allow(free.bytes, scope);
        self.inodes.allow(free.inodes, scope);
    }

    /// How long no threshold can be crossed.
    pub fn safe_interval(&self, free: Room) -> Duration {
        let for_bytes = self.bytes.safe_interval(free.bytes, MAX_RATE.bytes);
        let for_inodes = self.inodes.safe_interval(free.inodes, MAX_RATE.inodes);
        for_bytes.min(for_inodes)
    }
}

impl Level {
    fn has_crossed(&mut self, free: u64) -> bool {
        self.free_before = self.free_before.max(free);
        // A first look somewhat above the floor leaves out what was lost long before.
        let early = self.floor.saturating_add(self.floor / 4);
        for level in [self.floor, early] {
            if free >= level {
                self.threshold = self.threshold.max(level);
            }
        }
        free < self.threshold
    }

    fn is_to_blame(&mut self, free: u64, used: u64, min_blamed: u64) -> bool {
        let lost = self.free_before - free;
        self.free_before = free;
        if free >= self.threshold {
            return false;
        }
        if free >= self.floor {
            self.threshold = self.floor;
            return false;
        }
        self.threshold = free - free / 5;
        used >= min_blamed && used >= lost / BLAMED_SHARE
    }

    fn allow(&mut self, free: u64, scope: Scope) {
        if free < self.floor {
            let threshold = if scope == Scope::Once { free / 2 } else { 0 };
            self.threshold = self.threshold.min(threshold);
        }
    }

    fn safe_interval(&self, free: u64, max_rate: u64) -> Duration {
        if self.threshold == 0 {
            return Duration::MAX;
        }
        Duration::from_secs_f64(free.saturating_sub(self.threshold) as f64 / max_rate as f64)
    }
}

impl Room {
    pub fn free_in(place: &Path) -> Option<Self> {
        let stat = rustix::fs::statvfs(place).ok().filter(|stat| stat.f_blocks > 0)?;
        Some(Self { bytes: stat.f_bavail * stat.f_frsize, inodes: stat.f_favail })
    }

    pub fn size_of(place: &Path) -> Option<Self> {
        let stat = rustix::fs::statvfs(place).ok()?;
        Some(Self { bytes: stat.f_blocks * stat.f_frsize, inodes: stat.f_files })
    }
}

impl fmt::Display for Room {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} and {} inodes free", Size(self.bytes), self.inodes)
    }
}
