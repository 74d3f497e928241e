//! The thread that made a call: its memory, descriptors and status.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::run::Run;

pub const PAGE: usize = 4096;
/// Far too short for the kernel to run through its thread ids and hand this one out again.
const REMEMBERED_FOR: Duration = Duration::from_millis(50);
const MOST_REMEMBERED: usize = 4;

/// Addresses and lengths in a caller's memory.
pub type Spans = Vec<(u64, u64)>;

pub struct Caller {
    pub tid: i32,
    met: Instant,
    execs: u64,
    pid: OnceCell<i32>,
    program: OnceCell<PathBuf>,
    pidfd: OnceCell<Result<OwnedFd>>,
    status: OnceCell<Result<OwnedFd>>,
}

/// The text of `/proc/TID/status`.
pub struct Status(String);

impl Status {
    pub fn of(tid: i32) -> Option<Self> {
        std::fs::read(format!("/proc/{tid}/status"))
            .ok()
            .map(|bytes| Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The numbers on one line.
    pub fn numbers(&self, name: &str, radix: u32) -> impl Iterator<Item = u64> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        line.unwrap_or_default()
            .split_ascii_whitespace()
            .filter_map(move |word| u64::from_str_radix(word, radix).ok())
    }

    pub fn number(&self, name: &str, radix: u32) -> Option<u64> {
        self.numbers(name, radix).next()
    }

    /// The unblocked signals that wait for this thread, and those that wait for its process.
    /// The kernel offers the second kind to the first thread, so they count only there.
    pub fn pending_signals(&self) -> (u64, u64) {
        let mask = |name| self.number(name, 16).unwrap_or(0);
        let is_first = self.number("Pid", 10) == self.number("Tgid", 10);
        (
            mask("SigPnd") & !mask("SigBlk"),
            if is_first { mask("ShdPnd") & !mask("SigBlk") } else { 0 },
        )
    }
}

/// Decides when a waiting caller should be let go to handle a signal.
#[derive(Default)]
pub struct SignalWatch {
    shared_before: u64,
}

impl SignalWatch {
    pub fn is_due(&mut self, tid: i32) -> bool {
        let Some(status) = Status::of(tid) else { return true };
        let (own, shared) = status.pending_signals();
        // Another thread may be about to take a shared one. If none has by the next look, it is ours.
        let lingering = shared & std::mem::replace(&mut self.shared_before, shared);
        own != 0 || lingering != 0 || shared != 0 && status.number("Threads", 10) == Some(1)
    }
}

impl Caller {
    /// Most calls come from a thread that this worker has just served.
    pub fn find(run: &Run, tid: i32) -> Rc<Self> {
        thread_local!(static RECENT: RefCell<Vec<Rc<Caller>>> = const { RefCell::new(Vec::new()) });
        let (now, execs) = (Instant::now(), run.execs.load(Ordering::Relaxed));
        RECENT.with_borrow_mut(|recent| {
            recent.retain(|caller| caller.execs == execs && now - caller.met < REMEMBERED_FOR);
            if let Some(caller) = recent.iter().find(|caller| caller.tid == tid) {
                return caller.clone();
            }
            let (pid, program, pidfd, status) = Default::default();
            let caller = Rc::new(Self { tid, met: now, execs, pid, program, pidfd, status });
            recent.truncate(MOST_REMEMBERED - 1);
            recent.insert(0, caller.clone());
            caller
        })
    }

    pub fn status(&self, run: &Run) -> Result<Status> {
        let file = self
            .status
            .get_or_init(|| self.open(run, "status", OFlags::RDONLY))
            .as_ref()
            .map_err(|errno| *errno)?;
        let mut bytes = Vec::with_capacity(PAGE);
        // A long list of groups can push the rest past any fixed size.
        while rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), 0)?
            == bytes.capacity()
        {
            bytes = Vec::with_capacity(bytes.capacity() * 4);
        }
        Ok(Status(
            String::from_utf8(bytes)
                .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()),
        ))
    }

    pub fn pid(&self, run: &Run) -> i32 {
        *self.pid.get_or_init(|| {
            // Probing is cheaper than reading the status, and most callers lead their process.
            let leads = reins_sys::signal::send_to_thread(self.tid, self.tid, 0).is_ok();
            let from_status = || self.status(run).ok()?.number("Tgid", 10);
            if leads { self.tid } else { from_status().map_or(self.tid, |pid| pid as i32) }
        })
    }

    pub fn program(&self, run: &Run) -> &Path {
        self.program.get_or_init(|| self.link(run, "exe").unwrap_or_default())
    }

    /// Opens one of its entries in `/proc`.
    pub fn open(&self, run: &Run, entry: &str, flags: OFlags) -> Result<OwnedFd> {
        rustix::fs::openat(
            &run.proc,
            format!("{}/{entry}", self.tid),
            flags | OFlags::CLOEXEC,
            Mode::empty(),
        )
    }

    pub fn link(&self, run: &Run, entry: &str) -> Result<PathBuf> {
        let text = rustix::fs::readlinkat(&run.proc, format!("{}/{entry}", self.tid), Vec::new())?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// A copy of one of its descriptors, sharing the offset and flags.
    pub fn descriptor(&self, run: &Run, number: i32) -> Result<OwnedFd> {
        const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        let pidfd = self.pidfd.get_or_init(|| {
            open(self.tid, THREAD).or_else(|_| open(self.pid(run), PidfdFlags::empty()))
        });
        match pidfd
            .as_ref()
            .map_err(|errno| *errno)
            .and_then(|pidfd| pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()))
        {
            Err(Errno::NOSYS | Errno::PERM) => run.transport.borrow(self.tid, number),
            other => other,
        }
    }

    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        match buffer.is_empty()
            || reins_sys::memory::read(self.tid, address, buffer)? == buffer.len()
        {
            true => Ok(()),
            false => Err(Errno::FAULT),
        }
    }

    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn read_array<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// Reads `N` machine words.
    pub fn read_words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read_into(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// Reads an array of `iovec`.
    pub fn read_spans(&self, address: u64, count: u64) -> Result<Spans> {
        const MOST_SPANS: u64 = 1024;
        let bytes = self.read(
            address,
            16 * (count <= MOST_SPANS).then_some(count).ok_or(Errno::INVAL)? as usize,
        )?;
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        words
            .chunks(2)
            .map(|span| (span[1] as i64 >= 0).then_some((span[0], span[1])).ok_or(Errno::INVAL))
            .collect()
    }

    /// Reads a C string of fewer than `limit` bytes.
    pub fn read_string(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        // Most strings are short, and the page after one may not be mapped.
        let (mut text, mut step) = (Vec::new(), 256);
        while text.len() < limit {
            let (start, at) =
                (text.len(), address.checked_add(text.len() as u64).ok_or(Errno::FAULT)?);
            text.resize(limit.min(start + step.min(PAGE - at as usize % PAGE)), 0);
            self.read_into(at, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + end);
                return Ok(text);
            }
            step = PAGE;
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        (reins_sys::memory::write(self.tid, address, bytes)? == bytes.len())
            .then_some(())
            .ok_or(Errno::FAULT)
    }

    pub fn raise(&self, run: &Run, signal: i32) {
        let _ = reins_sys::signal::send_to_thread(self.pid(run), self.tid, signal);
    }
}
