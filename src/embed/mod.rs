//! The library's side of a run: it starts `reins exec`, and follows it.

mod command;
mod error;
mod run;

pub use command::Command;
pub use error::Error;
pub use run::{Answerer, Event, Run};
