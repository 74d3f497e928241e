//! Starts a run, and winds it down.

mod agent;
mod credentials;
mod detach;
mod guest;
mod image;
mod inherited;
mod installations;
mod landlock_reads;
mod limits;
mod live;
mod mounts;
mod network;
mod stage;
mod supervise;
mod surroundings;
mod terminal;
mod tool_settings;

pub use self::detach::detach;
pub use self::limits::has_cgroup;
pub use self::supervise::supervise;
