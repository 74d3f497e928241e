//! The little of DNS that a stub needs: one question in, some addresses out (RFC 1035).
//!
//! simple-dns would reject a question of a type that it lacks, such as SSHFP or TLSA, and those
//! must be forwarded too.

use std::net::IpAddr;

use crate::wire::Reader;

pub const A: u16 = 1;
pub const PTR: u16 = 12;
pub const AAAA: u16 = 28;
pub const SVCB: u16 = 64;
pub const HTTPS: u16 = 65;

const HEADER: usize = 12;
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// This many fit in 512 bytes after the longest question.
const MAX_ANSWERS: usize = 8;
const SECONDS_TO_LIVE: u32 = 30;
const CLASS_INTERNET: u16 = 1;
/// A compressed name that points at the question's.
const QUESTIONS_NAME: [u8; 2] = [0xc0, HEADER as u8];

// The header's flags.
const RESPONSE: u16 = 0x8000;
const OPCODE: u16 = 0x7800;
const RECURSION_DESIRED: u16 = 0x0100;
const RECURSION_AVAILABLE: u16 = 0x0080;

#[derive(Clone, Copy)]
pub enum Code {
    NoError = 0,
    ServerFailure = 2,
    NoSuchName = 3,
    Refused = 5,
}

pub struct Query<'a> {
    /// In lower case, without the last dot.
    pub name: String,
    pub kind: u16,
    id: u16,
    flags: u16,
    /// The question as it came.
    question: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Reader(bytes);
        let id = fields.u16_be()?;
        let flags = fields.u16_be()?;
        let question_count = fields.u16_be()?;
        let _other_counts = fields.bytes(6)?;
        let mut labels = Vec::new();
        while let label @ [_, ..] = fields.u8_prefixed()? {
            let is_plain =
                label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
            if !is_plain || label.len() > MAX_LABEL {
                return None;
            }
            labels.push(std::str::from_utf8(label).ok()?);
        }
        let name = labels.join(".").to_ascii_lowercase();
        let kind = fields.u16_be()?;
        let _class = fields.u16_be()?;
        if flags & (RESPONSE | OPCODE) != 0 || question_count != 1 || name.len() > MAX_NAME {
            return None;
        }
        Some(Self { name, kind, id, flags, question: &bytes[HEADER..bytes.len() - fields.0.len()] })
    }

    /// The question alone. Whatever else the run put in its query stays here.
    pub fn bare(&self) -> Vec<u8> {
        self.with_header(RECURSION_DESIRED, 0)
    }

    /// Answers with those of `addresses` that are of the kind asked for.
    pub fn reply(&self, code: Code, addresses: &[IpAddr]) -> Vec<u8> {
        let data = addresses.iter().filter_map(|address| match (address, self.kind) {
            (IpAddr::V4(ip), A) => Some(ip.octets().to_vec()),
            (IpAddr::V6(ip), AAAA) => Some(ip.octets().to_vec()),
            _ => None,
        });
        self.with_answers(code, data.take(MAX_ANSWERS).collect())
    }

    /// Answers a PTR query. `None` if the name does not fit in a message.
    pub fn reply_with_name(&self, name: &str) -> Option<Vec<u8>> {
        let mut data = Vec::new();
        for label in name.split('.').chain([""]) {
            data.push(u8::try_from(label.len()).ok().filter(|_| label.len() <= MAX_LABEL)?);
            data.extend(label.as_bytes());
        }
        (name.len() <= MAX_NAME).then(|| self.with_answers(Code::NoError, vec![data]))
    }

    /// The address that a name under `in-addr.arpa` or `ip6.arpa` stands for.
    pub fn reversed_address(&self) -> Option<IpAddr> {
        let parts = |rest: &'_ str| Vec::from_iter(rest.rsplit('.').map(String::from));
        if let Some(octets) = self.name.strip_suffix(".in-addr.arpa") {
            return parts(octets).join(".").parse().ok();
        }
        let digits = parts(self.name.strip_suffix(".ip6.arpa")?);
        let is_whole = digits.len() == 32 && digits.iter().all(|digit| digit.len() == 1);
        let bits = u128::from_str_radix(&digits.concat(), 16).ok().filter(|_| is_whole)?;
        Some(IpAddr::V6(bits.into()))
    }

    fn with_answers(&self, code: Code, data: Vec<Vec<u8>>) -> Vec<u8> {
        let flags = RESPONSE | RECURSION_AVAILABLE | self.flags & RECURSION_DESIRED | code as u16;
        let mut reply = self.with_header(flags, data.len() as u16);
        for answer in data {
            reply.extend(QUESTIONS_NAME);
            reply.extend(self.kind.to_be_bytes());
            reply.extend(CLASS_INTERNET.to_be_bytes());
            reply.extend(SECONDS_TO_LIVE.to_be_bytes());
            reply.extend((answer.len() as u16).to_be_bytes());
            reply.extend(answer);
        }
        reply
    }

    fn with_header(&self, flags: u16, answer_count: u16) -> Vec<u8> {
        let header = [self.id, flags, 1, answer_count, 0, 0].map(u16::to_be_bytes);
        [header.as_flattened(), self.question].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, mutations_of};

    const SAMPLE: &[u8] =
        b"\x12\x34\x01\x00\0\x01\0\0\0\0\0\x01\x03Api\x04test\0\0\x01\0\x01smuggled";

    #[test]
    fn only_the_question_is_kept() {
        let query = Query::parse(SAMPLE).unwrap();
        assert_eq!(query.name, "api.test");
        assert_eq!(
            query.bare(),
            b"\x12\x34\x01\x00\0\x01\0\0\0\0\0\0\x03Api\x04test\0\0\x01\0\x01"
        );
        let reply = query.reply(Code::NoError, &[[1, 2, 3, 4].into(), [0; 16].into()]);
        assert!(reply.ends_with(&[0, 4, 1, 2, 3, 4]));
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn any_query_is_dropped_or_gets_a_reply_that_fits(bytes in mutations_of(SAMPLE)) {
            if let Some(query) = Query::parse(&bytes) {
                prop_assert!(query.reply(Code::NoError, &[[1; 16].into(); 20]).len() <= 512);
            }
        }
    }
}
