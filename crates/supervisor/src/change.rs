//! Changes to the filesystem happen one at a time, so that none can move what another was
//! judged on, and so that their records are in the order of their effects.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

use reins_model::{Action, Change};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::umask;
use scopeguard::defer;

use crate::backend::STALE;
use crate::guard::Call;
use crate::permit::Affected;
use crate::pinned::{Name, Pinned};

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
        let mut permit = self.guard.permit(action, Affected(&affected), self)?;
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
        let outcome = {
            defer!(changes.moves.fetch_add(moves, Ordering::SeqCst););
            self.as_caller(perform)
        };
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
        let writer = self.may_block(|| found.reopen(self.context, OFlags::WRONLY))?.into();
        self.guard.opened_for_writing(&found.path, &writer, self);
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
            with_umask(shared, || perform(mode))
        })
    }
}

fn with_umask<T>(mask: Mode, perform: impl FnOnce() -> T) -> T {
    let own = umask(mask);
    defer!(umask(own););
    perform()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_gives_the_umask_back() {
        let own = Mode::from_raw_mode(0o022);
        umask(own);
        std::panic::catch_unwind(|| with_umask(Mode::RWXO, || panic!())).unwrap_err();
        assert_eq!(umask(own), own);
    }
}
