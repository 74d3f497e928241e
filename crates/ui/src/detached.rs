//! The terminal of a detached run, and `reins attach`, which is its client.
//!
//! The server sends the run's output as it is. The client sends [`Message`]s.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU16;
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use reins_control::socket;
use reins_store::RunDir;
use reins_sys::LogError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{self, OptionalActions, Winsize};

/// Ctrl-].
const DETACH_KEY: u8 = 0x1d;
/// A client that has stalled must not stall the run.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const RESIZE_POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const MAX_SCREEN_SIDE: u16 = 1000;
const BUFFER_SIZE: usize = 16 << 10;
/// Leaves the alternate screen, and turns off mouse reports, bracketed paste and keyboard modes.
const RESET_MODES: &str = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\
    \x1b[?2004l\x1b[?1l\x1b>\x1b[<u\x1b[?25h\x1b[m\r\n";

/// Five bytes on the wire.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    Input(u8),
    Resize { rows: u16, columns: u16 },
}

impl Message {
    fn to_bytes(self) -> [u8; 5] {
        match self {
            Self::Input(byte) => [0, byte, 0, 0, 0],
            Self::Resize { rows, columns } => {
                let rows = rows.to_be_bytes();
                let columns = columns.to_be_bytes();
                [1, rows[0], rows[1], columns[0], columns[1]]
            }
        }
    }

    fn read(mut client: &UnixStream) -> io::Result<Self> {
        let mut bytes = [0; 5];
        client.read_exact(&mut bytes)?;
        if bytes[0] == 0 {
            return Ok(Self::Input(bytes[1]));
        }
        Ok(Self::Resize {
            rows: u16::from_be_bytes([bytes[1], bytes[2]]).min(MAX_SCREEN_SIDE),
            columns: u16::from_be_bytes([bytes[3], bytes[4]]).min(MAX_SCREEN_SIDE),
        })
    }
}

/// Emulates a terminal at the leader end of a pty until the run ends. A new client replaces the last.
pub fn hold(run: &RunDir, pty: File, listener: &UnixListener) -> io::Result<()> {
    let mut terminal = Terminal { pty, emulator: vt100::Parser::default() };
    let mut client: Option<UnixStream> = None;
    let mut buffer = [0; BUFFER_SIZE];
    loop {
        let mut polled =
            vec![PollFd::new(&terminal.pty, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        if let Some(client) = &client {
            polled.push(PollFd::new(client, PollFlags::IN));
        }
        retry_on_intr(|| poll(&mut polled, None))?;
        let has_output = is_ready(&polled[0]);
        let has_new_client = is_ready(&polled[1]);
        let has_message = polled.get(2).is_some_and(is_ready);

        if has_message {
            client.take_if(|client| terminal.handle_message(client).is_err());
        }
        if has_new_client {
            client = terminal.accept(listener).log_error("accept `reins attach`");
        }
        if has_output {
            let Ok(count @ 1..) = terminal.pty.read(&mut buffer) else { break };
            terminal.emulate(&buffer[..count]);
            client.take_if(|client| client.write_all(&buffer[..count]).is_err());
        }
    }
    std::fs::write(run.last_screen(), terminal.emulator.screen().contents() + "\n")
}

fn is_ready(polled: &PollFd<'_>) -> bool {
    !polled.revents().is_empty()
}

struct Terminal {
    pty: File,
    emulator: vt100::Parser,
}

impl Terminal {
    fn emulate(&mut self, output: &[u8]) {
        if catch_unwind(AssertUnwindSafe(|| self.emulator.process(output))).is_err() {
            self.emulator = vt100::Parser::default();
        }
    }

    /// Takes a client's size, and sends it the screen.
    fn accept(&mut self, listener: &UnixListener) -> io::Result<UnixStream> {
        let (mut client, _) = listener.accept()?;
        client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
        client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
        self.handle_message(&client)?;
        let screen = self.emulator.screen();
        if screen.alternate_screen() {
            client.write_all(b"\x1b[?1049h")?;
        }
        write!(client, "{}", screen.state_formatted())?;
        Ok(client)
    }

    fn handle_message(&mut self, client: &UnixStream) -> io::Result<()> {
        match Message::read(client)? {
            Message::Input(byte) => self.pty.write_all(&[byte]),
            Message::Resize { rows, columns } => self.resize(rows, columns),
        }
    }

    fn resize(&mut self, rows: u16, columns: u16) -> io::Result<()> {
        let Some((height, width)) = NonZeroU16::new(rows).zip(NonZeroU16::new(columns)) else {
            return Ok(());
        };
        self.emulator.screen_mut().set_size(height, width);
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(termios::tcsetwinsize(&self.pty, size)?)
    }
}

/// Joins this terminal to a detached run's, until the user detaches or the run ends.
pub fn attach(run: &RunDir) -> io::Result<()> {
    let server = socket::connect(&run.terminal_socket()).map_err(|_| {
        io::Error::other(format!("run {} was not started with --detach", run.info.id))
    })?;
    let modes =
        termios::tcgetattr(io::stdin()).map_err(|_| io::Error::other("attach needs a terminal"))?;
    let mut raw = modes.clone();
    raw.make_raw();
    termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
    let outcome = relay(&server);
    show(RESET_MODES.as_bytes())?;
    termios::tcsetattr(io::stdin(), OptionalActions::Drain, &modes)?;
    match outcome {
        // The run ended while something was being sent to it.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn relay(mut server: &UnixStream) -> io::Result<()> {
    let keyboard = io::stdin();
    let mut buffer = [0; BUFFER_SIZE];
    let mut last_resize = None;
    loop {
        let size = termios::tcgetwinsize(&keyboard)?;
        let resize = Message::Resize { rows: size.ws_row, columns: size.ws_col };
        if last_resize != Some(resize) {
            server.write_all(&resize.to_bytes())?;
            last_resize = Some(resize);
        }
        let mut polled =
            [PollFd::new(&keyboard, PollFlags::IN), PollFd::new(server, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, Some(&RESIZE_POLL_INTERVAL)))?;
        let has_input = is_ready(&polled[0]);
        let has_output = is_ready(&polled[1]);

        if has_input {
            let count = rustix::io::read(&keyboard, &mut buffer[..256])?;
            let typed = &buffer[..count];
            if typed.is_empty() || typed.contains(&DETACH_KEY) {
                return Ok(());
            }
            let messages = typed.iter().flat_map(|byte| Message::Input(*byte).to_bytes());
            server.write_all(&messages.collect::<Vec<_>>())?;
        }
        if has_output {
            let Ok(count @ 1..) = server.read(&mut buffer) else { return Ok(()) };
            show(&buffer[..count])?;
        }
    }
}

fn show(bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout();
    output.write_all(bytes)?;
    output.flush()
}
