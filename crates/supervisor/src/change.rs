//! Changes to the filesystem happen one at a time, so that none can move what another was
//! judged on, and so that their records are in the order of their effects.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use reins_model::{Action, Change};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::umask;

use crate::resolve::Name;
use crate::{Affected, Call, Pinned};

/// Not a real errno, and never reaches a caller: it makes the supervisor resolve and judge the call
/// again. [`Permit::begin`](crate::Permit::begin) returns it if the files may be others by now.
pub const STALE: Errno = Errno::from_raw_os_error(513);

pub struct Changes {
    /// Locked for the whole of each change.
    is_closed: Mutex<bool>,
    /// How many changes have been made that could alter a verdict.
    count: AtomicU64,
    /// Odd while a directory is being moved.
    moves: AtomicU64,
    pub own_umask: Mode,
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

/// What a change was judged on.
#[derive(Clone, Copy)]
pub enum Pin<'a> {
    Name(&'a Name),
    File(&'a Pinned),
}

impl Pin<'_> {
    fn is_current(&self, call: &Call<'_>) -> bool {
        match self {
            Pin::Name(name) => name.is_current(call),
            Pin::File(file) => file.is_current(call),
        }
    }
}

impl Call<'_> {
    /// Judges and records a change, then performs it as the caller. `perform` must not block,
    /// since every other change waits for it.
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
        let mut permit = self.context.hooks.permit(action, Affected(&affected), self)?;
        let changes = &self.context.changes;
        let is_closed = changes.is_closed.lock();
        // While a question was open, a person may have saved the file anew.
        if changes.count.load(Ordering::SeqCst) != self.epoch.count || self.has_waited.get() {
            let has_moved = !pins.iter().all(|pin| pin.is_current(self));
            if has_moved || self.rests_on_files.get() && !permit.still_holds() {
                return Err(STALE);
            }
        }
        if *is_closed {
            return Err(Errno::SRCH);
        }
        self.check_waiting()?;
        if let Err(errno) = permit.begin() {
            if errno == STALE {
                // That holds for the other calls in progress too.
                changes.count.fetch_add(1, Ordering::SeqCst);
            }
            return Err(errno);
        }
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

    /// Opens an existing regular file for writing, as a [`Call::change`].
    ///
    /// Such an open blocks while another process holds a lease on the file, for up to 45 seconds.
    /// That wait happens outside the lock.
    pub(crate) fn open_to_change(&self, found: &Pinned, flags: OFlags) -> Result<OwnedFd> {
        let action = Action::Write { path: &found.path, change: Change::Content };
        let may_wait = !flags.contains(OFlags::NONBLOCK);
        let opened = self.change(&action, &[Pin::File(found)], || {
            match found.reopen(self.context, flags | OFlags::NONBLOCK) {
                Err(Errno::AGAIN) if may_wait => Ok(None),
                other => other.map(Some),
            }
        })?;
        if let Some(file) = opened {
            // Takes `O_NONBLOCK` off again. `open` ignores `O_ASYNC`, and `fcntl` would not.
            rustix::fs::fcntl_setfl(&file, flags - OFlags::ASYNC)?;
            return Ok(file);
        }
        // While this descriptor is open, nobody can take a new lease.
        let _writer = self.may_block(|| found.reopen(self.context, OFlags::WRONLY))?;
        let is_closed = self.context.changes.is_closed.lock();
        if *is_closed {
            return Err(Errno::SRCH);
        }
        if !found.is_current(self) {
            return Err(STALE);
        }
        self.as_caller(|| found.reopen(self.context, flags))
    }

    /// Like [`Call::change`] for a new file, whose `mode` the caller's umask then applies to.
    pub(crate) fn create<T>(
        &self,
        action: &Action<'_>,
        pins: &[Pin<'_>],
        mode: u32,
        perform: impl FnOnce(Mode) -> Result<T>,
    ) -> Result<T> {
        let mask = self.umask()?;
        // The kernel must apply the mask, as a default ACL overrides it. The owner's bits are the
        // exception: the supervisor's other threads share the umask, and need their own files.
        let mode = Mode::from_raw_mode(mode & 0o7777) - (mask & Mode::RWXU);
        let shared = mask - Mode::RWXU;
        let own = self.context.changes.own_umask;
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
