//! The near end, which stands in for the command on this process's standard streams.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use reins_sys::LogError;
use reins_sys::signal::{self, Mask, Received, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

use crate::frame::{self, Frame, MAX_DATA_BYTES, Receiver, Sender};
use crate::messages::{STDERR, STDIN, STDOUT, Size, Start, Terminal, ToClient, ToServer};

#[rustfmt::skip]
const FORWARDED: [i32; 10] = [
    libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2,
    libc::SIGALRM, libc::SIGTSTP, libc::SIGCONT, libc::SIGWINCH,
];

/// The signals that are meant for the command.
pub struct Signals(SignalFd);

impl Signals {
    /// Starts to collect them. Call this before starting any thread.
    pub fn block() -> io::Result<Self> {
        let mask = Mask::of(&FORWARDED);
        mask.block();
        Ok(Self(SignalFd::new(&mask)?))
    }

    /// A pending signal that would end a process. For the time before there is a command.
    pub fn take_fatal(&self) -> Option<i32> {
        let pending = std::iter::from_fn(|| self.0.take());
        let is_harmless = |signal| matches!(signal, libc::SIGTSTP | libc::SIGCONT | libc::SIGWINCH);
        pending.map(|received| received.signal).find(|signal| !is_harmless(*signal))
    }

    fn wait(&self) -> Option<Received> {
        loop {
            if let Some(received) = self.0.take() {
                return Some(received);
            }
            wait_until(self.0.as_fd(), PollFlags::IN).ok()?;
        }
    }
}

/// One command's connection.
pub struct Client {
    sender: Sender,
    receiver: Mutex<Receiver>,
    /// Whether the user types at the command's terminal.
    is_interactive: bool,
    /// The user's modes, while the terminal is raw.
    saved_modes: Mutex<Option<Termios>>,
}

impl Client {
    /// [`serve`](crate::serve) must be at the other end.
    pub fn new(connection: UnixStream) -> io::Result<Arc<Self>> {
        let (receiver, sender) = frame::split(connection)?;
        Ok(Arc::new(Self {
            sender,
            receiver: Mutex::new(receiver),
            is_interactive: stdin().is_terminal() && stdout().is_terminal(),
            saved_modes: Mutex::default(),
        }))
    }

    /// Runs the command, or the user's shell if it is empty, and returns the status that a shell
    /// would give. Threads go on reading input and signals, so the process should then exit.
    pub fn run(self: &Arc<Self>, command: Vec<OsString>, signals: Signals) -> io::Result<u8> {
        let terminal = stdout().is_terminal().then(|| Terminal {
            kind: std::env::var_os("TERM"),
            size: size(),
            is_stdin: self.is_interactive,
            is_stderr: stderr().is_terminal(),
        });
        self.sender.message(&Start { command, terminal })?;

        let (input_taken, may_send) = mpsc::sync_channel(1);
        self.make_raw();
        let this = self.clone();
        std::thread::spawn(move || this.send_input(&may_send).log_error("send input"));
        let this = self.clone();
        std::thread::spawn(move || this.send_signals(&signals).log_error("send a signal"));
        let status = self.receive(&input_taken);
        self.restore_modes();
        status
    }

    /// Shows a line on standard error, unless it would be drawn over a full-screen program.
    pub fn tell(&self, line: &str) {
        let is_raw = self.saved_modes.lock().is_some();
        if is_raw && stderr().is_terminal() {
            self.sender.message(&ToServer::Tell(line.to_owned())).log_error("send a line");
        } else {
            io::stderr().write_all(format!("{line}\n").as_bytes()).log_error("show a line");
        }
    }

    fn receive(&self, input_taken: &mpsc::SyncSender<()>) -> io::Result<u8> {
        let mut receiver = self.receiver.lock();
        loop {
            match receiver.frame()? {
                Frame::Data(STDOUT, bytes) => self.show(STDOUT, stdout(), &bytes),
                Frame::Data(STDERR, bytes) => self.show(STDERR, stderr(), &bytes),
                Frame::Data(..) => return Err(frame::invalid("data came for an unknown stream")),
                Frame::Message(ToClient::InputTaken) => {
                    input_taken.try_send(()).log_error("let more input through");
                }
                Frame::Message(ToClient::Stopped) => self.stop(),
                Frame::Message(ToClient::Ended(status)) => return Ok(status),
            }
        }
    }

    fn show(&self, number: u32, stream: BorrowedFd<'_>, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match rustix::io::write(stream, bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::AGAIN | Errno::INTR) if wait_until(stream, PollFlags::OUT).is_ok() => {}
                Err(_) => {
                    self.sender.message(&ToServer::Closed(number)).log_error("close an output");
                    return;
                }
            }
        }
    }

    fn send_input(&self, may_send: &mpsc::Receiver<()>) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATA_BYTES];
        loop {
            match rustix::io::read(stdin(), &mut buffer[..]) {
                Err(Errno::AGAIN | Errno::INTR) => wait_until(stdin(), PollFlags::IN)?,
                Ok(0) | Err(_) => return self.sender.message(&ToServer::EndOfInput),
                Ok(count) => {
                    self.sender.data(STDIN, &buffer[..count])?;
                    may_send.recv().map_err(io::Error::other)?;
                }
            }
        }
    }

    fn send_signals(&self, signals: &Signals) -> io::Result<()> {
        while let Some(Received { signal, from_kernel }) = signals.wait() {
            let message = match signal {
                libc::SIGWINCH => ToServer::Resize(size()),
                libc::SIGCONT => ToServer::SignalGroup(signal),
                _ if from_kernel => ToServer::SignalGroup(signal),
                _ => ToServer::Signal(signal),
            };
            self.sender.message(&message)?;
        }
        Ok(())
    }

    /// Stops along with the command, so that the user's shell has the terminal until `fg`.
    fn stop(&self) {
        // Without a terminal there is no job control: whoever stopped it continues it.
        if File::open("/dev/tty").is_err() {
            return;
        }
        self.restore_modes();
        let pid = std::process::id() as i32;
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        signal::send_to_thread(pid, thread, libc::SIGSTOP).log_error("stop");
        self.make_raw();
        self.sender.message(&ToServer::Resize(size())).log_error("send the terminal's size");
    }

    fn make_raw(&self) {
        if self.is_interactive
            && let Ok(mut modes) = termios::tcgetattr(stdin())
        {
            *self.saved_modes.lock() = Some(modes.clone());
            modes.make_raw();
            set_modes(&modes);
        }
    }

    fn restore_modes(&self) {
        if let Some(modes) = self.saved_modes.lock().take() {
            set_modes(&modes);
        }
    }
}

fn set_modes(modes: &Termios) {
    termios::tcsetattr(stdin(), OptionalActions::Drain, modes).log_error("set terminal modes");
}

fn size() -> Size {
    match termios::tcgetwinsize(stdout()) {
        Ok(size) => Size { rows: size.ws_row, columns: size.ws_col },
        Err(_) => Size { rows: 0, columns: 0 },
    }
}

fn wait_until(file: BorrowedFd<'_>, ready: PollFlags) -> io::Result<()> {
    retry_on_intr(|| poll(&mut [PollFd::from_borrowed_fd(file, ready)], None))?;
    Ok(())
}
