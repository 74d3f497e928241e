//! The thread that made a call: its memory, descriptors and status.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use reins_model::Principal;
use reins_sys::LogError;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::state::Context;

pub const PAGE: usize = 4096;
/// Far too short for the kernel to run through its thread ids and hand this one out again.
const CACHE_LIFETIME: Duration = Duration::from_millis(50);
/// Node.js makes its calls from five threads in turn.
const MAX_CACHED: usize = 8;

/// The addresses and lengths of buffers in a caller's memory, as in an array of `iovec`.
pub type Spans = Vec<(u64, u64)>;

/// A thread, with what has been looked up about it so far.
pub struct Caller {
    pub tid: i32,
    pub umask: Cell<Option<KnownUmask>>,
    pub principal: RefCell<Option<Arc<Principal>>>,
    cached_at: Instant,
    execs: u64,
    pid: OnceCell<i32>,
    program: OnceCell<PathBuf>,
    pidfd: OnceCell<Result<OwnedFd>>,
    status: OnceCell<Result<OwnedFd>>,
    latest_base: Cell<Option<Base>>,
}

/// The descriptor, or `AT_FDCWD`, that a relative path starts from.
struct Base {
    number: i32,
    /// Its link in `/proc`, which always says where it leads now.
    link: Option<OwnedFd>,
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
        let unblocked = !mask("SigBlk");
        let shared = if is_first { mask("ShdPnd") } else { 0 };
        (mask("SigPnd") & unblocked, shared & unblocked)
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
        // Another thread may be about to take a shared one. If none has by the next look, it is
        // ours.
        let lingering = shared & std::mem::replace(&mut self.shared_before, shared);
        own != 0 || lingering != 0 || shared != 0 && status.number("Threads", 10) == Some(1)
    }
}

impl Caller {
    /// Most calls come from a thread that this worker has just served.
    pub fn find(context: &Context, tid: i32) -> Rc<Self> {
        thread_local!(static RECENT: RefCell<Vec<Rc<Caller>>> = const { RefCell::new(Vec::new()) });
        let now = Instant::now();
        let execs = context.execs.load(Ordering::Relaxed);
        RECENT.with_borrow_mut(|recent| {
            recent
                .retain(|caller| caller.execs == execs && now - caller.cached_at < CACHE_LIFETIME);
            if let Some(caller) = recent.iter().find(|caller| caller.tid == tid) {
                return caller.clone();
            }
            let caller = Rc::new(Self {
                tid,
                umask: Cell::new(None),
                principal: RefCell::new(None),
                cached_at: now,
                execs,
                pid: OnceCell::new(),
                program: OnceCell::new(),
                pidfd: OnceCell::new(),
                status: OnceCell::new(),
                latest_base: Cell::new(None),
            });
            recent.truncate(MAX_CACHED - 1);
            recent.insert(0, caller.clone());
            caller
        })
    }

    pub fn status(&self, context: &Context) -> Result<Status> {
        let file = self
            .status
            .get_or_init(|| self.open(context, "status", OFlags::RDONLY))
            .as_ref()
            .map_err(|errno| *errno)?;
        let mut bytes = Vec::with_capacity(PAGE);
        // A long list of groups can push the rest past any fixed size.
        while rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), 0)?
            == bytes.capacity()
        {
            bytes = Vec::with_capacity(bytes.capacity() * 4);
        }
        Ok(Status(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn pid(&self, context: &Context) -> i32 {
        *self.pid.get_or_init(|| {
            // Probing is cheaper than reading the status, and most callers lead their process.
            if reins_sys::signal::send_to_thread(self.tid, self.tid, 0).is_ok() {
                return self.tid;
            }
            let leader = self.status(context).ok().and_then(|status| status.number("Tgid", 10));
            leader.map_or(self.tid, |pid| pid as i32)
        })
    }

    pub fn program(&self, context: &Context) -> &Path {
        self.program.get_or_init(|| self.link(context, "exe").unwrap_or_default())
    }

    /// Opens one of its entries in `/proc`.
    pub fn open(&self, context: &Context, entry: &str, flags: OFlags) -> Result<OwnedFd> {
        rustix::fs::openat(
            &context.proc,
            format!("{}/{entry}", self.tid),
            flags | OFlags::CLOEXEC,
            Mode::empty(),
        )
    }

    pub fn link(&self, context: &Context, entry: &str) -> Result<PathBuf> {
        let text =
            rustix::fs::readlinkat(&context.proc, format!("{}/{entry}", self.tid), Vec::new())?;
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// Where a descriptor or `AT_FDCWD` leads. Looking the link up costs as much as reading it, so
    /// one that is used twice in a row is kept open.
    pub fn base_path(&self, context: &Context, number: i32) -> Result<PathBuf> {
        let entry = || if number == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{number}") };
        let Some(base) = self.latest_base.take().filter(|base| base.number == number) else {
            self.latest_base.set(Some(Base { number, link: None }));
            return self.link(context, &entry());
        };
        let link = match base.link {
            Some(link) => link,
            None => self.open(context, &entry(), OFlags::PATH | OFlags::NOFOLLOW)?,
        };
        let text = rustix::fs::readlinkat(&link, c"", Vec::new())?;
        self.latest_base.set(Some(Base { number, link: Some(link) }));
        Ok(OsString::from_vec(text.into_bytes()).into())
    }

    /// A copy of one of its descriptors, sharing the offset and flags.
    pub fn descriptor(&self, context: &Context, number: i32) -> Result<OwnedFd> {
        const THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
        let pidfd = self.pidfd.get_or_init(|| {
            open(self.tid, THREAD).or_else(|_| open(self.pid(context), PidfdFlags::empty()))
        });
        let copied = match pidfd {
            Ok(pidfd) => pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()),
            Err(errno) => Err(*errno),
        };
        match copied {
            Err(Errno::NOSYS | Errno::PERM) => context.backend.copy_fd(self.tid, number),
            other => other,
        }
    }

    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        if !buffer.is_empty() && reins_sys::memory::read(self.tid, address, buffer)? < buffer.len()
        {
            return Err(Errno::FAULT);
        }
        Ok(())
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
        const IOV_MAX: u64 = 1024;
        if count > IOV_MAX {
            return Err(Errno::INVAL);
        }
        let bytes = self.read(address, count as usize * size_of::<libc::iovec>())?;
        let mut spans = Spans::new();
        for iovec in bytes.as_chunks::<8>().0.as_chunks::<2>().0 {
            let [base, length] = iovec.map(u64::from_ne_bytes);
            if (length as i64) < 0 {
                return Err(Errno::INVAL);
            }
            spans.push((base, length));
        }
        Ok(spans)
    }

    /// Reads a C string of fewer than `limit` bytes.
    pub fn read_string(&self, address: u64, limit: usize) -> Result<Vec<u8>> {
        // Most strings are short, and the page after one may not be mapped.
        let mut text = Vec::new();
        let mut step = 256;
        while text.len() < limit {
            let start = text.len();
            let at = address.checked_add(text.len() as u64).ok_or(Errno::FAULT)?;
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
        if reins_sys::memory::write(self.tid, address, bytes)? < bytes.len() {
            return Err(Errno::FAULT);
        }
        Ok(())
    }

    pub fn raise(&self, context: &Context, signal: i32) {
        reins_sys::signal::send_to_thread(self.pid(context), self.tid, signal)
            .log_error("signal a caller");
    }
}

/// A thread's umask, and the count of calls up to which it holds.
#[derive(Clone, Copy)]
pub struct KnownUmask {
    pub mask: Mode,
    pub calls: u64,
}
