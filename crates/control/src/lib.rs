//! A live run's questions, and the socket through which other processes reach it.
//!
//! Each run has one [`QuestionQueue`]. A thread whose action needs an answer adds a question, and
//! waits on the [`Ticket`] that it gets. The run's [`Server`] lets other processes list
//! [`questions`], follow them with [`Subscriptions`], [`respond`], change its lasting [`answers`], and
//! [`pause`] the run's changes for an undo or an apply.
//!
//! ```
//! use std::time::Duration;
//! use reins_control::{Outcome, QuestionQueue};
//! use reins_model::{Question, Response};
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

mod client;
pub mod embedding;
mod presence;
mod process;
mod protocol;
mod queue;
mod server;
pub mod socket;

pub use client::{Pause, Subscriptions, answers, pause, questions, respond};
pub use presence::{claim_port, has_reviewer, is_dashboard_port, register_reviewer};
pub use process::{is_suspended, stop, wait};
pub use protocol::{AnswersReply, AnswersRequest};
pub use queue::{MAX_OPEN_QUESTIONS, Outcome, QuestionQueue, Ticket};
pub use server::{HoldChanges, ServeAnswers, Server};
