//! The processes of a run: everything below its monitor.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::{Principal, ProcessId, Role};
use reins_sys::{LogError, signal};

use crate::role_marks::RoleMarks;

/// The fields of `/proc/PID/stat` that matter here.
pub(crate) struct Stat {
    pub is_stopped: bool,
    pub parent: i32,
    pub group: i32,
    pub terminal: u32,
    pub started: u64,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        let mut bytes = [0; 1024];
        let length = fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut bytes).ok()?;
        // The process's name comes first, and may hold anything.
        let after_name = bytes[..length].rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<_> =
            std::str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(20).collect();
        let field = |index: usize| fields.get(index)?.parse::<i64>().ok();
        Some(Self {
            is_stopped: fields.first()?.eq_ignore_ascii_case("T"),
            parent: field(1)? as i32,
            group: field(2)? as i32,
            terminal: field(4)? as u32,
            started: field(19)? as u64,
        })
    }
}

pub(crate) fn numbers_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Every process below `root`, parents first.
pub(crate) fn descendants(root: i32) -> Vec<i32> {
    let parents: Vec<_> =
        numbers_in("/proc").filter_map(|pid| Some((pid, Stat::of(pid)?.parent))).collect();
    let mut found = vec![root];
    let mut visited = 0;
    // A reused pid can make the snapshot a cycle, hence the second bound.
    while visited < found.len() && visited <= parents.len() {
        let next = found[visited];
        found.extend(parents.iter().filter(|(_, parent)| *parent == next).map(|(pid, _)| pid));
        visited += 1;
    }
    found.split_off(1)
}

/// The processes of one run.
#[derive(Debug)]
pub struct Tree {
    pub(crate) monitor: i32,
    /// The process that runs the command itself.
    pub command: i32,
    pub(crate) started: std::time::Instant,
    pub(crate) marks: RoleMarks,
    /// The processes that [`Tree::hold`] has stopped, each with how many holds it is under.
    holds: Mutex<HashMap<i32, usize>>,
}

impl Tree {
    /// How long ago the run began.
    pub fn age(&self) -> std::time::Duration {
        self.started.elapsed()
    }

    pub(crate) fn new(monitor: i32, command: i32, role: Role) -> Self {
        let marks = RoleMarks::new(role);
        Self {
            monitor,
            command,
            marks,
            started: std::time::Instant::now(),
            holds: Mutex::default(),
        }
    }

    /// The process, then its parent, and so on. `None` if it is not in the run.
    pub fn lineage(&self, pid: i32) -> Option<Vec<ProcessId>> {
        const MAX_DEPTH: usize = 4096;
        // A parent that exits meanwhile breaks the chain, and its children move up.
        (0..3).find_map(|_| {
            let mut lineage = Vec::new();
            let mut next = pid;
            while next != self.monitor && lineage.len() < MAX_DEPTH {
                let stat = Stat::of(next)?;
                lineage.push(ProcessId { pid: next, started: stat.started });
                next = stat.parent;
            }
            (next == self.monitor && pid != self.monitor).then_some(lineage)
        })
    }

    /// The role of a process of the run. One that has gone gets the least authority.
    pub fn principal_of(&self, pid: i32) -> Arc<Principal> {
        self.marks.principal_of(pid).unwrap_or_else(|| Principal::of(Role::InstallScript).into())
    }

    /// The process that started or adopted this one.
    pub fn parent_of(pid: i32) -> Option<i32> {
        Stat::of(pid).map(|stat| stat.parent)
    }

    /// Whether the process or thread is in the run.
    pub fn contains(&self, pid: i32) -> bool {
        pid == self.command || self.lineage(pid).is_some()
    }

    /// Every process of the run, parents first.
    pub fn members(&self) -> Vec<i32> {
        descendants(self.monitor)
    }

    /// The regular files that a process has open for writing.
    pub fn files_open_for_writing(pid: i32) -> Vec<(PathBuf, fs::Metadata)> {
        use std::os::unix::fs::PermissionsExt;
        let files = numbers_in(&format!("/proc/{pid}/fd")).filter_map(|fd| {
            let link = format!("/proc/{pid}/fd/{fd}");
            let is_writable = fs::symlink_metadata(&link).ok()?.permissions().mode() & 0o200 != 0;
            let metadata = fs::metadata(&link).ok()?;
            if !is_writable || !metadata.is_file() {
                return None;
            }
            Some((fs::read_link(&link).ok()?, metadata))
        });
        files.collect()
    }

    /// Whether the command has put its terminal into raw mode, as full-screen programs do.
    pub fn has_taken_the_screen(&self) -> bool {
        use rustix::fs::{Mode, OFlags};
        let output = format!("/proc/{}/fd/1", self.command);
        let is_terminal = fs::read_link(&output).is_ok_and(|path| {
            path.starts_with("/dev/pts") || path.to_string_lossy().starts_with("/dev/tty")
        });
        if !is_terminal {
            return false;
        }
        let flags = OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let modes =
            rustix::fs::open(&output, flags, Mode::empty()).and_then(rustix::termios::tcgetattr);
        modes.is_ok_and(|modes| !modes.local_modes.contains(rustix::termios::LocalModes::ICANON))
    }

    /// Stops these processes while `wait` runs. One that is held twice goes on at the last release.
    pub fn hold<T>(&self, pids: &[i32], wait: impl FnOnce() -> T) -> T {
        for &pid in pids {
            let mut holds = self.holds.lock();
            *holds.entry(pid).or_default() += 1;
            self.signal_member(pid, libc::SIGSTOP);
        }
        let outcome = wait();
        for &pid in pids {
            let mut holds = self.holds.lock();
            let count = holds.entry(pid).or_insert(1);
            *count -= 1;
            if *count == 0 {
                self.signal_member(pid, libc::SIGCONT);
                holds.remove(&pid);
            }
        }
        outcome
    }

    fn signal_member(&self, pid: i32, signal: i32) {
        if self.contains(pid) {
            signal::send(pid, signal).log_error("stop or continue a process");
        }
    }

    pub(crate) fn is_holding(&self) -> bool {
        !self.holds.lock().is_empty()
    }

    /// Signals the first process. Once that has ended, so do all the others.
    pub fn signal(&self, signal: rustix::process::Signal) {
        if Stat::of(self.command).is_some_and(|stat| stat.parent == self.monitor) {
            signal::send(self.command, signal.as_raw()).log_error("signal the command");
        }
    }
}
