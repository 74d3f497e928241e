//! The little of DNS that a stub needs: one question in, some addresses out.

use std::net::IpAddr;

pub const A: u16 = 1;
pub const PTR: u16 = 12;
pub const AAAA: u16 = 28;
pub const SVCB: u16 = 64;
pub const HTTPS: u16 = 65;

const HEADER: usize = 12;
const LONGEST_NAME: usize = 253;
/// These many fit in 512 bytes after the longest question.
const MOST_ANSWERS: usize = 8;
const SECONDS_TO_LIVE: u32 = 30;

#[derive(Clone, Copy)]
pub enum Code {
    Fine = 0,
    Failure = 2,
    NoSuchName = 3,
    Refused = 5,
}

pub struct Query<'a> {
    /// In lower case, without the last dot.
    pub name: String,
    pub kind: u16,
    /// The header and the question as they came.
    head: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let [_, _, flags, _, 0, 1, ..] = *bytes.first_chunk::<HEADER>()? else { return None };
        let (mut labels, mut at) = (Vec::new(), HEADER);
        while let length @ 1.. = usize::from(*bytes.get(at)?) {
            let label = bytes.get(at + 1..at + 1 + length).filter(|label| label.len() < 64)?;
            label
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
                .then_some(())?;
            labels.push(std::str::from_utf8(label).ok()?);
            at += 1 + length;
        }
        let (head, name) = (bytes.get(..at + 5)?, labels.join(".").to_ascii_lowercase());
        let is_query = flags & 0xf8 == 0;
        (is_query && name.len() <= LONGEST_NAME).then(|| Self {
            name,
            kind: u16::from_be_bytes([head[at + 1], head[at + 2]]),
            head,
        })
    }

    /// The question alone. Whatever else the run put in its query stays here.
    pub fn bare(&self) -> Vec<u8> {
        [&self.head[..2], &[1, 0, 0, 1, 0, 0, 0, 0, 0, 0], &self.head[HEADER..]].concat()
    }

    /// Answers with those of `addresses` that are of the kind asked for.
    pub fn reply(&self, code: Code, addresses: &[IpAddr]) -> Vec<u8> {
        let data = addresses.iter().filter_map(|address| match (address, self.kind) {
            (IpAddr::V4(ip), A) => Some(ip.octets().to_vec()),
            (IpAddr::V6(ip), AAAA) => Some(ip.octets().to_vec()),
            _ => None,
        });
        let record = |data: Vec<u8>| {
            [
                &[0xc0, HEADER as u8][..],
                &self.kind.to_be_bytes(),
                &[0, 1],
                &SECONDS_TO_LIVE.to_be_bytes(),
                &[0, data.len() as u8],
                &data,
            ]
            .concat()
        };
        let records: Vec<_> = data.take(MOST_ANSWERS).map(record).collect();
        let header = [
            self.head[0],
            self.head[1],
            0x80 | self.head[2] & 1,
            0x80 | code as u8,
            0,
            1,
            0,
            records.len() as u8,
            0,
            0,
            0,
            0,
        ];
        [&header, &self.head[HEADER..], &records.concat()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_query_is_answered_or_dropped() {
        let sample = b"\x12\x34\x01\x00\0\x01\0\0\0\0\0\x01\x03Api\x04test\0\0\x01\0\x01smuggled";
        let query = Query::parse(sample).unwrap();
        assert!(query.name == "api.test" && !query.bare().ends_with(b"smuggled"));
        assert!(
            query
                .reply(Code::Fine, &[[1, 2, 3, 4].into(), [0; 16].into()])
                .ends_with(&[0, 4, 1, 2, 3, 4])
        );
        for bytes in crate::mutations(sample) {
            assert!(Query::parse(&bytes).is_none_or(|query| query.reply(Code::Fine, &[[1; 16].into(); 20]).len() <= 512));
        }
    }
}
