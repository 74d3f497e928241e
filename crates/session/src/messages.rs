//! What the two ends say. Data frames are numbered as the standard streams are.

use std::ffi::OsString;

use rustix::termios::Winsize;
use serde::{Deserialize, Serialize};

pub const STDIN: u32 = 0;
pub const STDOUT: u32 = 1;
pub const STDERR: u32 = 2;

/// The client's first message.
#[derive(Serialize, Deserialize)]
pub struct Start {
    /// If it is empty, the user's shell.
    pub command: Vec<OsString>,
    pub terminal: Option<Terminal>,
}

#[derive(Serialize, Deserialize)]
pub struct Terminal {
    /// The value of `TERM`.
    pub kind: Option<OsString>,
    pub size: Size,
    /// Standard output always is.
    pub is_stdin: bool,
    pub is_stderr: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

impl From<Size> for Winsize {
    fn from(size: Size) -> Self {
        Self { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 }
    }
}

#[derive(Serialize, Deserialize)]
pub enum ToServer {
    EndOfInput,
    /// Nobody reads this output any more.
    Closed(u32),
    Signal(i32),
    /// A signal for the command's whole process group, as a terminal's keys send.
    SignalGroup(i32),
    Resize(Size),
    /// A line for the terminal, unless a full-screen program has it.
    Tell(String),
}

#[derive(Serialize, Deserialize)]
pub enum ToClient {
    /// More input may be sent. Unread input must not hold up a signal behind it.
    InputTaken,
    Stopped,
    /// With the status that a shell would give.
    Ended(u8),
}
