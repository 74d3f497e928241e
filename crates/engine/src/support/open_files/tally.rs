//! Matches the opens and closes of one file, as inotify reports them, with the run's own opens.

use std::time::{Duration, Instant};

use rustix::fs::inotify::ReadFlags;

const MAX_OPEN_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The run's opens for writing that have not been closed.
    pub unclosed: u32,
    /// The opens that are not known to be the run's: by readers, or by other writers.
    pub unexplained: u32,
    /// How often someone else has closed it after opening it for writing.
    pub closes_by_others: u32,
    /// Goes up with the writes that lie outside every unexplained open and its close.
    pub own_writes: u32,
    /// The run's opens that are under way. inotify may report one before it is counted.
    openings: u32,
    /// When the latest of those began.
    opening_since: Option<Instant>,
    is_latest_open_unexplained: bool,
}

impl Tally {
    /// The run is about to open the file for writing.
    pub fn expect_own_open(&mut self) {
        self.openings = if self.expects_own_open() { self.openings + 1 } else { 1 };
        self.opening_since = Some(Instant::now());
    }

    /// The run has opened the file for writing.
    pub fn add_own_open(&mut self) {
        self.openings = self.openings.saturating_sub(1);
        self.is_latest_open_unexplained = false;
        self.unclosed += 1;
        self.unexplained = self.unexplained.saturating_sub(1);
    }

    /// An open that was refused or has failed is never counted, so the wait for it ends by the clock.
    pub fn expects_own_open(&self) -> bool {
        self.openings > 0 && self.opening_since.is_some_and(|time| time.elapsed() < MAX_OPEN_TIME)
    }

    pub fn add_event(&mut self, event: ReadFlags) {
        if event.contains(ReadFlags::OPEN) {
            self.unexplained += 1;
            self.is_latest_open_unexplained = !self.expects_own_open();
        } else if event.contains(ReadFlags::CLOSE_NOWRITE) {
            self.unexplained = self.unexplained.saturating_sub(1);
            self.is_latest_open_unexplained = false;
        } else if event.contains(ReadFlags::CLOSE_WRITE) {
            // While the run has several descriptors, the count would tell only at its last close.
            let ends_unexplained_open = self.unclosed > 1 && self.is_latest_open_unexplained;
            if self.unclosed == 0 || ends_unexplained_open {
                self.add_close_by_other();
            } else {
                self.unclosed -= 1;
                self.is_latest_open_unexplained = false;
            }
        } else if event.contains(ReadFlags::MODIFY) && !self.is_latest_open_unexplained {
            self.own_writes = self.own_writes.wrapping_add(1);
        }
    }

    pub fn add_close_by_other(&mut self) {
        self.closes_by_others += 1;
        self.unexplained = self.unexplained.saturating_sub(1);
        self.is_latest_open_unexplained = false;
    }
}
