//! The processes of a run: everything below its monitor.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use reins_policy::ProcessId;
use reins_sys::signal;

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
    let (mut found, mut visited) = (vec![root], 0);
    while let Some(&next) = found.get(visited).filter(|_| visited <= parents.len()) {
        found.extend(parents.iter().filter(|(_, parent)| *parent == next).map(|(pid, _)| pid));
        visited += 1;
    }
    found.split_off(1)
}

/// The processes of one run.
#[derive(Debug)]
pub struct Tree {
    pub(crate) monitor: i32,
    /// The first of them.
    pub command: i32,
    pub(crate) started: std::time::Instant,
    is_holding: AtomicBool,
}

impl Tree {
    pub(crate) fn new(monitor: i32, command: i32) -> Self {
        Self {
            monitor,
            command,
            started: std::time::Instant::now(),
            is_holding: AtomicBool::new(false),
        }
    }

    /// The process, then its parent, and so on. `None` if it is not in the run.
    pub fn lineage(&self, pid: i32) -> Option<Vec<ProcessId>> {
        const DEEPEST: usize = 4096;
        // A parent that exits meanwhile breaks the chain, and its children move up.
        (0..3).find_map(|_| {
            let (mut lineage, mut next) = (Vec::new(), pid);
            while next != self.monitor && lineage.len() < DEEPEST {
                let stat = Stat::of(next)?;
                lineage.push(ProcessId { pid: next, started: stat.started });
                next = stat.parent;
            }
            (next == self.monitor && pid != self.monitor).then_some(lineage)
        })
    }

    /// The process that started or adopted this one.
    pub fn parent_of(pid: i32) -> Option<i32> {
        Stat::of(pid).map(|stat| stat.parent)
    }

    /// Whether the process or thread is in the run.
    pub fn contains(&self, pid: i32) -> bool {
        pid == self.command || self.lineage(pid).is_some()
    }

    /// All of them, parents first.
    pub fn members(&self) -> Vec<i32> {
        descendants(self.monitor)
    }

    /// The regular files that a process has open for writing.
    pub fn files_open_for_writing(pid: i32) -> Vec<(PathBuf, fs::Metadata)> {
        use std::os::unix::fs::PermissionsExt;
        let files = numbers_in(&format!("/proc/{pid}/fd")).filter_map(|fd| {
            let link = format!("/proc/{pid}/fd/{fd}");
            let is_writable = fs::symlink_metadata(&link).ok()?.permissions().mode() & 0o200 != 0;
            let facts = fs::metadata(&link).ok().filter(|facts| is_writable && facts.is_file())?;
            Some((fs::read_link(&link).ok()?, facts))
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
        let open = || {
            rustix::fs::open(
                &output,
                OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC,
                Mode::empty(),
            )
        };
        let modes = is_terminal
            .then(open)
            .and_then(|terminal| terminal.and_then(rustix::termios::tcgetattr).ok());
        modes.is_some_and(|modes| !modes.local_modes.contains(rustix::termios::LocalModes::ICANON))
    }

    /// Stops these processes while `wait` runs.
    pub fn hold<T>(&self, pids: &[i32], wait: impl FnOnce() -> T) -> T {
        let signal_all = |signal| {
            pids.iter()
                .filter(|&&pid| self.contains(pid))
                .for_each(|&pid| _ = signal::send(pid, signal))
        };
        self.is_holding.store(true, Ordering::SeqCst);
        signal_all(libc::SIGSTOP);
        let outcome = wait();
        signal_all(libc::SIGCONT);
        self.is_holding.store(false, Ordering::SeqCst);
        outcome
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.is_holding.load(Ordering::SeqCst)
    }

    /// Signals the first process. Once that has ended, so do all the others.
    pub fn signal(&self, signal: rustix::process::Signal) {
        if Stat::of(self.command).is_some_and(|stat| stat.parent == self.monitor) {
            let _ = signal::send(self.command, signal.as_raw());
        }
    }
}
