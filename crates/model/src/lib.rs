//! The types that the parts of reins share. Nothing here does any I/O.
//!
//! The supervisor and the proxy describe what a run tries as an [`Action`], and offer [`Evidence`]
//! about its caller. The policy gives a [`Verdict`] with its [`Reason`]s, and each [`Cause`] names
//! the [`Rule`]s that would settle the matter.

mod action;
mod evidence;
mod host_port;
mod rule;
pub mod table;
mod verdict;
mod words;

pub use action::{Action, Change, Endpoint, Intrusion, Peer, Transport};
pub use evidence::{Entry, Evidence, ProcessId, Unknown};
pub use host_port::{FIRST_PLACEHOLDER, HostPort};
pub use rule::{Cause, Kind, Qualifier, Rule};
pub use verdict::{HOUSEKEEPING, Reason, Verdict};
pub use words::{escape_word, join_words, wildcard};
