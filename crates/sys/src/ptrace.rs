//! Tracing. Every function must be called from the thread that called [`seize`].

use rustix::io::Result;

use crate::{LogError, checked};

const CONT: u32 = 7;
const SYSCALL: u32 = 24;
const GET_EVENT: u32 = 0x4201;
const GET_REGISTERS: u32 = 0x4204;
const SET_REGISTERS: u32 = 0x4205;
const SEIZE: u32 = 0x4206;
const INTERRUPT: u32 = 0x4207;
const LISTEN: u32 = 0x4208;
const GET_MASK: u32 = 0x420a;
const SET_MASK: u32 = 0x420b;
const GET_CALL: u32 = 0x420e;
const GENERAL_REGISTERS: usize = 1;

/// Where things are among the general registers.
#[cfg(target_arch = "x86_64")]
mod layout {
    pub const COUNT: usize = 27;
    pub const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
    pub const RESULT: usize = 10;
    /// Where the instruction takes a call's number from, and where a tracer finds it.
    pub const NUMBER_GIVEN: usize = 10;
    pub const NUMBER_SEEN: usize = 15;
    pub const COUNTER: usize = 16;
    pub const INSTRUCTION_SIZE: u64 = 2;
}

#[cfg(target_arch = "aarch64")]
mod layout {
    pub const COUNT: usize = 34;
    pub const ARGUMENTS: [usize; 6] = [0, 1, 2, 3, 4, 5];
    pub const RESULT: usize = 0;
    pub const NUMBER_GIVEN: usize = 8;
    pub const NUMBER_SEEN: usize = 8;
    pub const COUNTER: usize = 32;
    pub const INSTRUCTION_SIZE: u64 = 4;
}

/// # Safety
/// Whichever of `address` and `data` the request takes as a pointer must be valid for it.
unsafe fn request(request: u32, tid: i32, address: usize, data: usize) -> Result<()> {
    // SAFETY: the caller vouches for the pointers.
    checked(unsafe {
        libc::syscall(libc::SYS_ptrace, u64::from(request), i64::from(tid), address, data)
    })
    .map(drop)
}

fn plain(kind: u32, tid: i32, data: usize) -> Result<()> {
    // SAFETY: this is only used for requests that take no pointer.
    unsafe { request(kind, tid, 0, data) }
}

/// Traces a process and all that it starts, which die with the tracer.
pub fn seize(pid: i32) -> Result<()> {
    let options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_EXITKILL;
    plain(SEIZE, pid, options as usize)
}

/// Lets a thread go on until its next event, with a signal or 0.
pub fn resume_freely(tid: i32, signal: i32) -> Result<()> {
    plain(CONT, tid, signal as usize)
}

/// Like [`resume_freely`], but the thread also stops at the next entry to or exit from a call.
pub fn resume_to_next_call(tid: i32, signal: i32) -> Result<()> {
    plain(SYSCALL, tid, signal as usize)
}

/// Leaves a thread stopped with its process, until that is continued.
pub fn listen(tid: i32) -> Result<()> {
    plain(LISTEN, tid, 0)
}

/// Makes a thread look at its signals and stop before it next runs its own code.
pub fn interrupt(tid: i32) -> Result<()> {
    plain(INTERRUPT, tid, 0)
}

/// Blocks exactly these signals in a stopped thread, and returns those that it blocked before.
pub fn swap_mask(tid: i32, mask: u64) -> Result<u64> {
    let mut before = 0u64;
    // SAFETY: each request is given a mask of the stated size.
    unsafe {
        request(GET_MASK, tid, size_of::<u64>(), &raw mut before as usize)?;
        request(SET_MASK, tid, size_of::<u64>(), &raw const mask as usize).map(|()| before)
    }
}

/// Whether a thread at [`Stop::Call`] is at the start of it. Needs Linux 5.3.
pub fn is_entering(tid: i32) -> Result<bool> {
    let mut kind = 0u8;
    // SAFETY: the kernel writes no more than the one byte that it is told of.
    unsafe { request(GET_CALL, tid, 1, &raw mut kind as usize) }.map(|()| kind == 1)
}

/// Why a traced thread needs its tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It has ended.
    Gone,
    /// The filter trapped its call.
    Trapped,
    /// It is at either end of a call.
    Call,
    /// It started this thread or process.
    Started(i32),
    /// It runs a new program, and had this id before.
    Executed(i32),
    /// Its process is stopping.
    WithGroup,
    /// It is new, was interrupted, or its process was continued.
    Paused,
    /// It is about to get this signal.
    Signal(i32),
}

/// Waits for the next stop of any traced thread.
pub fn wait_for_stop() -> Result<(i32, Stop)> {
    wait_with(0)?.ok_or(rustix::io::Errno::SRCH)
}

/// The next stop of any traced thread, if there is one already.
pub fn try_wait() -> Result<Option<(i32, Stop)>> {
    wait_with(libc::WNOHANG)
}

fn wait_with(flags: i32) -> Result<Option<(i32, Stop)>> {
    let mut status = 0;
    let flags = flags | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: the call writes one `int`.
    let tid =
        rustix::io::retry_on_intr(|| checked(unsafe { libc::waitpid(-1, &mut status, flags) }))?
            as i32;
    let message = || {
        let mut message = 0u64;
        // SAFETY: the request writes one word.
        unsafe { request(GET_EVENT, tid, 0, &raw mut message as usize) }
            .log_error("read a ptrace event");
        message as i32
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if tid == 0 => return Ok(None),
        _ if !libc::WIFSTOPPED(status) => Stop::Gone,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Call,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Trapped,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Executed(message()),
        (libc::PTRACE_EVENT_FORK..=libc::PTRACE_EVENT_CLONE, _) => Stop::Started(message()),
        (_, libc::SIGTRAP) => Stop::Paused,
        _ => Stop::WithGroup,
    };
    Ok(Some((tid, stop)))
}

/// The registers of a thread that is stopped in a call.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    words: [u64; layout::COUNT],
    /// The call that the kernel takes to be in progress, or -1.
    number: i32,
}

fn transfer<T: Copy>(kind: u32, tid: i32, set: usize, registers: &mut [T]) -> Result<()> {
    let mut span =
        libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(registers) };
    // SAFETY: the kernel stays within `span`, and this is only used for integers.
    unsafe { request(kind, tid, set, &raw mut span as usize) }
}

impl Registers {
    /// Reads the registers of a stopped thread.
    pub fn of(tid: i32) -> Result<Self> {
        let mut words = [0; layout::COUNT];
        transfer(GET_REGISTERS, tid, GENERAL_REGISTERS, &mut words)?;
        Ok(Self { words, number: words[layout::NUMBER_SEEN] as i32 })
    }

    /// Writes these registers to a stopped thread.
    pub fn set(mut self, tid: i32) -> Result<()> {
        if cfg!(target_arch = "aarch64") {
            const CALL_NUMBER: usize = 0x404;
            transfer(SET_REGISTERS, tid, CALL_NUMBER, &mut [self.number])?;
        } else {
            self.words[layout::NUMBER_SEEN] = i64::from(self.number) as u64;
        }
        transfer(SET_REGISTERS, tid, GENERAL_REGISTERS, &mut self.words)
    }

    /// The call's number.
    pub fn number(&self) -> u32 {
        self.number as u32
    }

    /// The call's arguments. Valid at its entry.
    pub fn arguments(&self) -> [u64; 6] {
        layout::ARGUMENTS.map(|index| self.words[index])
    }

    /// The call's result. Valid at its exit.
    pub fn result(&self) -> i64 {
        self.words[layout::RESULT] as i64
    }

    /// With another call in its place.
    pub fn calling(mut self, number: u32, arguments: [u64; 6]) -> Self {
        for (index, word) in layout::ARGUMENTS.into_iter().zip(arguments) {
            self.words[index] = word;
        }
        Self { number: number as i32, ..self }
    }

    /// With this result.
    pub fn returning(mut self, result: i64) -> Self {
        self.words[layout::RESULT] = result as u64;
        self
    }

    /// With no call in progress, which skips one that is about to start.
    pub fn skipped(self) -> Self {
        Self { number: -1, ..self }
    }

    /// As they were just before the call's instruction.
    pub fn rewound(mut self) -> Self {
        self.words[layout::COUNTER] =
            self.words[layout::COUNTER].wrapping_sub(layout::INSTRUCTION_SIZE);
        self.words[layout::NUMBER_GIVEN] = self.number as u64;
        self.skipped()
    }
}
