//! Contents: those on disk now, and the saved ones. Small files are saved end to end in packs, and
//! each large one in a file of its own.

mod disk;
mod inodes;
mod read;
mod sparse;
mod write;

pub use disk::{Disk, Found, PIN, Subject, attributes, link_target, read_all, reopen, with_path};
pub use inodes::{follow_inodes, note_new_inodes};
pub use read::{ContentReader, MAX_MERGED_SIZE, Source, is_text};
pub use sparse::{SPARE_ROOM, allocated_size, copy_file, free_space};
pub use write::{Adoption, ContentWriter, MAX_PACKED_SIZE, Priority};
