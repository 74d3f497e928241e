//! Protocol Buffers without a schema, so that a field which is not known can be noticed.

use crate::failure::{Failure, Result};

const VARINT: u64 = 0;
const BYTES: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub number: u64,
    /// The content of a string or an inner message. Empty for an integer.
    pub bytes: &'a [u8],
    /// Zero for anything but an integer.
    pub integer: u64,
}

impl Field<'_> {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes).into_owned()
    }

    /// The key and the value, if it is an entry of a map of strings.
    pub fn entry(&self) -> Result<(String, String)> {
        let inner = fields(self.bytes)?;
        Ok((last_text(&inner, 1), last_text(&inner, 2)))
    }
}

/// The messages that are judged have only integers, strings and inner messages.
pub fn fields(mut message: &[u8]) -> Result<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let key = take_varint(&mut message)?;
        let value = take_varint(&mut message)?;
        let number = key >> 3;
        // The engine would cut a larger number short.
        if number > u64::from(u16::MAX) {
            return Err(malformed());
        }
        fields.push(match key & 7 {
            VARINT => Field { number, bytes: &[], integer: value },
            BYTES => {
                let length = usize::try_from(value).map_err(|_| malformed())?;
                Field {
                    number,
                    bytes: message.split_off(..length).ok_or_else(malformed)?,
                    integer: 0,
                }
            }
            _ => return Err(malformed()),
        });
    }
    Ok(fields)
}

/// Of several with one number, the last counts.
pub fn last<'a>(fields: &[Field<'a>], number: u64) -> Field<'a> {
    let found = fields.iter().rfind(|field| field.number == number);
    found.copied().unwrap_or(Field { number, bytes: &[], integer: 0 })
}

pub fn last_text(fields: &[Field<'_>], number: u64) -> String {
    last(fields, number).text()
}

pub fn encode(number: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | BYTES), &varint(bytes.len() as u64), bytes].concat()
}

/// A message of two strings, which is also how a map's entry is stored.
pub fn encode_pair(first: &str, second: &str) -> Vec<u8> {
    [encode(1, first.as_bytes()), encode(2, second.as_bytes())].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn take_varint(message: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *message.split_off_first().ok_or_else(malformed)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(malformed())
}

fn malformed() -> Failure {
    Failure::invalid("a message to BuildKit is malformed")
}
