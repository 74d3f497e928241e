//! The stored list of changes. docs/undo.md describes the format.

mod bytes;
mod digest;
mod entry;
mod line;
mod read;
mod select;
mod state;
#[cfg(test)]
pub mod testing;
mod timeline;
mod write;

pub use bytes::Bytes;
pub use digest::{Digest, next_data};
pub use entry::{BY_REINS, CheckpointKind, Ending, Entry, Session, SessionKind, Step};
pub use line::{Cursor, FILE};
pub use read::{Damage, Journal, JournalSeal, Lines, parse_lines};
pub use select::{PathFilter, SequelFilter};
pub use state::{
    Blob, Content, END_OF_TIME, FileId, Identity, State, Time, identity_of, now, pack_name,
    system_time, time_of,
};
pub use timeline::{PastSession, Span, Timeline};
pub use write::{Appender, JournalLock, create_folder};
