//! What passes between the supervisor and its [`Guard`](crate::Guard).

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::Result;

use crate::pinned::Pinned;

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

/// The outcome of [`Guard::route`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To the address that the caller gave, if [`Guard::permit`] allows it.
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

/// The outcome of [`Guard::exposure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Only programs on this machine.
    Loopback,
    /// Any machine that can reach this one.
    Published,
}

/// The outcome of [`Guard::preview`].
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
    fn masked_copy(&mut self) -> Option<OwnedFd>;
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

/// The outcome of [`Masks::content_after_move`].
#[derive(Clone)]
pub enum Moved {
    /// The file says the same as before, and is left alone.
    Unchanged,
    /// The file gets these bytes, which hold no secrets but its own.
    Edited(Vec<u8>),
    /// These bytes hold the moved file's secrets, so they go into a file that is new.
    Secret(Vec<u8>),
}

/// What a look into a file has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Nothing that changes a verdict.
    Plain,
    /// A secret, so a verdict from before the look does not hold.
    Secret,
}
