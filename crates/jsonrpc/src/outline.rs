//! Follows the structure of JSON without building it, so that any length and any damage will do.

use serde_json::{Map, Value};

/// An id or a method is far shorter.
const MAX_MEMBER_BYTES: usize = 1024;
const MAX_MEMBERS: usize = 64;

/// The outermost members of an object that is fed in pieces.
#[derive(Default)]
pub(crate) struct Outline {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The outermost member that is being read, such as `"id":3`.
    member: Vec<u8>,
    members: Map<String, Value>,
    /// How many keys there are, at any depth.
    pub(crate) keys: usize,
}

impl Outline {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(bytes);
        outline
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.after_backslash || byte != b'"';
                self.after_backslash = !self.after_backslash && byte == b'\\';
                self.keep(byte);
            } else {
                self.feed_structure(byte);
            }
        }
    }

    fn feed_structure(&mut self, byte: u8) {
        self.keys += usize::from(byte == b':');
        self.in_string = byte == b'"';
        match byte {
            b'{' | b'[' => {
                b"null".iter().for_each(|&letter| self.keep(letter));
                self.depth += 1;
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            b',' if self.depth == 1 => self.end_member(),
            _ => self.keep(byte),
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.member.len() < MAX_MEMBER_BYTES {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        let object = [b"{", self.member.as_slice(), b"}"].concat();
        self.member.clear();
        if self.members.len() < MAX_MEMBERS {
            self.members.extend(serde_json::from_slice::<Map<_, _>>(&object).unwrap_or_default());
        }
    }

    pub(crate) fn finish(mut self) -> Value {
        self.end_member();
        if self.members.is_empty() { Value::Null } else { Value::Object(self.members) }
    }
}
