//! The guest's reports of commands, and the supervisor's replies. They travel as the messages of
//! [`reins_session::frame`], over a virtio port of their own.
//!
//! The guest's root can forge or withhold a report, so these catch accidents only.

use serde::{Deserialize, Serialize};

/// The most reports that wait for a reply at once. The guest holds further ones back.
pub const MAX_WAITING: usize = 64;

/// From the guest.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// A process waits in `execve`.
    Exec(Exec),
    /// The process of the report with this id no longer waits.
    Withdrawn(u64),
}

/// One `execve`. Bytes that are not UTF-8 have been replaced.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exec {
    /// Names the report in its [`Reply`].
    pub id: u64,
    /// The file to be run, without symlinks.
    pub program: String,
    /// That file as the caller named it.
    pub named: String,
    /// The new command line.
    pub arguments: Vec<String>,
    /// The caller's directory.
    pub directory: String,
    /// The file that the caller runs until now.
    pub caller_program: String,
    /// Its command line until now.
    pub caller_arguments: Vec<String>,
    /// The caller, then its parent, and so on: each one's number and start time in the guest.
    pub lineage: Vec<(i32, u64)>,
}

/// From the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The report's id.
    pub id: u64,
    /// The errno that the call fails with, if it is refused.
    pub errno: Option<i32>,
    /// Lines for the caller's standard error.
    pub lines: Vec<String>,
}
