//! Questions, and the ways that a person answers them.

pub mod control;
mod dashboard;
mod desk;
pub mod detached;
mod digest;
mod prompt;
mod question;

pub use dashboard::Dashboard;
pub use desk::{Desk, MOST_OPEN, Outcome, Ticket};
pub use digest::review;
pub use prompt::{Drawing, Prompt};
pub use question::{Decision, Question, Scope};
