//! Takes the screen over for the prompt, and restores it afterwards.
//!
//! Over a program on the main screen, the prompt uses the alternate one, and the terminal itself
//! restores everything. A full-screen program is there already, so its output is followed in an
//! emulator, which knows what the prompt has covered.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

const ENTER_ALTERNATE: &[u8] = b"\x1b[?1049h\x1b[m\x1b[2J";
const LEAVE_ALTERNATE: &[u8] = b"\x1b[?1049l";
/// Cancels any half sequence, and ends a synchronised update that would hide the prompt.
const TAKE_OVER: &[u8] = b"\x18\x1b[?2026l";
const CLEAR: &[u8] = b"\x1b[m\x1b[2J";
const HIDE_CURSOR: &[u8] = b"\x1b[?25l";
const SHOW_CURSOR: &[u8] = b"\x1b[?25h";

pub struct Screen {
    emulator: vt100::Parser,
    syntax: Syntax,
    before_prompt: Option<vt100::Screen>,
    painted_rows: usize,
}

/// Where in an escape sequence or a character the output has stopped.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Ground,
    Character(u32),
    Escape,
    Control,
    Text,
}

impl Syntax {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (_, 0x1b) => Self::Escape,
            (_, 0x18 | 0x1a) | (Self::Text, 0x07) | (Self::Control, 0x40..) => Self::Ground,
            (Self::Escape, b'[') => Self::Control,
            (Self::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Self::Text,
            (Self::Escape, ..=0x2f) | (Self::Control | Self::Text, _) => self,
            (Self::Character(missing @ 2..), 0x80..=0xbf) => Self::Character(missing - 1),
            (_, 0xc2..=0xf4) => Self::Character(byte.leading_ones() - 1),
            _ => Self::Ground,
        }
    }
}

impl Screen {
    pub fn new() -> Self {
        Self {
            emulator: vt100::Parser::default(),
            syntax: Syntax::Ground,
            before_prompt: None,
            painted_rows: 0,
        }
    }

    /// No output may bring the supervisor down, whatever it does to the emulator.
    fn emulate(&mut self, bytes: &[u8]) {
        if catch_unwind(AssertUnwindSafe(|| self.emulator.process(bytes))).is_err() {
            let (rows, columns) = self.emulator.screen().size();
            self.emulator = vt100::Parser::new(rows, columns, 0);
        }
    }

    pub fn follow(&mut self, bytes: &[u8]) {
        self.syntax = bytes.iter().fold(self.syntax, |syntax, &byte| syntax.after(byte));
        self.emulate(bytes);
    }

    pub fn is_mid_sequence(&self) -> bool {
        self.syntax != Syntax::Ground
    }

    /// The text on the screen.
    pub fn contents(&self) -> String {
        self.emulator.screen().contents()
    }

    /// Returns whether the size has changed.
    pub fn resize(&mut self, (rows, columns): (u16, u16)) -> bool {
        let bounded = |count: u16| NonZeroU16::MIN.saturating_add(count.clamp(2, 1000) - 1);
        let rows = bounded(rows);
        let columns = bounded(columns);
        if self.emulator.screen().size() == (rows, columns) {
            return false;
        }
        self.emulator.screen_mut().set_size(rows, columns);
        if let Some(before) = &mut self.before_prompt {
            before.set_size(rows, columns);
        }
        true
    }

    /// Readies the terminal for [`Screen::paint`].
    pub fn take_over(&mut self) -> Vec<u8> {
        let before = self.before_prompt.insert(self.emulator.screen().clone());
        let mut bytes = TAKE_OVER.to_vec();
        if !before.alternate_screen() {
            bytes.extend(ENTER_ALTERNATE);
        }
        bytes.extend(HIDE_CURSOR);
        self.painted_rows = 0;
        self.emulate(&bytes);
        bytes
    }

    /// Draws lines at the bottom. It never scrolls, so the program's margins can stay.
    pub fn paint(&mut self, lines: &[String]) -> Vec<u8> {
        let rows = usize::from(self.emulator.screen().size().0.get());
        self.painted_rows = self.painted_rows.max(lines.len()).min(rows);
        let mut from_the_bottom = lines.iter().rev();
        let mut text = String::new();
        for row in (1..=rows).rev().take(self.painted_rows) {
            let line = from_the_bottom.next().map_or("", String::as_str);
            text += &format!("\x1b[{row};1H\x1b[m\x1b[2K{line}\x1b[m");
        }
        self.emulate(text.as_bytes());
        text.into_bytes()
    }

    /// Removes the painted lines after a resize, which may have moved them anywhere.
    pub fn erase_prompt(&mut self) -> Vec<u8> {
        self.painted_rows = 0;
        self.emulate(CLEAR);
        let mut redraw = Vec::new();
        if let Some(before) = &self.before_prompt
            && before.alternate_screen()
        {
            redraw = self.difference_to(before);
        }
        redraw.extend(HIDE_CURSOR);
        self.emulate(&redraw);
        [CLEAR, &redraw].concat()
    }

    /// Puts back what the terminal showed before [`Screen::take_over`].
    pub fn give_back(&mut self) -> Vec<u8> {
        let Some(before) = self.before_prompt.take() else { return Vec::new() };
        let bytes = if before.alternate_screen() {
            self.difference_to(&before)
        } else if before.hide_cursor() {
            LEAVE_ALTERNATE.to_vec()
        } else {
            [LEAVE_ALTERNATE, SHOW_CURSOR].concat()
        };
        *self.emulator.screen_mut() = before;
        bytes
    }

    /// The bytes that turn the terminal's present cells into those of `wanted`.
    fn difference_to(&self, wanted: &vt100::Screen) -> Vec<u8> {
        let difference = AssertUnwindSafe(|| wanted.contents_diff(self.emulator.screen()));
        catch_unwind(difference).unwrap_or_default().into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_ends_up_as_it_was() {
        for start in ["", "\x1b[?1049h\x1b[?25l"] {
            let output =
                format!("{start}\x1b[1;31mone\r\n\x1b[24;1H\x1b[44m日本 last\x1b[23;5H\x1b[4m");
            let mut screen = Screen::new();
            let mut terminal = vt100::Parser::default();
            screen.follow(output.as_bytes());
            terminal.process(output.as_bytes());
            let before = terminal.screen().state_formatted();
            terminal.process(
                &[screen.take_over(), screen.paint(&["\x1b[7mquestion".into(), "keys".into()])]
                    .concat(),
            );
            assert!(terminal.screen().contents().contains("question"));
            terminal.process(&screen.give_back());
            assert_eq!(terminal.screen().state_formatted(), before);
        }
    }

    #[test]
    fn a_resize_leaves_one_prompt() {
        let mut screen = Screen::new();
        screen.follow(b"\x1b[?1049hprogram");
        screen.take_over();
        screen.paint(&["question".into()]);
        screen.resize((40, 120));
        screen.erase_prompt();
        screen.paint(&["question".into()]);
        assert_eq!(
            screen.contents().split_whitespace().collect::<Vec<_>>(),
            ["program", "question"]
        );
    }

    #[test]
    fn half_a_sequence_is_noticed() {
        for (output, is_half) in [
            (&b"\x1b[1;3"[..], true),
            (b"\x1b[1m", false),
            (b"\xe6\x97", true),
            (b"\xe6\x97\xa5", false),
            (b"\x1b]0;a", true),
            (b"\x1b]0;a\x1b\\", false),
        ] {
            let mut screen = Screen::new();
            screen.follow(output);
            assert_eq!(screen.is_mid_sequence(), is_half, "{output:?}");
        }
    }
}
