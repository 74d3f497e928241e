//! A live run: its set-up, the one path from an action to a decision, and the watchers.
//!
//! [`supervise`] takes a [`Config`], turns the calling process into the run's supervisor, and
//! returns when the command has ended. It prints nothing: what the user should hear arrives as
//! [`Notice`]s. A program that has threads of its own should use the `reins` library instead,
//! which does the same out of process.
//!
//! | Module | Job |
//! |---|---|
//! | `launch` | What the command finds around it: environment, mounts and limits |
//! | `hooks` | Turns each trapped call and network request into a request for a decision |
//! | `watchers` | Threads that look at what no single call shows, such as free space |
//! | `agent` | Checkpoints at the agent's prompts, and what its hooks ask for |
//! | `decide` | Judges, asks, remembers, records and refuses, for hooks and watchers alike |
//! | `report` | What callers and the user are told, during the run and at its end |
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! let mut config = reins_engine::Config::default();
//! config.policy.command = vec!["make".into(), "test".into()];
//! let status = reins_engine::supervise(&config, Arc::new(|notice| eprintln!("{notice:?}")))?;
//! # Ok::<(), reins_engine::Error>(())
//! ```

mod agent;
mod config;
mod decide;
mod describe;
mod error;
mod hooks;
mod launch;
mod live;
mod locations;
mod logins;
mod masks;
mod merge;
mod notice;
mod programs;
mod report;
mod ssh;
mod supervise;
mod terminal;
mod watchers;

pub use config::{Config, OnAsk, Prompting, Reads};
pub use decide::Judge;
pub use error::Error;
pub use launch::{Limits, detach};
pub use notice::{Notice, NoticeSink};
#[doc(hidden)]
pub use programs::committer;
pub use supervise::supervise;
