//! A live run: its set-up, the one path from an action to a decision, and the guards.
//!
//! [`supervise`] takes a [`Config`], turns the calling process into the run's supervisor, and
//! returns when the command has ended. It prints nothing: what the user should hear arrives as
//! [`Notice`]s. A program that has threads of its own should use the `reins` library instead,
//! which does the same out of process.
//!
//! Each layer uses only those listed after it.
//!
//! | Layer | Job |
//! |---|---|
//! | `launch` | Sets up the command's surroundings and the guards, and winds them down |
//! | `guards` | Turn each trapped call, network request and closed file into a request for a decision |
//! | `decide` | Judges, asks, remembers, records and refuses |
//! | `support` | Settings, reports to the user, background threads and the tracker of open files |
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! let mut config = reins_engine::Config::default();
//! config.policy.command = vec!["make".into(), "test".into()];
//! let status = reins_engine::supervise(&config, Arc::new(|notice| eprintln!("{notice:?}")))?;
//! # Ok::<(), reins_engine::Error>(())
//! ```

mod decide;
mod guards;
mod launch;
mod support;

pub use decide::Judge;
pub use guards::clear_up_containers;
pub use launch::{detach, has_cgroup, supervise};
pub use support::programs::committer;
pub use support::{
    Config, Error, Limits, MaskSecrets, Notice, NoticeSink, OnAsk, Prompting, Reads, load_policy,
};
