//! What reins prints. All text is escaped here, since most of it comes from a run.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use reins_audit::text::{of_path, shown};
use rustix::termios::{OutputModes, tcgetattr};

/// Writes one line to standard error.
pub fn say(text: impl AsRef<str>) {
    let is_raw =
        tcgetattr(io::stderr()).is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST));
    let line = format!("reins: {}{}", shown(text.as_ref()), if is_raw { "\r\n" } else { "\n" });
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn stdout() -> impl Write {
    BufWriter::new(io::stdout().lock())
}

/// `3 files`, `1 file`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A path relative to `base` if it is under it.
pub fn relative(path: &Path, base: &Path) -> String {
    let inner = path.strip_prefix(base).ok().filter(|inner| inner.iter().next().is_some());
    of_path(inner.unwrap_or(path)).into_owned()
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
pub struct Painter(bool);

impl Painter {
    pub fn new(when: When) -> Self {
        Self(match when {
            When::Auto => {
                io::stdout().is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            }
            When::Always => true,
            When::Never => false,
        })
    }

    pub fn paint(self, colour: Colour, text: impl AsRef<str>) -> String {
        self.paint_escaped(colour, &shown(text.as_ref()))
    }

    pub fn paint_escaped(self, colour: Colour, text: &str) -> String {
        if self.0 { format!("\x1b[{}m{text}\x1b[m", colour as u8) } else { text.to_owned() }
    }
}
