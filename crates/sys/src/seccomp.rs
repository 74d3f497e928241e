//! Installing a filter, and answering the calls that it traps.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::Result;

use crate::{checked, new_descriptor};

const SET_FLAGS: u32 = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// One classic BPF instruction.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The operation.
    pub code: u16,
    /// How many instructions a true test skips.
    pub if_true: u8,
    /// How many instructions a false test skips.
    pub if_false: u8,
    /// The operand.
    pub operand: u32,
}

fn set_filter(program: &[Instruction], flags: libc::c_ulong) -> libc::c_long {
    let length = u16::try_from(program.len()).unwrap_or(0);
    let program = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut().cast() };
    // SAFETY: `Instruction` is laid out as `sock_filter`, and the kernel only reads `length` of
    // them.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) }
}

/// Without it, older kernels slow every filtered process with speculation barriers.
const FULL_SPEED: libc::c_ulong = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
const LISTENING: libc::c_ulong = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
    | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
    | FULL_SPEED;

/// Filters the calling thread.
pub fn install(program: &[Instruction]) -> Result<()> {
    checked(set_filter(program, FULL_SPEED)).or_else(|_| checked(set_filter(program, 0))).map(drop)
}

/// Filters the calling thread and returns the descriptor on which trapped calls arrive.
pub fn install_with_listener(program: &[Instruction]) -> Result<OwnedFd> {
    // SAFETY: with NEW_LISTENER the call returns a new descriptor.
    unsafe { new_descriptor(set_filter(program, LISTENING)) }
}

/// The same for kernels before 5.19, where a signal can interrupt a call that has been received.
pub fn install_with_interruptible_listener(program: &[Instruction]) -> Result<OwnedFd> {
    // SAFETY: with NEW_LISTENER the call returns a new descriptor.
    unsafe { new_descriptor(set_filter(program, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)) }
}

/// Whether [`install_with_listener`] is known here. It may still find the listener taken.
pub fn probe_listening() -> Result<()> {
    // SAFETY: the kernel checks the flags, then fails to read the null program.
    match checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, LISTENING, 0usize)
    }) {
        Err(rustix::io::Errno::FAULT) => Ok(()),
        other => other.map(drop),
    }
}

/// Whether a filter of this thread has a listener already. This one leaves a filter behind.
pub fn is_listener_taken() -> bool {
    let allow =
        [Instruction { code: 0x06, if_true: 0, if_false: 0, operand: libc::SECCOMP_RET_ALLOW }];
    checked(set_filter(&allow, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER))
        == Err(rustix::io::Errno::BUSY)
}

/// A trapped call, whose thread waits for an answer.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    /// What names this call to the [`Listener`].
    pub id: u64,
    /// The calling thread.
    pub tid: i32,
    /// The system call's number.
    pub number: u32,
    /// Its arguments.
    pub args: [u64; 6],
}

/// The supervisor's end of a filter.
#[derive(Debug)]
pub struct Listener(pub OwnedFd);

impl Listener {
    /// # Safety
    /// `T` must be the type that `request` takes.
    unsafe fn control<T>(&self, request: u32, argument: &mut T) -> Result<i64> {
        // SAFETY: the caller vouches for the type, and the reference for the memory.
        checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), request as _, std::ptr::from_mut(argument))
        })
    }

    /// Waits for the next trapped call.
    pub fn receive(&self) -> Result<Notification> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut raw = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: RECV takes a zeroed `seccomp_notif`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV as u32, &mut raw) }?;
        Ok(Notification {
            id: raw.id,
            tid: raw.pid as i32,
            number: raw.data.nr as u32,
            args: raw.data.args,
        })
    }

    fn send(&self, mut response: libc::seccomp_notif_resp) -> Result<()> {
        // SAFETY: SEND takes a `seccomp_notif_resp`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND as u32, &mut response) }.map(drop)
    }

    /// Ends the call with this result.
    pub fn answer(&self, id: u64, result: Result<i64>) -> Result<()> {
        let (val, error) =
            result.map_or_else(|errno| (0, -errno.raw_os_error()), |value| (value, 0));
        self.send(libc::seccomp_notif_resp { id, val, error, flags: 0 })
    }

    /// Lets the kernel carry out the call.
    pub fn resume(&self, id: u64) -> Result<()> {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp { id, val: 0, error: 0, flags })
    }

    /// Gives the caller a copy of `file`. With `answer`, its number also ends the call.
    pub fn give(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        close_on_exec: bool,
        answer: bool,
    ) -> Result<i64> {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: if answer { libc::SECCOMP_ADDFD_FLAG_SEND as u32 } else { 0 },
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: ADDFD takes a `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD as u32, &mut request) }
    }

    /// Gives the caller a copy of `file` under this number, as `dup2` would.
    pub fn give_as(&self, id: u64, file: BorrowedFd<'_>, number: i32) -> Result<()> {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: 0,
        };
        // SAFETY: ADDFD takes a `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD as u32, &mut request) }.map(drop)
    }

    /// Whether the call still waits for its answer.
    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: ID_VALID takes a `u64`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID as u32, &mut id) }.is_ok()
    }

    /// Whether caller and supervisor hand one CPU back and forth. Needs Linux 6.6.
    pub fn share_cpu(&self, share: bool) -> Result<()> {
        let flags = if share { SYNC_WAKE_UP } else { 0 };
        // SAFETY: SET_FLAGS takes its argument by value.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), SET_FLAGS as _, flags) }).map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The newest Landlock interface that the kernel offers, or 0 for none.
pub fn landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: asked for its version, the call reads no memory.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    abi.max(0) as i32
}
