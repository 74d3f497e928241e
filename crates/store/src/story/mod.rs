//! A run as its user thinks of it: prompts, with their commands, files, hosts and refusals.

mod effects;
mod event;
mod files;
mod fold;
mod hosts;
mod prompts;
mod turn;

pub use event::Event;
pub use files::FileDetail;
pub use fold::Story;
pub use hosts::{Host, Hosts};
pub use prompts::Prompts;
pub use turn::{Turn, TurnCommand, TurnEffect, TurnFile, TurnRefusal, UndoPoint};
