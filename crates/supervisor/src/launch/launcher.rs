//! What a run is started with.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use reins_model::Role;
use reins_sys::LogError;

use super::mounts::MountPlan;
use crate::backend::BackendKind;
use crate::host::Host;

/// What to run, and how closely to watch it.
pub struct Launcher {
    /// What this machine offers.
    pub host: Host,
    /// How calls are caught.
    pub backend: BackendKind,
    /// Its own mounts, if it is to have any.
    pub mounts: Option<MountPlan>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The role of that program.
    pub role: Role,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The trees that the kernel lets it read. With `None`, reads are trapped unless it is
    /// isolated.
    pub readable: Option<Vec<PathBuf>>,
    /// Whether to trap the calls that put bytes into files.
    pub traps_writes: bool,
    /// Whether to trap reads even though it is isolated, as masking a file needs.
    pub traps_isolated_reads: bool,
    /// Whether its TCP servers get other ports than they ask for.
    pub private_ports: bool,
    /// Whether only the command keeps standard output open, so that its reader sees it close.
    pub releases_output: bool,
    /// What may join the run later.
    pub shells: Option<Shells>,
    /// Stays open until the last process of the run is gone, and then has a byte appended.
    pub lifeline: File,
}

impl Launcher {
    /// A launcher with an empty environment, no mounts of its own, and trapped reads.
    pub fn new(host: Host, backend: BackendKind, command: Vec<OsString>, lifeline: File) -> Self {
        Self {
            host,
            backend,
            mounts: None,
            command,
            role: Role::Command,
            environment: Vec::new(),
            readable: None,
            traps_isolated_reads: false,
            traps_writes: false,
            private_ports: false,
            releases_output: false,
            shells: None,
            lifeline,
        }
    }

    /// The supervisor and the monitor each call this, once the command has its own copy.
    pub(super) fn release_output(&self) {
        if self.releases_output {
            let nowhere = File::options().write(true).open("/dev/null");
            let released = nowhere.and_then(|file| Ok(rustix::stdio::dup2_stdout(file)?));
            released.log_error("release standard output");
        }
    }
}

/// What joins a run, and when.
pub struct Shells {
    /// Each connection starts the program once, and is its standard input. The run must not reach it.
    pub listener: UnixListener,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}
