//! Follows what a person types for the agent, to notice when they send it.

use std::time::{Duration, Instant};

use super::keys::Key;

const MAX_LINE_BYTES: usize = 2000;
/// An input box may wrap or scroll, so only this many characters are looked for on the screen.
const ECHO_SAMPLE: usize = 16;
/// A line that has been left for this long is no longer being written.
const WRITING_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct TypedLine {
    text: String,
    last_typed: Option<Instant>,
}

impl TypedLine {
    /// Returns the line when `key` sends it.
    pub fn follow(&mut self, key: Key) -> Option<String> {
        if matches!(key, Key::Character(_) | Key::Backspace) {
            self.last_typed = Some(Instant::now());
        }
        match key {
            Key::Enter => return Some(std::mem::take(&mut self.text)),
            Key::Character(character) if self.text.len() < MAX_LINE_BYTES => {
                self.text.push(character)
            }
            Key::Backspace => drop(self.text.pop()),
            Key::Interrupt => self.text.clear(),
            _ => {}
        }
        None
    }

    /// A single character does not count: it is more likely a choice in one of the agent's menus.
    pub fn is_being_written(&self) -> bool {
        let is_recent = self.last_typed.is_some_and(|time| time.elapsed() < WRITING_TIMEOUT);
        is_recent && self.text.chars().count() > 1
    }
}

/// Whether the program has echoed `line`. One that it has not may be a password.
pub fn is_echoed(line: &str, screen: &str) -> bool {
    let sample: String = line.trim().chars().take(ECHO_SAMPLE).collect();
    screen.contains(&sample)
}
