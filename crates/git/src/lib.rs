//! What reins knows about git. It knows nothing of runs.
//!
//! A run can write anything into a repository, so nothing here trusts what it reads: files must be
//! regular and small, and each object is checked against its id.

pub mod command_line;
pub mod commits;
pub mod config;
mod files;
mod layout;
mod objects;

pub use layout::Repository;
