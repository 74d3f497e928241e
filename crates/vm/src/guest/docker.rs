//! Starts Docker's daemon when its client is first run, since the guest has no service manager.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};

use super::boot;
use super::places::SYSTEM_PATH;
use crate::messages::Setup;

const CLIENTS: [&str; 2] = ["docker", "docker-compose"];
const SOCKET: &str = "/run/docker.sock";
const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
const LOG: &str = "/run/reins/dockerd.log";

pub struct Docker {
    /// It names the certificates that a download must trust.
    environment: Vec<(OsString, OsString)>,
    /// Who may use the socket.
    group: u32,
    /// Held while the daemon starts, so that every client waits for it.
    is_started: Mutex<bool>,
}

impl Docker {
    pub fn new(setup: &Setup) -> Self {
        let environment = setup.environment.clone();
        Self { environment, group: setup.user.gid, is_started: Mutex::new(false) }
    }

    pub fn start_for(&self, program: &Path) {
        if !CLIENTS.iter().any(|client| program.ends_with(client)) {
            return;
        }
        let mut is_started = self.is_started.lock();
        if *is_started || is_listening(SOCKET) {
            return;
        }
        let Some(dockerd) = find_daemon("dockerd") else { return };
        *is_started = true;
        if let Err(error) = self.start_daemons(&dockerd) {
            eprintln!("cannot start dockerd: {error}");
        }
    }

    /// dockerd would start containerd itself, but waits for it less long than an emulated guest needs.
    fn start_daemons(&self, dockerd: &Path) -> io::Result<()> {
        let log = File::create(LOG)?;
        let mut command = Command::new(dockerd);
        command.arg(format!("--group={}", self.group));
        if let Some(containerd) = find_daemon("containerd") {
            if !is_listening(CONTAINERD_SOCKET) {
                self.start(Command::new(containerd), CONTAINERD_SOCKET, &log)?;
            }
            command.arg(format!("--containerd={CONTAINERD_SOCKET}"));
        }
        self.start(command, SOCKET, &log)
    }

    /// Returns once the daemon listens at `socket`, or has ended.
    fn start(&self, mut command: Command, socket: &str, log: &File) -> io::Result<()> {
        command.current_dir("/").env_clear().envs(self.environment.iter().cloned());
        command.env("PATH", SYSTEM_PATH).env("HOME", "/root").env_remove("XDG_RUNTIME_DIR");
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        // Init reaps it, as it does every child.
        let daemon = Pid::from_child(&command.spawn()?);
        boot::wait_for(socket, || {
            (is_listening(socket) || test_kill_process(daemon).is_err()).then_some(())
        })
    }
}

fn is_listening(socket: &str) -> bool {
    UnixStream::connect(socket).is_ok()
}

fn find_daemon(name: &str) -> Option<PathBuf> {
    std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name)).find(|at| at.is_file())
}
