//! What reins knows about git. It knows nothing of runs.
//!
//! A run can write anything into a repository, so nothing here trusts what it reads: files must be
//! regular and small, and each object is checked against its id.

pub mod command_line;
pub mod commits;
mod committer;
pub mod config;
mod files;
mod hash;
pub mod index;
pub mod layout;
pub mod loose;
pub mod objects;
pub mod packs;
mod part;
mod program;
pub mod push;
pub mod reflog;
pub mod refs;

pub use committer::Committer;
pub use files::MAX_FILE_SIZE;
pub use hash::ObjectFormat;
pub use layout::{DOT_GIT, Repository, is_inside_git_folder, is_refresh};
pub use part::Part;
pub use program::{Commit, Git};
