//! The socket over which descriptors pass between the supervisor and the run. Every process of
//! the run has it under one number, and the tracer uses it for one thread at a time.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use reins_sys::LogError;
use rustix::io::{self, Errno, FdFlags, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Resource, getrlimit};

/// The descriptor number of the run's end, above those that programs choose.
const PREFERRED_NUMBER: u64 = 1023;

pub struct Channel {
    supervisor_end: OwnedFd,
    run_end: OwnedFd,
}

impl Channel {
    pub fn new() -> Result<Self> {
        let (supervisor_end, run_end) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let number = getrlimit(Resource::Nofile)
            .current
            .map_or(PREFERRED_NUMBER, |limit| PREFERRED_NUMBER.min(limit - 1));
        Ok(Self { supervisor_end, run_end: io::fcntl_dupfd_cloexec(run_end, number as i32)? })
    }

    pub fn number(&self) -> i32 {
        self.run_end.as_raw_fd()
    }

    /// In the command, before its filter: keeps the run's end open across `exec`.
    pub fn keep(&self) -> Result<()> {
        io::fcntl_setfd(&self.run_end, FdFlags::empty())
    }

    /// In the command: waits for [`Channel::send`], which says that it is traced.
    pub fn await_tracer(&self) {
        // This fails only if the supervisor has died, and then every trapped call fails too.
        io::retry_on_intr(|| io::read(&self.run_end, &mut [0])).ok();
    }

    pub(super) fn send(&self, files: &[BorrowedFd<'_>]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        net::sendmsg(
            &self.supervisor_end,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        )
        .map(drop)
    }

    pub(super) fn receive(&self) -> Result<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        net::recvmsg(
            &self.supervisor_end,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC,
        )?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        file.ok_or(Errno::BADF)
    }

    /// Drops what a failed exchange has left on its way.
    pub(super) fn clear(&self) {
        for end in [&self.supervisor_end, &self.run_end] {
            net::recv(end, &mut [0], RecvFlags::DONTWAIT).log_error("find a stale descriptor");
        }
    }
}
