//! A run as its user thinks of it: prompts, with their commands, files, hosts and refusals.

mod effects;
mod event;
mod expiry;
mod files;
mod fold;
mod hosts;
mod moved_ref;
mod prompts;
mod turn;

pub use event::Event;
pub use expiry::Expiry;
pub use files::FileDetail;
pub use fold::Story;
pub use hosts::{Host, Hosts};
pub use moved_ref::MovedRef;
pub use prompts::Prompts;
pub use turn::{Turn, TurnCommand, TurnEffect, TurnFile, TurnRefusal, UndoPoint};
