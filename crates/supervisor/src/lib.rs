//! Runs a command under seccomp and Landlock, and performs on its behalf the system calls that
//! are allowed. This crate is the mechanism; it does not know why a verdict was given.
//!
//! - [`Host`] probes what the kernel offers and chooses a [`BackendKind`].
//! - [`Launcher`] starts the command, optionally in the mount namespace that a [`MountPlan`]
//!   describes, and gives a [`Started`] run.
//! - [`Started::supervise`] serves the run until its last process has ended. Each trapped [`Call`]
//!   is decoded into an [`Action`](reins_model::Action), and the files that it names are
//!   [`Pinned`] as descriptors, so that what is judged is what is acted on.
//! - [`Hooks`] is what the user of this crate implements: it judges, records and saves.
//! - [`Tree`] is the run's processes, and an [`Overlay`] draws prompts over its terminal.
//!
//! Starting a run takes over the calling process for good; see [`Launcher::start`].
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use reins_supervisor::{Hooks, Host, Launcher, Overlay};
//! # fn example(hooks: Arc<dyn Hooks>, prompt: &mut dyn Overlay) -> Result<(), Box<dyn std::error::Error>> {
//! let host = Host::probe();
//! let backend = host.choose(None)?;
//! let lifeline = std::fs::File::create("lifeline")?;
//! let mut launcher = Launcher::new(host, backend, vec!["make".into()], lifeline);
//! launcher.environment = std::env::vars_os().collect();
//! let ending = launcher.start()?.supervise(hooks, prompt)?;
//! println!("{ending:?}");
//! # Ok(())
//! # }
//! ```

mod backend;
mod call;
mod caller;
mod calls;
mod change;
mod compat;
mod context;
pub mod evidence;
mod filter;
mod hooks;
mod host;
mod identity;
mod intent;
mod launch;
mod masks;
mod mount_table;
mod resolve;
mod sockets;
mod table;
mod terminal;
mod tree;
mod umask;

pub use backend::BackendKind;
pub use call::Call;
#[doc(hidden)]
pub use change::STALE;
pub use compat::*;
pub use hooks::{
    Affected, Exposure, Hooks, Meter, Permit, Preview, Redirect, Refusal, Route, Written,
};
pub use host::{Host, Protection};
pub use launch::{
    Ending, Error, Launcher, MountAccess, MountPlan, NAMESPACE_ADVICE, Shells, StagedFolder,
    Started,
};
pub use masks::{Masks, Moved};
pub use resolve::Pinned;
pub use terminal::{Overlay, Update};
pub use tree::Tree;

/// The kernel's `ERESTARTSYS`. A caller that is answered with it handles its pending signal and
/// then makes the call again.
pub const RESTART: rustix::io::Errno = rustix::io::Errno::from_raw_os_error(512);
