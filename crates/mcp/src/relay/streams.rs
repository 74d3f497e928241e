//! A relay's descriptors. The client's are shared with it, and may be set not to block.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

/// The four ends between which a relay stands.
pub struct Streams {
    /// What the client writes.
    pub from_client: OwnedFd,
    /// What the client reads.
    pub to_client: OwnedFd,
    /// The pipe that the server writes to.
    pub from_server: OwnedFd,
    /// The pipe that the server reads.
    pub to_server: OwnedFd,
}

/// What the client writes. It ends early if the server does, so that the client's writes then fail.
pub struct ClientInput {
    pub input: OwnedFd,
    pub from_server: OwnedFd,
}

impl Read for ClientInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut sources = [
                PollFd::new(&self.input, PollFlags::IN),
                PollFd::new(&self.from_server, PollFlags::empty()),
            ];
            retry_on_intr(|| poll(&mut sources, None))?;
            if sources[0].revents().is_empty() {
                return Ok(0);
            }
            match rustix::io::read(&self.input, &mut *buffer) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

/// Where several threads write whole lines.
pub struct LineWriter {
    output: OwnedFd,
    turn: Mutex<()>,
}

impl LineWriter {
    pub fn new(output: OwnedFd) -> Self {
        Self { output, turn: Mutex::new(()) }
    }

    pub fn write_line(&self, line: &[u8]) -> io::Result<()> {
        let _turn = self.turn.lock();
        write_line(self.output.as_fd(), line)
    }

    /// Whether anyone could still read what is written.
    pub fn has_reader(&self) -> bool {
        let mut state = [PollFd::new(&self.output, PollFlags::empty())];
        poll(&mut state, Some(&Timespec::default())) != Ok(1)
    }
}

/// Adds the line feed, if the line has none.
pub fn write_line(output: BorrowedFd<'_>, line: &[u8]) -> io::Result<()> {
    let line = [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
    let mut rest = line.as_slice();
    while !rest.is_empty() {
        match rustix::io::write(output, rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                retry_on_intr(|| poll(&mut [PollFd::new(&output, PollFlags::OUT)], None))?;
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
