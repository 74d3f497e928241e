//! Feeds the run's history: old contents, new versions, checkpoints and commits.

mod checkpoints;
mod commands;
mod commits;
mod effects;
mod journal;
mod new_file;
mod scratch;
mod version;
mod versions;

pub use self::checkpoints::{Checkpoints, OutsideWriter, Paused};
pub use self::commits::Commits;
pub use self::effects::Effects;
pub use self::journal::{Journal, SavedChange};
pub use self::scratch::Scratch;
pub use self::versions::Versions;
