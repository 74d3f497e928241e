//! Questions, and the ways that a person answers them.
//!
//! Each run has one [`QuestionQueue`]. A thread whose action needs an answer adds a [`Question`]
//! and waits on the [`Ticket`] that it gets. A [`Response`] releases it. Responses come from:
//!
//! - the [`Prompt`], drawn over the run's own terminal;
//! - the run's [`control`] socket, which `reins approve`, the full-screen [`review`] and the
//!   [`Dashboard`] use from other processes.
//!
//! ```
//! use std::time::Duration;
//! use reins_review::{Outcome, Question, QuestionQueue, Response};
//!
//! let remember_nothing = Box::new(|_: &Question, _: &_| Ok(()));
//! let queue = QuestionQueue::new("abc123", Duration::from_secs(60), remember_nothing)?;
//! let question = Question { action: "read".into(), target: ".env".into(), ..Question::default() };
//! let mut ticket = queue.ask(question, 0).expect("the queue has room");
//!
//! queue.respond("abc123-1", &Response::allow())?;
//! assert!(matches!(ticket.wait(Duration::ZERO), Some(Outcome::Decided(_))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compat;
pub mod control;
mod dashboard;
pub mod detached;
mod prompt;
mod question;
mod queue;
mod response;
mod tui;

pub use compat::{Desk, MOST_OPEN};
#[doc(hidden)]
pub use dashboard::StageCheck;
pub use dashboard::{Dashboard, PublicHost};
pub use prompt::{Drawing, Prompt};
pub use question::Question;
pub use queue::{MAX_OPEN_QUESTIONS, Outcome, QuestionQueue, Ticket};
pub use response::{Decision, Response, Scope};
pub use tui::review;
