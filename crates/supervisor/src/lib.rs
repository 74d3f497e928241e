//! Runs a command under seccomp and Landlock, and performs on its behalf the system calls that
//! are allowed. This crate is the mechanism; it does not know why a verdict was given.
//!
//! - [`Host`] probes what the kernel offers and chooses a [`BackendKind`].
//! - [`Launcher`] starts the command, optionally in the mount namespace that a [`MountPlan`]
//!   describes, and gives a [`Started`] run.
//! - [`Started::supervise`] serves the run until its last process has ended. Each trapped [`Call`]
//!   is decoded into an [`Action`](reins_model::Action), and the files that it names are
//!   [`Pinned`] as descriptors, so that what is judged is what is acted on.
//! - [`Guard`] is what the user of this crate implements: it judges, records and saves.
//! - [`Tree`] is the run's processes, and an [`Overlay`] draws prompts over its terminal.
//!
//! Starting a run takes over the calling process for good; see [`Launcher::start`].
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use reins_supervisor::{Guard, Host, Launcher, Overlay};
//! # fn example(guard: Arc<dyn Guard>, prompt: &mut dyn Overlay) -> Result<(), Box<dyn std::error::Error>> {
//! let host = Host::probe();
//! let backend = host.choose(None)?;
//! let lifeline = std::fs::File::create("lifeline")?;
//! let mut launcher = Launcher::new(host, backend, vec!["make".into()], lifeline);
//! launcher.environment = std::env::vars_os().collect();
//! let ending = launcher.start()?.supervise(guard, prompt)?;
//! println!("{ending:?}");
//! # Ok(())
//! # }
//! ```

mod backend;
mod backends;
mod call;
mod caller;
mod calls;
mod change;
mod diag;
pub mod evidence;
mod filter;
mod guard;
mod host;
mod identity;
mod intent;
mod launch;
mod masks;
mod mount_table;
mod permit;
mod pinned;
mod resolve;
mod role_marks;
mod socket;
mod sockets;
mod state;
mod table;
mod terminal;
mod tree;
mod umask;

pub use backend::{BackendKind, RESTART, STALE};
pub use guard::{Call, Guard, Masks, Swap};
pub use host::{Host, Protection};
pub use launch::user_namespace::NAMESPACE_ADVICE;
pub use launch::{
    Ending, Error, ImageRoot, Launcher, MountAccess, MountPlan, Shells, StagedFolder, Started,
};
pub use permit::{
    Affected, Content, Exposure, Meter, Moved, Permit, Preview, Redirect, Refusal, Route, Written,
};
pub use pinned::Pinned;
pub use terminal::{Overlay, Update};
pub use tree::Tree;
