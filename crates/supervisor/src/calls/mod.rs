//! The handlers of trapped calls, other than those on sockets.

pub mod close_range;
mod copy_up;
pub mod exec;
pub mod ipc;
pub mod metadata;
pub mod names;
pub mod open;
pub mod process;
pub mod signals;
pub mod special;
pub mod terminals;
pub mod unsupported;
pub mod write;
