//! Decodes what a terminal sends for keys.
//!
//! The agent chooses the encoding: plain bytes, xterm's `modifyOtherKeys` (`CSI 27;MODS;CODE ~`)
//! or kitty's keyboard protocol (`CSI CODE;MODS:EVENT u`).

const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";
const SHIFT: u32 = 1;
const CONTROL: u32 = 4;
/// Caps Lock and Num Lock.
const LOCKS: u32 = 64 | 128;
const RELEASE_EVENT: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Character(char),
    Enter,
    Tab,
    Escape,
    Backspace,
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-Z or Ctrl-\.
    OtherSignal,
    /// A key that comes up again.
    Release,
    /// Any other key, a mouse report or the terminal's reply to a query.
    Other,
}

/// Remembers whether a bracketed paste is under way, since one can span several reads.
#[derive(Default)]
pub struct Decoder {
    is_pasting: bool,
}

impl Decoder {
    pub fn decode(&mut self, bytes: &[u8]) -> Vec<Key> {
        let text = String::from_utf8_lossy(bytes);
        let mut rest = &*text;
        let mut keys = Vec::new();
        while !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest));
            rest = after;
            match token {
                PASTE_START => self.is_pasting = true,
                PASTE_END => self.is_pasting = false,
                "\r" | "\n" if self.is_pasting => keys.push(Key::Character(' ')),
                _ => keys.push(key_of(token)),
            }
        }
        keys
    }
}

/// The length of the character or escape sequence that `text` starts with.
fn token_length(text: &str) -> usize {
    let through = |start: usize, end: Option<usize>| end.map_or(text.len(), |at| start + at + 1);
    let mut characters = text.chars();
    match (characters.next(), characters.next()) {
        (Some('\x1b'), Some('[' | 'O')) => through(2, text[2..].find(|c| matches!(c, '@'..='~'))),
        // A string, such as the reply to a colour query. It ends in BEL or `ESC \`.
        (Some('\x1b'), Some(']' | 'P' | '_')) => through(2, text[2..].find(['\x07', '\\'])),
        (Some('\x1b'), Some(with_alt)) => 1 + with_alt.len_utf8(),
        (first, _) => first.map_or(0, char::len_utf8),
    }
}

fn key_of(token: &str) -> Key {
    if let Ok(character) = token.parse::<char>() {
        return plain_key(character);
    }
    extended_key(token).unwrap_or(Key::Other)
}

fn plain_key(character: char) -> Key {
    match character {
        '\r' | '\n' => Key::Enter,
        '\t' => Key::Tab,
        '\x1b' => Key::Escape,
        '\x08' | '\x7f' => Key::Backspace,
        '\x03' => Key::Interrupt,
        '\x1a' | '\x1c' => Key::OtherSignal,
        // kitty numbers its function keys in Unicode's private use area.
        '\u{e000}'..='\u{f8ff}' => Key::Other,
        _ if character.is_control() => Key::Other,
        _ => Key::Character(character),
    }
}

fn extended_key(token: &str) -> Option<Key> {
    let parameters = token.strip_prefix("\x1b[")?;
    let (code, modifiers) = match parameters.strip_suffix('u') {
        Some(kitty) => kitty.split_once(';').unwrap_or((kitty, "1")),
        None => {
            let (modifiers, code) =
                parameters.strip_prefix("27;")?.strip_suffix('~')?.split_once(';')?;
            (code, modifiers)
        }
    };
    let number = |field: &str, index| field.split([':', ';']).nth(index)?.parse::<u32>().ok();
    if number(modifiers, 1) == Some(RELEASE_EVENT) {
        return Some(Key::Release);
    }
    let character = char::from_u32(number(code, 0)?)?;
    let held = number(modifiers, 0).unwrap_or(1).saturating_sub(1) & !LOCKS;
    Some(match (held, character) {
        (0, _) => plain_key(character),
        (SHIFT, 'a'..='z') => Key::Character(character.to_ascii_uppercase()),
        (CONTROL, 'c') => Key::Interrupt,
        (CONTROL, 'z' | '\\') => Key::OtherSignal,
        _ => Key::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_keys() {
        let cases: [(&str, &str, &[Key]); 11] = [
            ("plain", "é\r\x7f", &[Character('é'), Enter, Backspace]),
            ("escape alone", "\x1b", &[Escape]),
            ("arrows", "\x1b[A\x1bOB", &[Other, Other]),
            ("alt-enter", "\x1b\r", &[Other]),
            ("kitty escape", "\x1b[27u", &[Escape]),
            ("kitty enter with num lock", "\x1b[13;129u", &[Enter]),
            ("kitty shift-enter", "\x1b[13;2u", &[Other]),
            ("kitty release", "y\x1b[121;1:3u", &[Character('y'), Release]),
            ("xterm ctrl-c", "\x1b[27;5;99~", &[Interrupt]),
            ("a colour reply", "\x1b]11;rgb:0/0/0\x1b\\", &[Other]),
            ("a paste", "\x1b[200~a\r\x1b[201~\r", &[Character('a'), Character(' '), Enter]),
        ];
        for (name, bytes, expected) in cases {
            assert_eq!(Decoder::default().decode(bytes.as_bytes()), expected, "{name}");
        }
    }
}
