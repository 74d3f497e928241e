//! Undo inside git repositories, which are no mere sets of files.
//!
//! Objects are only ever restored, never removed. Refs and index entries go back one by one, and
//! those that hold someone else's work stay.

mod discovery;
mod git_dir;
mod index;
mod moves;
mod objects;
mod parts;
mod pins;
mod pushes;
mod ref_values;
mod reflog;
mod refs;
mod repositories;

pub use index::read as read_index;
pub use moves::{RefMove, ref_moves, ref_moves_by_run};
pub use repositories::{Repositories, with_whole_repositories};
