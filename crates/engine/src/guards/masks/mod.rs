//! Masked files. The run reads a copy with placeholders and writes to a draft, both in memory.
//!
//! Real values are only ever written to a file that held them already, or that the supervisor has
//! just created. The run has no descriptor for either.

mod calls;
mod copies;
mod drafts;
mod files;
mod finder;
mod git_objects;
mod inventory;
mod mounted;
mod moves;
mod read_ahead;
mod reads;
mod stamp;

pub use self::files::MaskedFiles;
pub use self::finder::SecretFinder;
pub use self::mounted::MaskMode;
