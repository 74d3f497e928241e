//! What reins prints. All text is escaped here, since most of it comes from a run.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reins_model::text::{shown, shown_json};
use reins_sys::LogError;
use rustix::termios::{OutputModes, tcgetattr};

/// Writes one line to standard error.
pub fn say(text: impl AsRef<str>) {
    let is_raw =
        tcgetattr(io::stderr()).is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST));
    let line_end = if is_raw { "\r\n" } else { "\n" };
    let line = format!("reins: {}{line_end}", shown(text.as_ref()));
    io::stderr().write_all(line.as_bytes()).log_error("write to standard error");
}

pub fn stdout() -> impl Write {
    output_to(io::stdout().lock())
}

/// Writes one line of JSON. It is byte for byte what it was given, except on a terminal.
pub fn write_json(out: &mut impl Write, json: impl ToString) -> io::Result<()> {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    let json = json.to_string();
    writeln!(out, "{}", if *IS_TERMINAL { shown_json(&json) } else { json })
}

/// A time in the user's zone, in a format of `strftime`'s.
pub fn local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// Buffers a command's output, and marks the error for a reader that has gone.
pub fn output_to(reader: impl Write) -> impl Write {
    BufWriter::new(Output(reader))
}

/// Whether the reader of the output has gone. Any other broken pipe is a real failure.
pub fn is_closed_output(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.get_ref().is_some_and(|inner| inner.is::<ClosedOutput>()))
}

#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
struct ClosedOutput;

struct Output<W>(W);

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(mark_if_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(mark_if_closed)
    }
}

fn mark_if_closed(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => io::Error::new(error.kind(), ClosedOutput),
        _ => error,
    }
}

/// `3 files`, `1 file`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// Asks on the terminal. Without one, the answer is yes.
pub fn confirm(question: &str) -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(true);
    }
    write!(io::stderr(), "reins: {question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
}

/// Each value is its SGR code.
#[derive(Clone, Copy)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum When {
    #[default]
    Auto,
    Always,
    Never,
}

/// Escapes text, and colours it if standard output is to have colour.
#[derive(Clone, Copy)]
pub struct Painter {
    has_colour: bool,
}

impl Painter {
    pub fn new(when: When) -> Self {
        let is_turned_off = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let has_colour = match when {
            When::Auto => io::stdout().is_terminal() && !is_turned_off,
            When::Always => true,
            When::Never => false,
        };
        Self { has_colour }
    }

    pub fn paint(self, colour: Colour, text: impl AsRef<str>) -> String {
        self.paint_escaped(colour, &shown(text.as_ref()))
    }

    pub fn paint_escaped(self, colour: Colour, text: &str) -> String {
        if self.has_colour {
            format!("\x1b[{}m{text}\x1b[m", colour as u8)
        } else {
            text.to_owned()
        }
    }
}
