//! The terminal of a detached run, and the visits that `reins attach` pays to it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU16;
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use reins_audit::Run;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, Winsize};

use crate::control::with_address;

/// The socket is in a folder of its own so that it can have the name that no run may reach.
const FOLDER: &str = "terminal";
const LAST_SCREEN: &str = "last-screen.txt";
/// Ctrl-].
const DETACH_KEY: u8 = 0x1d;
/// A visitor sends these: a kind, then a key or a size.
const KEY: u8 = 0;
const SIZE: u8 = 1;
/// Leaves the alternate screen, and turns off what a full-screen program may have turned on.
const TIDY: &str = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[<u\x1b[?25h\x1b[m\r\n";

/// Makes the socket that visitors connect to.
pub fn listen(run: &Run) -> io::Result<UnixListener> {
    std::fs::create_dir(run.folder.join(FOLDER))?;
    with_address(&run.folder.join(FOLDER), UnixListener::bind)
}

/// Plays the terminal at the outer end of a pty until the run ends. A new visitor replaces the last.
pub fn hold(run: &Run, mut pty: File, listener: &UnixListener) -> io::Result<()> {
    let (mut screen, mut visitor, mut buffer) =
        (vt100::Parser::default(), None::<UnixStream>, [0; 16 << 10]);
    loop {
        let mut ready =
            vec![PollFd::new(&pty, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        ready.extend(visitor.iter().map(|visitor| PollFd::new(visitor, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        let ready: Vec<_> = ready.iter().map(|end| !end.revents().is_empty()).collect();
        if ready.get(2) == Some(&true) {
            visitor = visitor.filter(|visitor| take_message(visitor, &pty, &mut screen).is_ok());
        }
        if ready[1] {
            visitor =
                listener.accept().and_then(|(visitor, _)| welcome(visitor, &pty, &mut screen)).ok();
        }
        if ready[0] {
            let Ok(count @ 1..) = pty.read(&mut buffer) else { break };
            if catch_unwind(AssertUnwindSafe(|| screen.process(&buffer[..count]))).is_err() {
                screen = vt100::Parser::default();
            }
            visitor = visitor.filter(|mut visitor| visitor.write_all(&buffer[..count]).is_ok());
        }
    }
    std::fs::write(run.folder.join(LAST_SCREEN), screen.screen().contents() + "\n")
}

fn welcome(
    mut visitor: UnixStream,
    pty: &File,
    screen: &mut vt100::Parser,
) -> io::Result<UnixStream> {
    // A visitor that has stalled must not stall the run.
    visitor
        .set_write_timeout(Some(Duration::from_secs(2)))
        .and(visitor.set_read_timeout(Some(Duration::from_secs(2))))?;
    take_message(&visitor, pty, screen)?;
    let alternate = if screen.screen().alternate_screen() { "\x1b[?1049h" } else { "" };
    write!(visitor, "{alternate}{}", screen.screen().state_formatted()).map(|()| visitor)
}

fn take_message(
    mut visitor: &UnixStream,
    mut pty: &File,
    screen: &mut vt100::Parser,
) -> io::Result<()> {
    let mut message = [0; 5];
    visitor.read_exact(&mut message)?;
    let [rows, columns] = [1, 3]
        .map(|at| NonZeroU16::new(u16::from_be_bytes([message[at], message[at + 1]]).min(1000)));
    match (message[0], rows.zip(columns)) {
        (KEY, _) => pty.write_all(&message[1..2]),
        (_, None) => Ok(()),
        (_, Some((rows, columns))) => {
            screen.screen_mut().set_size(rows, columns);
            Ok(termios::tcsetwinsize(
                pty,
                Winsize { ws_row: rows.get(), ws_col: columns.get(), ws_xpixel: 0, ws_ypixel: 0 },
            )?)
        }
    }
}

/// What a detached run's screen showed when it ended.
pub fn last_screen(run: &Run) -> Option<String> {
    std::fs::read_to_string(run.folder.join(LAST_SCREEN)).ok()
}

/// Joins this terminal to a detached run's, until the user detaches or the run ends.
pub fn attach(run: &Run) -> io::Result<()> {
    let not_detached =
        |_| io::Error::other(format!("run {} was not started with --detach", run.info.id));
    let holder =
        with_address(&run.folder.join(FOLDER), UnixStream::connect).map_err(not_detached)?;
    let modes =
        termios::tcgetattr(io::stdin()).map_err(|_| io::Error::other("attach needs a terminal"))?;
    let mut raw = modes.clone();
    raw.make_raw();
    termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
    let outcome = visit(&holder);
    write!(io::stdout(), "{TIDY}").and_then(|()| io::stdout().flush())?;
    termios::tcsetattr(io::stdin(), OptionalActions::Drain, &modes)?;
    outcome
}

fn visit(mut holder: &UnixStream) -> io::Result<()> {
    let (keyboard, mut buffer, mut told_size) = (io::stdin(), [0; 16 << 10], None);
    loop {
        let size = termios::tcgetwinsize(&keyboard)
            .map(|size| [size.ws_row, size.ws_col].map(u16::to_be_bytes))?;
        if told_size.replace(size) != Some(size) {
            holder.write_all(&[&[SIZE], size.as_flattened()].concat())?;
        }
        let mut ready = [PollFd::new(&keyboard, PollFlags::IN), PollFd::new(holder, PollFlags::IN)];
        rustix::io::retry_on_intr(|| {
            poll(&mut ready, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 }))
        })?;
        let [has_keys, has_output] = ready.map(|end| !end.revents().is_empty());
        if has_keys {
            let count = rustix::io::read(&keyboard, &mut buffer[..256])?;
            if count == 0 || buffer[..count].contains(&DETACH_KEY) {
                return Ok(());
            }
            holder.write_all(
                buffer[..count]
                    .iter()
                    .map(|key| [KEY, *key, 0, 0, 0])
                    .collect::<Vec<_>>()
                    .as_flattened(),
            )?;
        }
        if has_output {
            let Ok(count @ 1..) = holder.read(&mut buffer) else { return Ok(()) };
            io::stdout().write_all(&buffer[..count]).and_then(|()| io::stdout().flush())?;
        }
    }
}
