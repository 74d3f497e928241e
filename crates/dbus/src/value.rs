//! D-Bus's encoding of values, as far as a filter must read it.

/// The protocol's own limit on containers within containers.
const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    /// A string, an object path or a signature.
    Text(String),
    /// An array, a structure or an entry of a dictionary. An array of bytes is left empty.
    List(Vec<Value>),
}

impl Value {
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// A dictionary's values under a key, which may be repeated.
    pub fn values_of<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Self> {
        self.items().iter().filter_map(move |entry| match entry.items() {
            [name, value] if name.text() == key => Some(value),
            _ => None,
        })
    }
}

/// Reads values from a message. Each method gives `None` if the message is malformed.
pub struct Decoder<'a> {
    pub message: &'a [u8],
    pub at: usize,
}

impl<'a> Decoder<'a> {
    pub fn values(&mut self, mut signature: &[u8], depth: usize) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        while !signature.is_empty() {
            let (first, rest) = signature.split_at(type_length(signature)?);
            values.push(self.value(first, depth)?);
            signature = rest;
        }
        Some(values)
    }

    fn value(&mut self, signature: &[u8], depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        match signature {
            [b's' | b'o'] => self.text(4).map(Value::Text),
            [b'g'] => self.text(1).map(Value::Text),
            [b'v'] => {
                let inner = self.text(1)?;
                self.value(inner.as_bytes(), depth + 1)
            }
            [b'a', item @ ..] => self.array(item, depth + 1).map(Value::List),
            [b'(' | b'{', fields @ .., b')' | b'}'] if !fields.is_empty() => {
                self.at = self.at.next_multiple_of(8);
                self.values(fields, depth + 1).map(Value::List)
            }
            [code] if b"ybnqiuxtdh".contains(code) => {
                self.number(alignment(*code)).map(Value::Number)
            }
            _ => None,
        }
    }

    fn array(&mut self, item: &[u8], depth: usize) -> Option<Vec<Value>> {
        let length = self.number(4)? as usize;
        self.at = self.at.next_multiple_of(alignment(*item.first()?));
        let end = self.at + length;
        if item == b"y" {
            self.take(length)?;
        }
        let mut items = Vec::new();
        while self.at < end {
            items.push(self.value(item, depth)?);
        }
        (self.at == end).then_some(items)
    }

    fn text(&mut self, length_size: usize) -> Option<String> {
        let length = self.number(length_size)? as usize;
        let text = self.take(length + 1)?.strip_suffix(b"\0")?;
        String::from_utf8(text.to_vec()).ok()
    }

    /// The first byte of a message gives its byte order.
    pub fn number(&mut self, size: usize) -> Option<u64> {
        self.at = self.at.next_multiple_of(size);
        let mut bytes = self.take(size)?.to_vec();
        if self.message[0] == b'l' {
            bytes.reverse();
        }
        Some(bytes.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte)))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.message.get(self.at..self.at + length)?;
        self.at += length;
        Some(bytes)
    }
}

fn alignment(code: u8) -> usize {
    match code {
        b'y' | b'g' | b'v' => 1,
        b'n' | b'q' => 2,
        b'x' | b't' | b'd' | b'(' | b'{' => 8,
        _ => 4,
    }
}

/// The length of the first whole type in a signature.
fn type_length(signature: &[u8]) -> Option<usize> {
    let mut open = 0usize;
    for (index, code) in signature.iter().enumerate() {
        match code {
            b'a' => continue,
            b'(' | b'{' => open += 1,
            b')' | b'}' => open = open.checked_sub(1)?,
            _ => {}
        }
        if open == 0 {
            return Some(index + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_signature_or_content_makes_it_panic_or_loop() {
        let contents =
            [vec![b'l'; 64], [b"l".as_slice(), &[0; 63]].concat(), b"l\x01v\0".repeat(99)];
        let codes = b"ay(){}vsu";
        for number in 0..codes.len().pow(4) {
            let signature =
                [0, 1, 2, 3].map(|place| codes[number / codes.len().pow(place) % codes.len()]);
            for message in &contents {
                let mut decoder = Decoder { message, at: 1 };
                assert!(decoder.values(&signature, 0).is_none() || decoder.at <= message.len() + 7);
            }
        }
    }
}
