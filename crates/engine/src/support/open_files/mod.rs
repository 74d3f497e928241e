//! The one source of "the run has closed this file", and of "someone else has written to it".
//!
//! `close` is never trapped. But the kernel grants a read lease only while nobody has a file open
//! for writing, and inotify reports each close. reins makes every open of the run itself, so a
//! close that it cannot account for is someone else's. What cannot be found out counts as open.

mod tally;
mod tracker;
mod watches;

pub use self::tracker::{OpenFile, OpenFiles, Writers, open_quietly, reopen_to_read};
pub use self::watches::{FileId, file_id};
