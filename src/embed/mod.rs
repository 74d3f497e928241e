//! The library's side of a run: it starts `reins exec`, and follows it.

pub mod channel;
mod command;
mod error;
mod run;

pub use command::Command;
pub use error::{Error, StartFailure};
pub use run::{Answerer, Event, Run};
