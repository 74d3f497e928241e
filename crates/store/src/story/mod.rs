//! A run as its user thinks of it: prompts, with their commands, files, hosts and refusals.

mod event;
mod files;
mod fold;
mod hosts;
mod turn;

pub use event::Event;
pub use fold::Story;
pub use hosts::{Host, Hosts};
pub use turn::{Turn, TurnCommand, TurnFile, TurnRefusal};
