//! Starts a command under seccomp and Landlock, turns each trapped call into an
//! [`Action`](reins_policy::Action), and performs the ones that an [`Overseer`] permits.

mod backend;
mod call;
mod caller;
mod calls;
mod change;
mod credentials;
pub mod facts;
mod filter;
mod host;
mod launch;
mod overseer;
mod resolve;
mod run;
mod sockets;
mod table;
mod terminal;
mod tree;

pub use backend::Backend;
pub use call::Call;
pub use host::{Host, Protection};
pub use launch::{Ending, Error, Launch, NAMESPACE_ADVICE, Started, View};
pub use overseer::{Diversion, Meter, Overseer, Permit, Preview, Refusal, Written};
pub use resolve::Pinned;
pub use terminal::{Overlay, Update};
pub use tree::Tree;

/// What to answer a caller with so that it handles its pending signal, then calls again.
pub const RESTART: rustix::io::Errno = rustix::io::Errno::from_raw_os_error(512);
