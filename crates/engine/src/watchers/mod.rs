//! Threads that look at what no single call shows. Each holds only the handles that it needs, and
//! ends when the run does.

mod commits;
mod content;
mod deadline;
mod disk;
mod guest;
mod housekeeping;
mod secrets;

mod versions;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use reins_sys::LogError;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

pub use self::commits::Commits;
pub use self::content::{ContentGuard, GuardedChange};
pub use self::deadline::Deadline;
pub use self::disk::{DiskGuard, RecentWrites};
pub use self::guest::GuestCommands;
pub use self::housekeeping::Housekeeping;
pub use self::secrets::SecretReads;
pub use self::versions::{Versions, reopen_to_read};

/// A job that has a thread of its own.
pub trait Watcher: Send + Sync + 'static {
    /// The thread's name.
    const NAME: &'static str;

    /// Works until `shutdown` begins, and then finishes what is left.
    fn run(&self, shutdown: &Shutdown);
}

/// The threads of one run. Dropping this stops them and waits for them.
pub struct Watchers {
    shutdown: Arc<Shutdown>,
    threads: Vec<JoinHandle<()>>,
}

impl Watchers {
    pub fn new() -> io::Result<Self> {
        let event = eventfd(0, EventfdFlags::CLOEXEC)?;
        let shutdown = Arc::new(Shutdown { has_begun: AtomicBool::new(false), event });
        Ok(Self { shutdown, threads: Vec::new() })
    }

    pub fn shutdown(&self) -> Arc<Shutdown> {
        self.shutdown.clone()
    }

    pub fn start<W: Watcher>(&mut self, watcher: Arc<W>) -> io::Result<()> {
        let shutdown = self.shutdown();
        let builder = std::thread::Builder::new().name(W::NAME.into());
        self.threads.push(builder.spawn(move || watcher.run(&shutdown))?);
        Ok(())
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.shutdown.has_begun.store(true, Ordering::SeqCst);
        rustix::io::write(&self.shutdown.event, &1u64.to_ne_bytes()).log_error("stop the watchers");
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                log::warn!("a watcher panicked");
            }
        }
    }
}

/// Begins when the run's last process is gone. Watchers do all their waiting through it.
pub struct Shutdown {
    has_begun: AtomicBool,
    /// Readable from then on.
    event: OwnedFd,
}

impl Shutdown {
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::SeqCst)
    }

    /// Sleeps. Returns false, at once, when the shutdown begins.
    pub fn sleep(&self, duration: Duration) -> bool {
        let timeout = Timespec::try_from(duration).ok();
        let mut polled = [PollFd::new(&self.event, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout.as_ref())).log_error("sleep");
        !self.has_begun()
    }

    /// Waits until `file` is readable. Returns false, at once, when the shutdown begins.
    pub fn wait_for(&self, file: BorrowedFd<'_>) -> bool {
        let mut polled =
            [file, self.event.as_fd()].map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut polled, None)).is_ok() && !self.has_begun()
    }
}

/// Runs `ask` on a thread of its own, so that the watcher goes on while the question is open.
pub fn in_background<'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    ask: impl FnOnce() + Send + 'scope,
) {
    let builder = std::thread::Builder::new().name("question".into());
    builder.spawn_scoped(scope, ask).log_error("start a thread for a question");
}
