//! The far end, which starts the command and is its parent.

mod streams;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use reins_sys::{LogError, signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, WaitOptions, getpid, setpgid, waitpid};
use rustix::termios::{self, LocalModes};

use self::streams::{Inner, Outer};
use crate::frame::{self, Frame, MAX_DATA_BYTES, Receiver, Sender};
use crate::messages::{STDERR, STDIN, Start, ToClient, ToServer};

/// The argument that makes the reins program call [`serve`].
pub const SERVER_FLAG: &str = "--serve-session";

const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;
/// How much is still read once the command has ended. What it left behind may write for ever.
const MAX_LAST_READS: usize = 32;

/// Serves one [`Client`](crate::Client), whose connection is standard input. The command gets this
/// process's environment and directory. The process must have one thread, and should then exit.
pub fn serve() -> io::Result<()> {
    let (mut receiver, sender) = frame::split(rustix::stdio::stdin().try_clone_to_owned()?)?;
    let start: Start = receiver.message()?;
    rustix::process::setsid()?;
    let (outer, inner) = streams::open(start.terminal.as_ref())?;
    // The child takes this in its copy of the memory, and so closes the outer ends.
    let mut outer = Some(outer);
    let command = reins_sys::process::fork(|| {
        outer = None;
        run_command(&start, &inner)
    })?;
    drop(inner);
    let Outer { terminal, input, outputs } = outer.ok_or(io::ErrorKind::NotFound)?;

    let session = Arc::new(Session { sender, command, terminal, is_closed: Default::default() });
    let (chunks, pending_input) = mpsc::channel();
    let this = session.clone();
    std::thread::spawn(move || this.write_input(input, &pending_input));
    let this = session.clone();
    std::thread::spawn(move || this.obey(receiver, chunks));

    let (has_ended, announce_end) = io::pipe()?;
    let status = std::thread::scope(|scope| {
        for (number, output) in outputs {
            let session = &session;
            let has_ended = &has_ended;
            scope.spawn(move || {
                session.send_output(number, &output, has_ended).log_error("send output")
            });
        }
        let status = session.wait();
        drop(announce_end);
        status
    })?;
    session.sender.message(&ToClient::Ended(status))
}

/// Becomes the command. Returns a shell's status if that fails.
fn run_command(start: &Start, inner: &Inner) -> i32 {
    // The server leads the session, since the kernel discards Ctrl-Z for a leader's group.
    setpgid(None, None).log_error("start a process group");
    if let Some(terminal) = &inner.terminal {
        signal::ignore(libc::SIGTTOU);
        termios::tcsetpgrp(terminal, getpid()).log_error("enter the foreground");
        signal::set_default(libc::SIGTTOU);
    }
    inner.use_as_standard_streams().log_error("set the standard streams");

    let shell = [std::env::var_os("SHELL").unwrap_or_else(|| OsString::from("/bin/sh"))];
    let words = if start.command.is_empty() { &shell[..] } else { &start.command };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if let Some(kind) = start.terminal.as_ref().and_then(|terminal| terminal.kind.as_ref()) {
        command.env("TERM", kind);
    }
    let error = command.exec();
    let line = format!("reins: cannot run {}: {error}\n", words[0].display());
    io::stderr().write_all(line.as_bytes()).log_error("report a failure");
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }
}

struct Session {
    sender: Sender,
    command: Pid,
    terminal: Option<OwnedFd>,
    /// For each standard stream, whether the client can no longer pass it on.
    is_closed: [AtomicBool; 3],
}

impl Session {
    fn wait(&self) -> io::Result<u8> {
        loop {
            let waited = retry_on_intr(|| waitpid(Some(self.command), WaitOptions::UNTRACED))?;
            let Some((_, status)) = waited else { continue };
            if let Some(code) = status.exit_status() {
                return Ok(code as u8);
            }
            if let Some(signal) = status.terminating_signal() {
                return Ok(128 + signal as u8);
            }
            self.sender.message(&ToClient::Stopped)?;
        }
    }

    fn obey(&self, mut receiver: Receiver, chunks: mpsc::Sender<Vec<u8>>) {
        let command = self.command.as_raw_nonzero().get();
        let mut chunks = Some(chunks);
        while let Ok(frame) = receiver.frame() {
            match frame {
                Frame::Data(number, bytes) => {
                    if let (STDIN, Some(chunks)) = (number, &chunks) {
                        chunks.send(bytes).log_error("queue input");
                    }
                }
                Frame::Message(ToServer::EndOfInput) => chunks = None,
                Frame::Message(ToServer::Closed(number)) => {
                    if let Some(is_closed) = self.is_closed.get(number as usize) {
                        is_closed.store(true, Ordering::Relaxed);
                    }
                }
                Frame::Message(ToServer::Signal(number)) => send_signal(command, number),
                Frame::Message(ToServer::SignalGroup(number)) => send_signal(-command, number),
                Frame::Message(ToServer::Resize(size)) => {
                    if let Some(terminal) = &self.terminal {
                        termios::tcsetwinsize(terminal, size.into()).log_error("resize a terminal");
                    }
                }
                Frame::Message(ToServer::Tell(line)) => self.tell(&line),
            }
        }
        // The client is gone, as when a terminal is closed.
        send_signal(-command, libc::SIGHUP);
        send_signal(-command, libc::SIGCONT);
    }

    fn tell(&self, line: &str) {
        let modes = self.terminal.as_ref().and_then(|terminal| termios::tcgetattr(terminal).ok());
        if modes.is_some_and(|modes| modes.local_modes.contains(LocalModes::ICANON)) {
            self.sender.data(STDERR, format!("{line}\r\n").as_bytes()).log_error("send a line");
        }
    }

    fn write_input(&self, mut input: File, chunks: &mpsc::Receiver<Vec<u8>>) {
        for chunk in chunks {
            let written = input.write_all(&chunk);
            if written.and_then(|()| self.sender.message(&ToClient::InputTaken)).is_err() {
                return;
            }
        }
    }

    fn send_output(&self, number: u32, output: &File, has_ended: &PipeReader) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATA_BYTES];
        let mut last_reads = 0;
        while last_reads < MAX_LAST_READS
            && !self.is_closed[number as usize].load(Ordering::Relaxed)
        {
            let mut ready =
                [PollFd::new(has_ended, PollFlags::IN), PollFd::new(output, PollFlags::IN)];
            retry_on_intr(|| poll(&mut ready, None))?;
            let [is_last, is_readable] = ready.map(|source| !source.revents().is_empty());
            if !is_readable {
                break;
            }
            match retry_on_intr(|| rustix::io::read(output, &mut buffer[..])) {
                // A terminal that everyone has closed gives EIO.
                Ok(0) | Err(Errno::IO) => break,
                count => self.sender.data(number, &buffer[..count?])?,
            }
            last_reads += usize::from(is_last);
        }
        Ok(())
    }
}

fn send_signal(target: i32, number: i32) {
    signal::send(target, number).log_error("signal the command");
}
