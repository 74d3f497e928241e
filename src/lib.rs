//! Runs a command under reins from another Rust program.
//!
//! A supervisor must have its process to itself, so [`Command::spawn`] starts the `reins` program
//! and returns a [`Run`] that talks to it. The calling program may have any threads or runtime,
//! and nothing about its own process changes. Every call here blocks.
//!
//! ```no_run
//! use reins::{Command, Event, Response};
//!
//! let mut run = Command::new("make").arg("install").spawn()?;
//! while let Some(event) = run.next_event()? {
//!     match event {
//!         Event::Question(question) => run.answer(&question, Response::deny())?,
//!         Event::Record(record) => println!("{} {}", record.action, record.target),
//!         _ => {}
//!     }
//! }
//! if !run.wait()?.success() {
//!     run.undo()?;
//! }
//! # Ok::<(), reins::Error>(())
//! ```
//!
//! `examples/embed.rs` is a whole program. Text in questions and records comes from the supervised
//! command, and must be escaped before it is shown.

mod embed;

pub use embed::{Answerer, Command, Error, Event, Run};
pub use reins_control::embedding::StartFailure;
pub use reins_model::{Question, Record, RecordKind, Response, Scope};
pub use reins_store::{Changes, UndoRequest, Undone};
