//! The data types of RFC 4251, and the agent protocol's framing.

use std::io::{self, Read, Write};

/// OpenSSH's own limit.
const MAX_MESSAGE_BYTES: usize = 256 << 10;

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    /// A positive integer, without leading zeros.
    pub fn integer(&mut self) -> Option<&'a [u8]> {
        self.string().map(without_zeros)
    }
}

pub fn without_zeros(integer: &[u8]) -> &[u8] {
    &integer[integer.iter().take_while(|&&byte| byte == 0).count()..]
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn integer(bytes: &[u8]) -> Vec<u8> {
    match without_zeros(bytes) {
        bytes @ [0x80..=0xff, ..] => string(&[&[0], bytes].concat()),
        bytes => string(bytes),
    }
}

pub fn read_message(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other("an ssh agent message is too long"));
    }
    let mut message = vec![0; length];
    stream.read_exact(&mut message)?;
    Ok(message)
}

pub fn write_message(stream: &mut impl Write, message: &[u8]) -> io::Result<()> {
    stream.write_all(&string(message))
}
