//! The command's standard streams: a terminal where the client has one, and pipes elsewhere.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::pty::{OpenptFlags, openpt, unlockpt};
use rustix::stdio;
use rustix::termios::{self, InputModes, OptionalActions, OutputModes};

use crate::messages::{STDERR, STDOUT, Terminal};

/// The server's ends.
pub struct Outer {
    pub terminal: Option<OwnedFd>,
    pub input: File,
    pub outputs: Vec<(u32, File)>,
}

/// The command's ends.
pub struct Inner {
    pub terminal: Option<OwnedFd>,
    stdin: OwnedFd,
    stdout: OwnedFd,
    stderr: OwnedFd,
}

impl Inner {
    pub fn use_as_standard_streams(&self) -> rustix::io::Result<()> {
        stdio::dup2_stdin(&self.stdin)?;
        stdio::dup2_stdout(&self.stdout)?;
        stdio::dup2_stderr(&self.stderr)
    }
}

/// The caller must lead a session, which gets the terminal.
pub fn open(wanted: Option<&Terminal>) -> io::Result<(Outer, Inner)> {
    let (stdin, input) = pipe()?;
    let (output, stdout) = pipe()?;
    let (errors, stderr) = pipe()?;
    let outputs = vec![(STDOUT, output.into()), (STDERR, errors.into())];
    let mut outer = Outer { terminal: None, input: input.into(), outputs };
    let mut inner = Inner { terminal: None, stdin, stdout, stderr };
    let Some(wanted) = wanted else { return Ok((outer, inner)) };

    let (leader, follower) = open_terminal(wanted)?;
    outer.outputs[0].1 = leader.try_clone()?.into();
    inner.stdout = follower.try_clone()?;
    if wanted.is_stdin {
        outer.input = leader.try_clone()?.into();
        inner.stdin = follower.try_clone()?;
    }
    if wanted.is_stderr {
        outer.outputs.pop();
        inner.stderr = follower.try_clone()?;
    }
    outer.terminal = Some(leader);
    inner.terminal = Some(follower);
    Ok((outer, inner))
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

fn open_terminal(wanted: &Terminal) -> io::Result<(OwnedFd, OwnedFd)> {
    let leader = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&leader)?;
    termios::tcsetwinsize(&leader, wanted.size.into())?;
    let follower = reins_sys::file::open_pty_peer(leader.as_fd(), libc::O_RDWR)?;
    rustix::process::ioctl_tiocsctty(&follower)?;
    let mut modes = termios::tcgetattr(&follower)?;
    modes.input_modes |= InputModes::IUTF8;
    if !wanted.is_stdin {
        // The client's terminal is not made raw, so it translates line ends itself.
        modes.output_modes -= OutputModes::OPOST;
    }
    termios::tcsetattr(&follower, OptionalActions::Now, &modes)?;
    Ok((leader, follower))
}
