//! Follows what a person types for the agent, to notice when they send it.

use super::keys::Key;

const MAX_LINE_BYTES: usize = 2000;
/// An input box may wrap or scroll, so only this many characters are looked for on the screen.
const ECHO_SAMPLE: usize = 16;

#[derive(Default)]
pub struct TypedLine(String);

impl TypedLine {
    /// Returns the line when `key` sends it.
    pub fn follow(&mut self, key: Key) -> Option<String> {
        match key {
            Key::Enter => return Some(std::mem::take(&mut self.0)),
            Key::Character(character) if self.0.len() < MAX_LINE_BYTES => self.0.push(character),
            Key::Backspace => drop(self.0.pop()),
            Key::Interrupt => self.0.clear(),
            _ => {}
        }
        None
    }
}

/// Whether the program has echoed `line`. One that it has not may be a password.
pub fn is_echoed(line: &str, screen: &str) -> bool {
    let sample: String = line.trim().chars().take(ECHO_SAMPLE).collect();
    screen.contains(&sample)
}
