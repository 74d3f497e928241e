//! An [`Action`] in, a [`Verdict`] out.
//!
//! Judging reads no clock and does no I/O: what it needs from the world comes through [`Evidence`].

mod action;
mod evidence;
mod verdict;

pub use action::{Action, Change, Endpoint, Intrusion, Peer, Transport};
pub use evidence::{Entry, Evidence, ProcessId};
pub use verdict::{Reason, Verdict};
