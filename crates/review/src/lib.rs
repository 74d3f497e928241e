//! Questions, and the ways that a person answers them.

pub mod control;
mod desk;
mod prompt;
mod question;

pub use desk::{Desk, Outcome, Ticket};
pub use prompt::{Drawing, Prompt};
pub use question::{Decision, Question, Scope};
