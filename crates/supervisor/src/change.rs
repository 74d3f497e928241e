//! Changes to the filesystem happen one at a time, so that none can move what another was
//! judged on, and so that their records are in the order of their effects.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use reins_policy::{Action, Change};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::process::umask;

use crate::resolve::Name;
use crate::{Call, Pinned};

/// Never reaches a caller: it makes the supervisor resolve and judge the call again.
pub const STALE: Errno = Errno::from_raw_os_error(513);

pub struct Changes {
    /// Holds whether the run is over.
    turn: Mutex<bool>,
    count: AtomicU64,
    /// Odd while a directory is being moved.
    moves: AtomicU64,
    own_umask: Mode,
}

/// The state of [`Changes`] when a call arrived.
#[derive(Clone, Copy)]
pub struct Epoch {
    count: u64,
    moves: u64,
}

impl Changes {
    pub fn new() -> Self {
        let own_umask = umask(Mode::from_raw_mode(0o077));
        umask(own_umask);
        Self {
            turn: Mutex::new(false),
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
        *self.turn.lock() = true;
    }
}

/// What a change was judged on.
#[derive(Clone, Copy)]
pub enum Pin<'a> {
    Name(&'a Name),
    File(&'a Pinned),
}

impl Call<'_> {
    /// Judges and records a change, then performs it as the caller.
    pub(crate) fn change<T>(
        &self,
        action: &Action<'_>,
        pins: &[Pin<'_>],
        perform: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let affected = pins.iter().filter_map(|pin| match pin {
            Pin::Name(name) => name.existing.as_ref(),
            Pin::File(file) => Some(*file),
        });
        let affected: Vec<_> = affected.collect();
        let mut permit = self.run.overseer.permit(action, &affected, self)?;
        let changes = &self.run.changes;
        let is_over = changes.turn.lock();
        if changes.count.load(Ordering::SeqCst) != self.epoch.count {
            let is_current = |pin: &Pin<'_>| match pin {
                Pin::Name(name) => name.is_current(self),
                Pin::File(file) => file.is_current(self),
            };
            if !pins.iter().all(is_current) || self.rests_on_files.get() && !permit.still_holds() {
                return Err(STALE);
            }
        }
        if *is_over {
            return Err(Errno::SRCH);
        }
        self.check_waiting()?;
        permit.begin()?;
        let moves = u64::from(matches!(action, Action::Rename { is_directory: true, .. }));
        changes.moves.fetch_add(moves, Ordering::SeqCst);
        let outcome = self.as_caller(perform);
        changes.moves.fetch_add(moves, Ordering::SeqCst);
        if !matches!(action, Action::Write { change: Change::Access | Change::Attributes, .. }) {
            changes.count.fetch_add(1, Ordering::SeqCst);
        }
        permit.end(outcome.as_ref().map(drop).map_err(|errno| *errno));
        outcome
    }

    /// Like [`Call::change`] for a new file, whose `mode` the caller's umask then applies to.
    pub(crate) fn create<T>(
        &self,
        action: &Action<'_>,
        pins: &[Pin<'_>],
        mode: u32,
        perform: impl FnOnce(Mode) -> Result<T>,
    ) -> Result<T> {
        let mask = self
            .caller
            .status(self.run)?
            .number("Umask", 8)
            .map_or(self.run.changes.own_umask, |mask| Mode::from_raw_mode(mask as u32));
        // The kernel must apply the mask, as a default ACL overrides it. The owner's bits are the
        // exception: the supervisor's other threads share the umask, and need their own files.
        let (mode, shared) =
            (Mode::from_raw_mode(mode & 0o7777) - (mask & Mode::RWXU), mask - Mode::RWXU);
        let own = self.run.changes.own_umask;
        self.change(action, pins, || {
            if shared == own {
                return perform(mode);
            }
            umask(shared);
            let outcome = perform(mode);
            umask(own);
            outcome
        })
    }
}
