//! Where a person follows runs and answers their questions.
//!
//! - The [`Prompt`] is drawn over the run's own terminal.
//! - The full-screen [`review`] and the [`Dashboard`] serve all runs, from other processes.
//! - [`detached`] keeps the screen of a run that has no terminal of the user's.

mod answer_keys;
mod dashboard;
pub mod detached;
mod prompt;
mod review;

pub use dashboard::{Dashboard, PublicHost, StageCheck};
pub use prompt::{Drawing, Prompt};
pub use review::review;
