//! Text that comes from a run stays text.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Controls, and the invisible characters that hide or reorder text.
fn could_mislead(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Writes invalid UTF-8, and each character that `is_special` picks, as `\xNN`.
pub fn escape_bytes(bytes: &[u8], is_special: impl Fn(char) -> bool) -> Cow<'_, str> {
    if let Some(text) = std::str::from_utf8(bytes).ok().filter(|text| !text.contains(&is_special)) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_special(character) {
                push_escaped(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        push_escaped(&mut text, chunk.invalid());
    }
    text.into()
}

fn push_escaped(text: &mut String, bytes: &[u8]) {
    for byte in bytes {
        text.push_str(&format!("\\x{byte:02x}"));
    }
}

/// One line that is safe to show on a terminal.
pub fn shown(text: &(impl AsRef<[u8]> + ?Sized)) -> Cow<'_, str> {
    escape_bytes(text.as_ref(), could_mislead)
}

/// Like [`shown`], but lines and tabs are kept.
pub fn shown_lines(text: &[u8]) -> Cow<'_, str> {
    escape_bytes(text, |character| could_mislead(character) && !matches!(character, '\n' | '\t'))
}

/// The same JSON, with what could mislead on a terminal written as `\uNNNN`.
pub fn shown_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        if could_mislead(character) {
            shown += &format!("\\u{:04x}", character as u32);
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A path as a record holds it: unchanged, unless it is not UTF-8.
pub fn of_path(path: &Path) -> Cow<'_, str> {
    of_bytes(path.as_os_str().as_encoded_bytes())
}

/// Like [`of_path`], for any bytes.
pub fn of_bytes(bytes: &[u8]) -> Cow<'_, str> {
    escape_bytes(bytes, |_| false)
}

/// The reverse of [`of_path`], which only ever escapes bytes from 0x80 up.
pub fn to_path(text: &str) -> PathBuf {
    let mut pieces = text.split("\\x");
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escaped = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        if let Some(byte @ 0x80..) = escaped {
            bytes.push(byte);
            bytes.extend_from_slice(&piece.as_bytes()[2..]);
        } else {
            bytes.extend_from_slice(b"\\x");
            bytes.extend_from_slice(piece.as_bytes());
        }
    }
    OsString::from_vec(bytes).into()
}

/// At most `limit` bytes of `text`, keeping both of its ends.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit.saturating_sub(6) / 2);
    format!("{}…{}", &text[..head], &text[tail..]).into()
}

/// What is tried, as a phrase. The target of a request to a container engine has a verb of its own.
pub fn deed(action: &str, target: &str) -> String {
    if action == crate::RecordKind::Container.as_str() {
        target.to_owned()
    } else {
        format!("{action} {target}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_bad_bytes_are_spelled_out() {
        assert_eq!(shown(b"a\x1b[2J\n\xff\xe6\x97\xa5"), r"a\x1b[2J\x0a\xff日");
        assert_eq!(shown("\u{202e}\u{9b}"), r"\xe2\x80\xae\xc2\x9b");
        assert_eq!(shortened("日本語日本語日本語", 12), "日本…語");
    }

    #[test]
    fn a_recorded_path_can_be_read_back() {
        for bytes in [&b"/caf\xe9/\xff"[..], b"/a\\x41\\x", "/日本".as_bytes()] {
            let path = PathBuf::from(OsString::from_vec(bytes.to_vec()));
            assert_eq!(to_path(&of_path(&path)), path);
        }
    }
}
