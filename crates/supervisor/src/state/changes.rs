//! The lock on changes to the filesystem, and the counters that tell a call when it must look again.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::fs::Mode;
use rustix::process::umask;

pub struct Changes {
    /// Locked for the whole of each change.
    pub is_closed: Mutex<bool>,
    /// How many changes have been made that could alter a verdict.
    pub count: AtomicU64,
    /// Odd while a directory is being moved.
    pub moves: AtomicU64,
    pub own_umask: Mode,
}

impl Changes {
    pub fn new() -> Self {
        let own_umask = umask(Mode::from_raw_mode(0o077));
        umask(own_umask);
        Self {
            is_closed: Mutex::new(false),
            count: AtomicU64::new(0),
            moves: AtomicU64::new(0),
            own_umask,
        }
    }

    pub fn epoch(&self) -> Epoch {
        Epoch { count: self.count.load(Ordering::SeqCst), moves: self.moves.load(Ordering::SeqCst) }
    }

    /// Whether every directory is still where it was, so that a path's text says where it leads.
    pub fn nothing_moved_since(&self, epoch: Epoch) -> bool {
        epoch.moves.is_multiple_of(2) && self.moves.load(Ordering::SeqCst) == epoch.moves
    }

    /// Waits for the change in progress, and refuses any more.
    pub fn close(&self) {
        *self.is_closed.lock() = true;
    }
}

/// The state of [`Changes`] when a call arrived.
#[derive(Clone, Copy)]
pub struct Epoch {
    pub count: u64,
    moves: u64,
}
