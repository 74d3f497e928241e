//! What the supervisor needs from whoever judges, records and saves.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::Path;

use reins_policy::{Action, Endpoint, Peer};
use rustix::io::Result;

use crate::{Call, Pinned};

/// Decides what a run may do. Every method may be called from many threads at once.
pub trait Overseer: Send + Sync {
    /// What [`Overseer::permit`] would do, with no question and no record.
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview;

    /// Judges an action, waiting for a person if need be. `affected` are the files that exist at
    /// its paths: the one that it changes or moves, then the one that it replaces.
    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: &'a [&'a Pinned],
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>>;

    /// Hears that the caller now has `file`, a regular file, open for writing.
    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>);

    /// Whether a trapped write to this file is to be throttled and hashed.
    fn is_metered(&self, path: &Path) -> bool;

    /// Waits until the caller may write this many bytes.
    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>>;

    /// Takes over a connection or a datagram, judging it too. `None` leaves it to [`Overseer::permit`].
    /// There is no `peer` at a port of this machine on which nobody listens.
    fn divert(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        diversion: &dyn Diversion,
        call: &Call<'_>,
    ) -> Option<Result<()>>;

    /// Hears of something that no policy can make work inside a run.
    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>);
}

/// Carries out a caller's `connect` or send with another address.
pub trait Diversion {
    /// Returns the port of the caller's socket.
    fn go(&self, to: SocketAddr) -> Result<u16>;

    /// Like [`Diversion::go`], and replies will seem to come from the address that the caller gave.
    fn go_to_resolver(&self, resolver: SocketAddr) -> Result<()>;

    /// For a Unix socket.
    fn go_to_abstract(&self, name: &[u8]) -> Result<()>;

    /// A path that can lead only to the Unix stream socket that the caller named.
    fn pinned(&self) -> Option<&Path>;

    /// Puts off a UDP socket's `connect` until it first sends, when it is offered again. `None` if
    /// it is sending now. `is_stand_in` is for an address that only stands for a name, and has no route.
    fn put_off(&self, to: SocketAddr, is_stand_in: bool) -> Option<Result<()>>;
}

/// The outcome of [`Overseer::preview`].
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

/// Leave to perform one action.
pub trait Permit {
    /// Whether the verdict holds for the files as they are now.
    fn still_holds(&self) -> bool;

    /// Called just before the effect, which does not happen if this fails.
    fn begin(&mut self) -> Result<()>;

    /// Called just after it.
    fn end(&mut self, outcome: Result<()>);
}

/// The bytes of one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    /// Their hash.
    pub sha256: [u8; 32],
    /// Their number.
    pub bytes: u64,
}

/// Leave to perform one trapped write.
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
    /// On what.
    pub target: &'a str,
    /// Why it cannot work, and what to do instead.
    pub why: &'static str,
}
