//! Makes a thread that is stopped at the start of a call perform other calls first, or instead.

use std::os::fd::{AsFd, OwnedFd};

use linux_raw_sys::general::{
    __NR_close, __NR_dup3, __NR_getpid, __NR_mmap, __NR_recvmsg, __NR_sendmsg,
};
use reins_sys::memory;
use reins_sys::ptrace::{self, Registers, Stop};
use rustix::io::{Errno, Result};

use super::tracer::Tracer;
use crate::backend::{Handover, RESTART};

/// The first word of the tracer's page, which tells that the program has not mapped over it.
const MARK: u64 = u64::from_ne_bytes(*b"reins.pg");
/// The offsets of what follows it: a message header, its one buffer and its one control message.
const HEADER: u64 = 8;
const SPAN: u64 = 64;
const CONTROL: u64 = 80;
const DESCRIPTOR: u64 = 96;
const BYTE: u64 = 104;

pub struct SyscallInjector<'a> {
    tracer: &'a mut Tracer,
    tid: i32,
    /// The registers at the start of the thread's own call.
    registers: Registers,
    /// Whether the thread is now at the end of an injected call.
    has_called: bool,
}

impl<'a> SyscallInjector<'a> {
    pub fn new(tracer: &'a mut Tracer, tid: i32) -> Result<Self> {
        Ok(Self { tracer, tid, registers: Registers::of(tid)?, has_called: false })
    }

    /// Rewinds the thread to the start of its own call. Signals are blocked meanwhile, so that none
    /// of its own code runs.
    pub fn return_to_call(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.has_called) {
            return Ok(());
        }
        self.registers.rewound().set(self.tid)?;
        let mask = ptrace::swap_mask(self.tid, u64::MAX)?;
        let mut signal = 0;
        let mut is_stopping = false;
        loop {
            self.tracer.resume(self.tid, std::mem::take(&mut signal))?;
            match self.tracer.wait_for(self.tid)? {
                Stop::Call | Stop::Trapped => break,
                Stop::Signal(unblockable) => signal = unblockable,
                _ => is_stopping = true,
            }
        }
        ptrace::swap_mask(self.tid, mask)?;
        // It joins the rest of its process once its call has ended.
        if is_stopping { ptrace::interrupt(self.tid) } else { Ok(()) }
    }

    /// Injects one call. It must not block, since every other thread's stops wait meanwhile.
    pub fn call(&mut self, number: u32, args: [u64; 6]) -> Result<i64> {
        self.return_to_call()?;
        self.registers.calling(number, args).set(self.tid)?;
        let mut signal = 0;
        loop {
            ptrace::resume_to_next_call(self.tid, signal)?;
            signal = match self.tracer.wait_for(self.tid)? {
                Stop::Call => break,
                // Resuming with 0 here would discard the signal.
                Stop::Signal(signal) => signal,
                _ => 0,
            };
        }
        self.has_called = true;
        match Registers::of(self.tid)?.result() {
            errno @ -4095..0 => Err(Errno::from_raw_os_error(-errno as i32)),
            value => Ok(value),
        }
    }

    /// Ends its own call with this result.
    pub fn finish(mut self, result: Result<i64>) -> Result<()> {
        let must_restart = result == Err(RESTART);
        // The kernel restarts only a call that it has made, and a filter would fail a skipped one.
        if !self.has_called && (must_restart || self.tracer.sees_every_call) {
            self.call(__NR_getpid, [0; 6])?;
        }
        let registers =
            self.registers.returning(result.unwrap_or_else(|errno| (-errno.raw_os_error()).into()));
        if must_restart {
            // Another thread may have taken the signal, and the program must never see this errno.
            registers.set(self.tid).and_then(|()| ptrace::interrupt(self.tid))?;
        } else {
            registers.skipped().set(self.tid)?;
        }
        self.tracer.resume(self.tid, 0)
    }

    fn word_at(&self, address: u64) -> Result<u64> {
        let mut word = [0; 8];
        memory::read(self.tid, address, &mut word).map(|_| u64::from_ne_bytes(word))
    }

    /// A page of the thread's memory for the arguments of injected calls. The space below the stack
    /// would not do: a Go program may have other data there.
    fn page(&mut self) -> Result<u64> {
        if let Some(&page) =
            self.tracer.pages.get(&self.tid).filter(|page| self.word_at(**page) == Ok(MARK))
        {
            return Ok(page);
        }
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page =
            self.call(__NR_mmap, [0, BYTE + 1, rights as u64, kind as u64, u64::MAX, 0])? as u64;
        self.tracer.pages.insert(self.tid, page);
        Ok(page)
    }

    /// Sends or receives a message with one descriptor, and returns the number that is in it then.
    fn exchange(&mut self, call: u32, number: i32, flags: i32) -> Result<i32> {
        let page = self.page()?;
        let header = [0, 0, page + SPAN, 1, page + CONTROL, BYTE - CONTROL, 0];
        let control = [
            20,
            libc::SOL_SOCKET as u64 | (libc::SCM_RIGHTS as u64) << 32,
            u64::from(number as u32),
        ];
        let words = [&[MARK][..], &header, &[page + BYTE, 1], &control].concat();
        memory::write(
            self.tid,
            page,
            &words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>(),
        )?;
        let channel = self.tracer.channel.number() as u64;
        let flags = (flags | libc::MSG_DONTWAIT) as u64;
        self.call(call, [channel, page + HEADER, flags, 0, 0, 0])?;
        self.word_at(page + DESCRIPTOR).map(|word| word as i32)
    }

    /// Gives the thread a descriptor, and returns the number that it has there.
    pub fn install_fd(&mut self, handover: Handover) -> Result<i64> {
        let Handover { file, close_on_exec, created, .. } = handover;
        self.tracer.channel.send(&[file.as_fd()])?;
        drop(file);
        let flags = if close_on_exec { libc::MSG_CMSG_CLOEXEC } else { 0 };
        let installed = match self.exchange(__NR_recvmsg, -1, flags) {
            Ok(-1) => Err(Errno::MFILE),
            other => other.map(i64::from).inspect_err(|_| self.tracer.channel.clear()),
        };
        if let Some(created) = created {
            created.remove_if_refused(installed);
        }
        installed
    }

    /// Puts `file` in the place of one of the thread's open descriptors.
    pub fn replace_fd(&mut self, number: i32, file: OwnedFd) -> Result<()> {
        let handover =
            Handover { file, close_on_exec: true, must_close_first: false, created: None };
        let installed = self.install_fd(handover)? as u64;
        let replaced = self.call(__NR_dup3, [installed, number as u64, 0, 0, 0, 0]);
        self.call(__NR_close, [installed, 0, 0, 0, 0, 0])?;
        replaced.map(drop)
    }

    /// Takes a copy of one of the thread's descriptors.
    pub fn copy_fd(&mut self, number: i32) -> Result<OwnedFd> {
        let copied = self
            .exchange(__NR_sendmsg, number, libc::MSG_NOSIGNAL)
            .and_then(|_| self.tracer.channel.receive());
        copied.inspect_err(|_| self.tracer.channel.clear())
    }
}
