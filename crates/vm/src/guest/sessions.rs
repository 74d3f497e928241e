//! Starts a session server for the run's command, and for each `reins shell`.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use reins_sys::seccomp::Listener;
use rustix::fs::Mode;
use rustix::process::{Gid, Resource, Rlimit, Uid, setrlimit};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::places::REINS;
use super::workers;
use crate::attempt::Attempt;
use crate::messages::{Setup, User};

const MAX_OPEN_FILES: u64 = 1 << 20;
/// The starting thread and a session server's threads count as the user's too.
const OWN_THREADS: u64 = 6;

pub struct Sessions(mpsc::Sender<UnixStream>);

impl Sessions {
    /// One thread takes on the user's identity and the filter, and each session inherits both from
    /// it. Returns the filter's listener too.
    pub fn start(setup: &Setup) -> io::Result<(Self, Listener)> {
        set_limits(setup).attempt("set limits")?;
        let mut server = Command::new(REINS);
        server.arg(reins_session::SERVER_FLAG).current_dir(&setup.directory);
        server.env_clear().envs(setup.environment.iter().cloned());

        let user = setup.user.clone();
        let (report, filtered) = mpsc::channel();
        let (queue, connections) = mpsc::channel::<UnixStream>();
        std::thread::spawn(move || {
            // Root needs no `no_new_privs` for a filter, which would keep `sudo` from working.
            let listener =
                workers::trap().and_then(|listener| become_user(&user).map(|()| listener));
            if report.send(listener).is_err() {
                return;
            }
            for connection in connections {
                if let Err(error) = server.stdin(OwnedFd::from(connection)).spawn() {
                    eprintln!("cannot start a session: {error}");
                }
                server.stdin(Stdio::null());
            }
        });
        let listener = filtered.recv().map_err(io::Error::other)?;
        Ok((Self(queue), listener.attempt("become the user")?))
    }

    /// A connection to a new session server.
    pub fn open(&self) -> io::Result<OwnedFd> {
        let (near, far) = UnixStream::pair()?;
        self.0.send(far).map_err(io::Error::other)?;
        Ok(near.into())
    }
}

fn set_limits(setup: &Setup) -> io::Result<()> {
    rustix::process::umask(Mode::from_bits_retain(setup.user.umask));
    let open_files = setup.user.max_open_files.unwrap_or(MAX_OPEN_FILES).min(MAX_OPEN_FILES);
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(open_files), maximum: Some(MAX_OPEN_FILES) },
    )?;
    if let Some(processes) = setup.max_processes {
        let limit = Some(u64::from(processes) + OWN_THREADS);
        setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

fn become_user(user: &User) -> io::Result<()> {
    set_thread_groups(&Vec::from_iter(user.groups.iter().copied().map(Gid::from_raw)))?;
    set_thread_gid(Gid::from_raw(user.gid))?;
    Ok(set_thread_uid(Uid::from_raw(user.uid))?)
}
