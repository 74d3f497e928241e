//! What the supervisor needs from whoever judges, records and saves.

use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use reins_model::{Action, Endpoint, Peer};
use rustix::io::Result;

use crate::{Call, Masks, Pinned};

/// Decides what a run may do. Every method may be called from many threads at once.
pub trait Hooks: Send + Sync {
    /// What [`Hooks::permit`] would do, with no question and no record.
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview;

    /// Judges an action, waiting for a person if need be.
    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>>;

    /// Called when the caller has been given `file`, a regular file that is open for writing.
    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>);

    /// Called before a regular file is judged that the caller opens by a symlink of another name.
    fn followed_link(&self, _link: &Path, _target: &Path) {}

    /// What stands between the run and the files that it sees masked, if any may be.
    fn masks(&self) -> Option<&dyn Masks> {
        None
    }

    /// Whether changes there are collected in a stage.
    fn is_staged(&self, _path: &Path) -> bool {
        false
    }

    /// Whether the run opens files for a guest, which must not reach the run's own processes.
    fn serves_guest(&self) -> bool {
        false
    }

    /// Whether a trapped write to this file is to be throttled and hashed.
    fn is_metered(&self, path: &Path) -> bool;

    /// Waits until the caller may write this many bytes.
    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>>;

    /// Chooses the route of a connection or a datagram. To redirect it, judge it and call one of
    /// `redirect`'s methods. `peer` is `None` for a port of this machine on which nobody listens.
    fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Result<Route>;

    /// Who may reach a TCP server that listens on every address.
    fn exposure(&self, _address: SocketAddr, _call: &Call<'_>) -> Exposure {
        Exposure::Published
    }

    /// Called when the caller tries something that no policy can make work inside a run.
    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>);

    /// Asked once the run's processes are gone. While it is true, the terminal is kept for a prompt.
    fn has_open_questions(&self) -> bool {
        false
    }

    /// Called with a line that explains why a call may behave differently inside a run.
    fn explain(&self, _line: &str, _call: &Call<'_>) {}
}

/// The files that already exist at an action's paths.
#[derive(Clone, Copy, Debug, Default)]
pub struct Affected<'a>(pub(crate) &'a [&'a Pinned]);

impl<'a> Affected<'a> {
    /// The file that the action changes, removes, moves or links to.
    pub fn changed(self) -> Option<&'a Pinned> {
        self.0.first().copied()
    }

    /// The file that a rename replaces.
    pub fn replaced(self) -> Option<&'a Pinned> {
        self.0.get(1).copied()
    }

    /// Those of the two that exist, in that order.
    pub fn files(self) -> &'a [&'a Pinned] {
        self.0
    }
}

/// The outcome of [`Hooks::route`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// To the address that the caller gave, if [`Hooks::permit`] allows it.
    Direct,
    /// A method of [`Redirect`] has performed the call.
    Redirected,
}

/// Performs a caller's `connect` or send with another address.
pub trait Redirect {
    /// Uses the address `to`. Returns the local port of the caller's socket.
    fn connect_to(&self, to: SocketAddr) -> Result<u16>;

    /// Like [`Redirect::connect_to`], and replies will seem to come from the address that the
    /// caller gave.
    fn connect_to_resolver(&self, resolver: SocketAddr) -> Result<()>;

    /// Connects a Unix socket to a name in the abstract namespace.
    fn connect_to_abstract(&self, name: &[u8]) -> Result<()>;

    /// Connects a Unix socket to [`Redirect::pinned_path`], as if it had not been redirected.
    fn connect_to_pinned(&self) -> Result<()>;

    /// A path that can lead only to the Unix stream socket that the caller named.
    fn pinned_path(&self) -> Option<&Path>;

    /// Whether the call sends a datagram now, so that it cannot be deferred.
    fn has_data(&self) -> bool;

    /// Defers a UDP socket's `connect` until it first sends, when it is routed again.
    /// `is_placeholder` is for an address that only stands for a name, and has no route.
    fn defer_connect(&self, to: SocketAddr, is_placeholder: bool) -> Result<()>;
}

/// The outcome of [`Hooks::exposure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exposure {
    /// Only programs on this machine.
    Loopback,
    /// Any machine that can reach this one.
    Published,
}

/// The outcome of [`Hooks::preview`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preview {
    /// Allowed, and not worth a record.
    Routine,
    /// Allowed and recorded.
    Allowed,
    /// Asked about or denied.
    Stopped,
    /// To fail as if nothing listened there, with no record.
    Absent,
}

/// Permission for one action. `begin` must succeed before its effect.
pub trait Permit {
    /// Whether the verdict holds for the files as they are now.
    fn still_holds(&self) -> bool;

    /// Called just before the effect, which does not happen if this fails.
    fn begin(&mut self) -> Result<()>;

    /// Called just after the effect, with the system call's result.
    fn end(&mut self, outcome: Result<()>);

    /// For a read, what the caller is to get in place of the file.
    fn masked_copy(&mut self) -> Option<OwnedFd> {
        None
    }
}

/// The bytes of one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    /// The SHA-256 hash of the bytes.
    pub sha256: [u8; 32],
    /// How many bytes there were.
    pub bytes: u64,
}

/// Permission for one trapped write, which is hashed as it is performed.
pub trait Meter {
    /// Called just before the write, with its bytes if they are known by then.
    fn begin(&mut self, intended: Option<Written>) -> Result<()>;

    /// Called just after it, with what reached the file.
    fn end(&mut self, written: Written);
}

/// Something that the mechanism itself does not support.
#[derive(Clone, Copy, Debug)]
pub struct Refusal<'a> {
    /// What was tried, as one word.
    pub action: &'static str,
    /// What it was tried on.
    pub target: &'a str,
    /// Why it cannot work, and what to do instead.
    pub why: &'static str,
}
