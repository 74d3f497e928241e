//! The server's greeting and the client's login.

use std::io;

use tokio::io::AsyncReadExt;

use crate::proxy::pipe::malformed;
use crate::stream::Stream;
use crate::wire::Reader;

pub const HEADER: usize = 4;
const MAX_HANDSHAKE: usize = 128 << 10;

// Capabilities.
const CONNECT_WITH_DB: u32 = 1 << 3;
const COMPRESS: u32 = 1 << 5;
const PROTOCOL_41: u32 = 1 << 9;
const TLS: u32 = 1 << 11;
const SECURE_CONNECTION: u32 = 1 << 15;
const LENGTH_ENCODED_PASSWORD: u32 = 1 << 21;
const NO_EOF_PACKETS: u32 = 1 << 24;
const ZSTD: u32 = 1 << 26;
const QUERY_ATTRIBUTES: u32 = 1 << 27;

/// One packet with its header, and not a byte more, since TLS may follow.
pub async fn read_packet(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let header = stream.read_u32_le().await?;
    let length = (header & 0xff_ffff) as usize;
    if length > MAX_HANDSHAKE {
        return Err(malformed("handshake"));
    }
    let mut packet = header.to_le_bytes().to_vec();
    packet.resize(HEADER + length, 0);
    stream.read_exact(&mut packet[HEADER..]).await?;
    Ok(packet)
}

/// Takes the offer of compression out of a greeting, since it would hide the statements. Returns
/// the capabilities that are left.
pub fn withdraw_compression(greeting: &mut [u8]) -> io::Result<u32> {
    let version_length = greeting.get(HEADER + 1..).and_then(|rest| memchr::memchr(0, rest));
    // After the version come a connection id, part of the salt, and a filler.
    let start = HEADER + 1 + version_length.ok_or_else(|| malformed("greeting"))? + 1 + 4 + 8 + 1;
    let Some([a, b, _charset, _, _, c, d, ..]) = greeting.get_mut(start..) else {
        return Err(malformed("greeting"));
    };
    let offered = u32::from_le_bytes([*a, *b, *c, *d]) & !(COMPRESS | ZSTD);
    [*a, *b, *c, *d] = offered.to_le_bytes();
    Ok(offered)
}

/// The greeting's challenge, which comes in two parts.
pub fn salt(greeting: &[u8]) -> Option<Vec<u8>> {
    let mut fields = Reader(greeting.get(HEADER + 1..)?);
    let _version = fields.until_nul()?;
    let _connection_id = fields.bytes(4)?;
    let first = fields.bytes(8)?;
    let _capabilities_and_fillers = fields.bytes(19)?;
    Some([first, fields.bytes(12)?].concat())
}

pub fn requests_tls(response: &[u8]) -> bool {
    Reader(&response[HEADER..]).u32_le().is_some_and(|capabilities| capabilities & TLS != 0)
}

#[derive(Clone, Default)]
pub struct Login {
    pub user: String,
    /// Empty if there is none.
    pub database: String,
    /// What the client's first packet has for a password.
    pub proof: Vec<u8>,
    capabilities: u32,
}

impl Login {
    /// Also takes out any request for compression that the client makes unoffered.
    pub fn parse(response: &mut [u8], offered: u32) -> io::Result<Self> {
        let field = response[HEADER..].first_chunk_mut().ok_or_else(|| malformed("login"))?;
        let asked = u32::from_le_bytes(*field) & !(COMPRESS | ZSTD);
        *field = asked.to_le_bytes();
        Self::read(Reader(&response[HEADER..]), asked & offered).ok_or_else(|| malformed("login"))
    }

    fn read(mut fields: Reader<'_>, capabilities: u32) -> Option<Self> {
        if capabilities & PROTOCOL_41 == 0 {
            return None;
        }
        // The capabilities, the largest packet, the character set and a filler.
        fields.bytes(32)?;
        let user = text(fields.until_nul()?);
        let proof = if capabilities & LENGTH_ENCODED_PASSWORD != 0 {
            fields.length_encoded_bytes()?
        } else {
            skip_password(&mut fields, capabilities)?
        };
        let database = if capabilities & CONNECT_WITH_DB == 0 { None } else { fields.until_nul() };
        Some(Self {
            user,
            database: text(database.unwrap_or_default()),
            proof: proof.to_vec(),
            capabilities,
        })
    }

    pub fn change_user(&mut self, body: &[u8]) -> Option<()> {
        let mut fields = Reader(body);
        self.user = text(fields.until_nul()?);
        self.proof = skip_password(&mut fields, self.capabilities)?.to_vec();
        self.database = text(fields.until_nul()?);
        Some(())
    }

    /// Whether a list of columns or parameters has a packet that ends it.
    pub fn has_eof_packets(&self) -> bool {
        self.capabilities & NO_EOF_PACKETS == 0
    }

    /// What comes before the text of a query that has no attributes.
    pub fn empty_attributes(&self) -> &'static [u8] {
        if self.capabilities & QUERY_ATTRIBUTES == 0 { b"" } else { b"\0\x01" }
    }

    /// Since MySQL 8.0.23, attributes may come before a query's text.
    pub fn query_text<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        if self.capabilities & QUERY_ATTRIBUTES == 0 {
            return Some(body);
        }
        let mut fields = Reader(body);
        let count = fields.length_encoded()?;
        let _set_count = fields.length_encoded()?;
        if count > 0 {
            skip_attributes(&mut fields, count)?;
        }
        Some(fields.0)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn skip_password<'a>(fields: &mut Reader<'a>, capabilities: u32) -> Option<&'a [u8]> {
    if capabilities & SECURE_CONNECTION == 0 { fields.until_nul() } else { fields.u8_prefixed() }
}

fn skip_attributes(fields: &mut Reader<'_>, count: usize) -> Option<()> {
    let nulls = fields.bytes(count.div_ceil(8))?;
    let _has_types = fields.u8()?;
    let mut types = Vec::new();
    for _ in 0..count {
        types.push(fields.bytes(2)?[0]);
        let _name = fields.length_encoded_bytes()?;
    }
    for (index, column_type) in types.into_iter().enumerate() {
        let is_null = nulls[index / 8] >> (index % 8) & 1 == 1;
        // The sizes of the binary protocol's numbers. Everything else starts with its length.
        let length = match column_type {
            _ if is_null => 0,
            0x06 => 0,
            0x01 => 1,
            0x02 | 0x0d => 2,
            0x03 | 0x04 | 0x09 => 4,
            0x05 | 0x08 => 8,
            _ => fields.length_encoded()?,
        };
        fields.bytes(length)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, mutations_of};

    /// A string named `a`, a 64-bit number named `b` and a null named `c`.
    const WITH_ATTRIBUTES: &[u8] =
        b"\x03\x01\x04\x01\xfe\0\x01a\x08\0\x01b\x08\0\x01c\x02hi12345678drop table t";

    fn login() -> Login {
        Login { capabilities: QUERY_ATTRIBUTES, ..Login::default() }
    }

    #[test]
    fn a_querys_text_follows_its_attributes() {
        assert_eq!(login().query_text(b"\0\x01select 1"), Some(&b"select 1"[..]));
        assert_eq!(login().query_text(WITH_ATTRIBUTES), Some(&b"drop table t"[..]));
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn any_querys_text_is_its_end(body in mutations_of(WITH_ATTRIBUTES)) {
            prop_assert!(login().query_text(&body).is_none_or(|text| body.ends_with(text)));
        }
    }
}
