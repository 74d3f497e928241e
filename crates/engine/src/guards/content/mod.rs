//! Checks what is written in place to files that can start programs, such as git's hooks.
//!
//! ```text
//! open ─ (hidden) ─ closed ─ judged ─┬─ accepted
//!                                    └─ taken back ─ question ─┬─ accepted
//!                                                              └─ the old file stays
//! ```
//!
//! A closed file is judged at the run's next trapped call, or by this watcher if that comes first.
//! `files` is locked after the supervisor's change lock, and never while a question is open.

mod calls;
mod guard;
mod pinned_name;
mod write;

pub use self::calls::GuardedChange;
pub use self::guard::ContentGuard;
pub use self::pinned_name::PinnedName;
