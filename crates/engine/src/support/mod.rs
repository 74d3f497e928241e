//! What every other layer of the engine builds on.

mod caller;
mod config;
pub mod describe;
mod environment;
mod error;
mod listeners;
mod locations;
mod memory_file;
mod merge;
mod notice;
mod open_files;
mod probes;
mod processes;
pub mod programs;
mod report;
pub mod secret_files;
mod shutdown;
mod temporary;
mod watchers;

pub use self::caller::{Background, Caller};
pub use self::config::{Config, Limits, OnAsk, Prompting, Reads, traps_writes};
pub use self::environment::{Environment, set_variable, variable};
pub use self::error::{Attempt, Error};
pub use self::listeners::describe_listener;
pub use self::locations::{Locations, ScratchUse};
pub use self::memory_file::{memory_file, reopen};
pub use self::merge::{edited_meanwhile, merge};
pub use self::notice::{MaskSecrets, Notice, NoticeSink};
pub use self::open_files::{
    FileId, OpenFile, OpenFiles, Writers, file_id, open_quietly, reopen_to_read,
};
pub use self::probes::load_policy;
#[cfg(test)]
pub use self::processes::Ancestor;
pub use self::processes::Processes;
pub use self::report::{OrWarn, Reporter, RunName};
pub use self::shutdown::{Event, Shutdown};
pub use self::temporary::{RemoveIfEmpty, RemoveOnDrop};
pub use self::watchers::{Watcher, Watchers, in_background};
