//! Reports each `execve` to the supervisor, and waits for its verdict.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use reins_session::frame::{self, Sender};
use reins_sys::LogError;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr};

use super::call::{Call, Outcome};
use super::places::REINS;
use crate::commands::{Exec, Reply, Report};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PAGE: u64 = 4096;
/// The kernel's own limits, on one argument and on all.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;
const MAX_COMMAND_BYTES: usize = 6 << 20;
const MAX_ANCESTORS: usize = 256;

pub struct Reporter {
    sender: Sender,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Reply>>>,
}

impl Reporter {
    pub fn start(port: File) -> io::Result<Arc<Self>> {
        let (mut receiver, sender) = frame::split(port)?;
        let reporter = Arc::new(Self { sender, waiting: Mutex::default() });
        let this = reporter.clone();
        std::thread::spawn(move || {
            while let Ok(reply) = receiver.message::<Reply>() {
                if let Some(waiter) = this.waiting.lock().remove(&reply.id) {
                    waiter.send(reply).log_error("pass on a verdict");
                }
            }
        });
        Ok(reporter)
    }

    /// Returns the program if it may be run, or else how the call ends.
    pub fn report(&self, call: &Call<'_>) -> Result<PathBuf, Outcome> {
        // A call that cannot be described will fail by itself, as most in a search of PATH do.
        let exec = describe(call).ok_or(Outcome::Continue)?;
        let program = PathBuf::from(&exec.program);
        let reply = self.ask(exec, call).map_err(|errno| Outcome::Return(Err(errno)))?;
        tell(call, &reply.lines);
        match reply.errno {
            Some(errno) => Err(Outcome::Return(Err(Errno::from_raw_os_error(errno)))),
            None => Ok(program),
        }
    }

    fn ask(&self, exec: Exec, call: &Call<'_>) -> rustix::io::Result<Reply> {
        let id = exec.id;
        let (waiter, verdict) = mpsc::channel();
        self.waiting.lock().insert(id, waiter);
        if self.sender.message(&Report::Exec(exec)).is_err() {
            self.waiting.lock().remove(&id);
            return Err(Errno::TOOBIG);
        }
        while call.is_waiting() {
            if let Ok(reply) = verdict.recv_timeout(POLL_INTERVAL) {
                return Ok(reply);
            }
        }
        self.sender.message(&Report::Withdrawn(id)).log_error("withdraw a report");
        verdict.recv().map_err(|_| Errno::SRCH)
    }
}

/// Writes to the caller's standard error, unless a full-screen program has it.
fn tell(call: &Call<'_>, lines: &[String]) {
    for line in lines {
        let Some(stream) = call.descriptor(2) else { return };
        if tcgetattr(&stream).ok().is_none_or(|now| now.local_modes.contains(LocalModes::ICANON)) {
            File::from(stream).write_all(format!("{line}\n").as_bytes()).log_error("tell a caller");
        }
    }
}

fn describe(call: &Call<'_>) -> Option<Exec> {
    let notification = call.notification;
    let mut memory = Memory { tid: notification.tid, pages: HashMap::new() };
    let (base, path, arguments) = match notification.args {
        [base, path, arguments, ..] if notification.number == libc::SYS_execveat as u32 => {
            (base as i32, path, arguments)
        }
        [path, arguments, ..] => (libc::AT_FDCWD, path, arguments),
    };
    let named = PathBuf::from(memory.string(path)?);
    if named == Path::new(REINS) {
        return None;
    }
    let program = find_program(call, base, &named)?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let link = |name| text(&fs::read_link(call.entry(name)).unwrap_or_default());
    let command_line = fs::read(call.entry("cmdline")).unwrap_or_default();
    let command_line = String::from_utf8_lossy(&command_line);
    Some(Exec {
        id: notification.id,
        named: text(if named.as_os_str().is_empty() { &program } else { &named }),
        program: text(&program),
        arguments: memory.strings(arguments)?,
        directory: link("cwd"),
        caller_program: link("exe"),
        caller_arguments: command_line.split_terminator('\0').map(str::to_owned).collect(),
        lineage: lineage(call.pid()?),
    })
}

/// The file without symlinks, as seen from the caller's root, which may be a container's.
fn find_program(call: &Call<'_>, base: i32, named: &Path) -> Option<PathBuf> {
    let mut path = named.to_owned();
    if !named.is_absolute() {
        let base = if base == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{base}") };
        path = fs::read_link(call.entry(&base)).ok()?;
        if named.as_os_str().is_empty() {
            return Some(path);
        }
        path.push(named);
    }
    if let Ok(entry) = path.strip_prefix("/proc/self") {
        return fs::read_link(call.entry(entry.to_str()?)).ok();
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let root = rustix::fs::open(call.entry("root"), flags, Mode::empty()).ok()?;
    match rustix::fs::openat2(root, &path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
        Ok(file) => fs::read_link(reins_sys::file::fd_path(&file)).ok(),
        Err(Errno::NOENT | Errno::NOTDIR) => None,
        Err(_) => Some(path),
    }
}

fn lineage(mut pid: i32) -> Vec<(i32, u64)> {
    let mut lineage = Vec::new();
    while pid > 1
        && lineage.len() < MAX_ANCESTORS
        && let Ok(stat) = procfs::process::Process::new(pid).and_then(|process| process.stat())
    {
        lineage.push((pid, stat.starttime));
        pid = stat.ppid;
    }
    lineage
}

/// The caller's memory, read by the page, since arguments lie side by side.
struct Memory {
    tid: i32,
    pages: HashMap<u64, Vec<u8>>,
}

impl Memory {
    fn rest_of_page(&mut self, address: u64) -> Option<&[u8]> {
        let start = address - address % PAGE;
        if !self.pages.contains_key(&start) {
            let mut page = vec![0; PAGE as usize];
            reins_sys::memory::read(self.tid, start, &mut page).ok()?;
            self.pages.insert(start, page);
        }
        self.pages.get(&start)?.get((address - start) as usize..)
    }

    fn string(&mut self, address: u64) -> Option<OsString> {
        let mut text = Vec::new();
        while text.len() < MAX_ARGUMENT_BYTES {
            let rest = self.rest_of_page(address.checked_add(text.len() as u64)?)?;
            let end = rest.iter().position(|&byte| byte == 0);
            text.extend(&rest[..end.unwrap_or(rest.len())]);
            if end.is_some() {
                return Some(OsString::from_vec(text));
            }
        }
        None
    }

    /// An array of strings that ends with a null pointer.
    fn strings(&mut self, mut address: u64) -> Option<Vec<String>> {
        let mut strings = Vec::new();
        let mut total = 0;
        while total < MAX_COMMAND_BYTES {
            let pointer = u64::from_ne_bytes(*self.rest_of_page(address)?.first_chunk()?);
            if pointer == 0 {
                return Some(strings);
            }
            let string = self.string(pointer)?;
            total += string.len() + size_of::<u64>();
            strings.push(string.to_string_lossy().into_owned());
            address = address.checked_add(size_of::<u64>() as u64)?;
        }
        None
    }
}
