//! Stops a run before it fills a disk. Free space is polled, so writes cost nothing.
//!
//! Each time free space falls past a threshold, the guard compares what was lost since the last
//! threshold with what the run's own files gained. It steps in only if the run did its share.

mod gauge;
mod guard;
mod recent_writes;

pub use self::guard::DiskGuard;
pub use self::recent_writes::RecentWrites;
