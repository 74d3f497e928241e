//! How background threads wait: for work, for a time, and for the end of the run.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reins_sys::LogError;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

/// Wakes a thread that waits for it, until it is cleared.
pub struct Event(OwnedFd);

impl Event {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn raise(&self) {
        rustix::io::write(&self.0, &1u64.to_ne_bytes()).log_error("raise an event");
    }
}

/// Begins when the run's last process is gone. Watchers do all their waiting through it.
pub struct Shutdown {
    has_begun: AtomicBool,
    event: Event,
}

impl Shutdown {
    pub fn new() -> io::Result<Self> {
        Ok(Self { has_begun: AtomicBool::new(false), event: Event::new()? })
    }

    pub fn begin(&self) {
        self.has_begun.store(true, Ordering::SeqCst);
        self.event.raise();
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::SeqCst)
    }

    /// Sleeps. Returns false, at once, when the shutdown begins.
    pub fn sleep(&self, duration: Duration) -> bool {
        self.sleep_until_readable(None, duration)
    }

    /// The same, but it also ends when `file` is readable.
    pub fn sleep_until_readable(&self, file: Option<BorrowedFd<'_>>, duration: Duration) -> bool {
        let timeout = Timespec::try_from(duration).ok();
        let files = file.into_iter().chain([self.event.0.as_fd()]);
        let mut polled =
            Vec::from_iter(files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout.as_ref())).log_error("sleep");
        !self.has_begun()
    }

    /// Waits until `file` is readable. Returns false, at once, when the shutdown begins.
    pub fn wait_for(&self, file: BorrowedFd<'_>) -> bool {
        self.sleep_until_readable(Some(file), Duration::MAX)
    }

    /// Each time that `work` is raised, calls `step` until it stops returning a time to sleep.
    pub fn poll_after(&self, work: &Event, mut step: impl FnMut() -> Option<Duration>) {
        while self.wait_for(work.0.as_fd()) {
            rustix::io::read(&work.0, &mut [0; 8]).log_error("clear an event");
            while step().is_some_and(|pause| self.sleep(pause)) {}
        }
    }
}
