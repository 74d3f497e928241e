//! Reads the fields of a binary message. Each method gives `None` if the message is too short.

/// The bytes that are left.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u16_be(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u16_le(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32_be(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u32_le(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u8_prefixed(&mut self) -> Option<&'a [u8]> {
        let length = self.u8()?;
        self.bytes(length.into())
    }

    pub fn u16_be_prefixed(&mut self) -> Option<&'a [u8]> {
        let length = self.u16_be()?;
        self.bytes(length.into())
    }

    /// Also steps over the NUL.
    pub fn until_nul(&mut self) -> Option<&'a [u8]> {
        let text = self.bytes(memchr::memchr(0, self.0)?)?;
        self.u8()?;
        Some(text)
    }

    /// MySQL's integer of variable length.
    pub fn length_encoded(&mut self) -> Option<usize> {
        let size = match self.u8()? {
            0xfc => 2,
            0xfd => 3,
            0xfe => 8,
            small => return Some(small.into()),
        };
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(self.bytes(size)?);
        u64::from_le_bytes(bytes).try_into().ok()
    }

    pub fn length_encoded_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length_encoded()?;
        self.bytes(length)
    }
}
