//! Signals as input to an event loop, and as a way to wake one thread from a blocked call.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Result;

use crate::{LogError, checked, new_descriptor};

/// Ignored by default, and never forwarded, so it is free for waking threads.
const WAKE: i32 = libc::SIGURG;

/// A set of blocked signals.
#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    /// The set of just these signals.
    pub fn of(signals: &[i32]) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and `sigaddset` rejects a bad number.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for &signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    fn apply(&self, how: i32) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Blocks these in this thread and those it starts, and returns what was blocked before.
    pub fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Lets these through to this thread.
    pub fn unblock(&self) {
        self.apply(libc::SIG_UNBLOCK);
    }

    /// Blocks exactly these.
    pub fn restore(&self) {
        self.apply(libc::SIG_SETMASK);
    }
}

/// One signal taken from a [`SignalFd`].
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// The signal's number.
    pub signal: i32,
    /// Whether the kernel raised it, as it does for a terminal's keys.
    pub from_kernel: bool,
}

/// A descriptor that is readable while one of a set of blocked signals is pending.
pub struct SignalFd(OwnedFd);

impl SignalFd {
    /// Starts collecting these signals, which must be blocked.
    pub fn new(signals: &Mask) -> Result<Self> {
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised, and -1 asks for a new descriptor.
        unsafe { new_descriptor(libc::signalfd(-1, &signals.0, flags)) }.map(Self)
    }

    /// Takes the next pending signal.
    pub fn take(&self) -> Option<Received> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        let field =
            |at: usize| i32::from_ne_bytes([info[at], info[at + 1], info[at + 2], info[at + 3]]);
        Some(Received { signal: field(0), from_kernel: field(8) > 0 })
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives a signal its default effect, and returns whether it was ignored before.
pub fn set_default(signal: i32) -> bool {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN }
}

/// Discards a signal from now on.
pub fn ignore(signal: i32) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Makes [`wake`] fail a thread's blocked call with `EINTR`.
pub fn enable_waking() {
    extern "C" fn do_nothing(_: i32) {}
    // SAFETY: all zeroes is a valid `sigaction`, and an empty handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = do_nothing as extern "C" fn(i32) as usize;
        libc::sigaction(WAKE, &action, std::ptr::null_mut());
    }
    Mask::of(&[WAKE]).unblock();
}

/// Interrupts the call that one of this process's threads is blocked in.
pub fn wake(tid: i32) {
    send_to_thread(std::process::id() as i32, tid, WAKE).log_error("wake a thread");
}

/// Signals one thread.
pub fn send_to_thread(pid: i32, tid: i32, signal: i32) -> Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) }).map(drop)
}

/// Signals a process, or a group if `pid` is negative. Any number will do, 0 included.
pub fn send(pid: i32, signal: i32) -> Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::kill(pid, signal) }).map(drop)
}
