//! What becomes of a trapped system call.

mod actions;
mod browsers;
mod folder_moves;
mod sockets;
mod staging;
mod throttle;
mod writes;

pub use self::actions::Actions;
pub use self::folder_moves::FolderMoves;
pub use self::sockets::Connection;
pub use self::writes::Writes;
