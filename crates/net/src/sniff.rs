//! Tells a protocol by its first bytes.

use std::io;
use std::time::Duration;

use crate::wire::Reader;

const MAX_OPENING: usize = 64 << 10;
const MAX_METHOD: usize = 24;
/// A side that is silent for this long is waiting for the other to speak.
pub const SILENCE: Duration = Duration::from_millis(500);
const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "PRI"];
const TLS_HANDSHAKE: u8 = 0x16;
const SERVER_NAME_EXTENSION: u16 = 0;
const ALPN_EXTENSION: u16 = 16;
/// How a typed Redis session starts, as far as no other protocol starts the same way.
const INLINE_REDIS: &[&str] = &[
    "PING",
    "AUTH",
    "HELLO",
    "SELECT",
    "INFO",
    "DBSIZE",
    "KEYS",
    "SCAN",
    "EXISTS",
    "MULTI",
    "CLIENT",
    "CONFIG",
    "FLUSHALL",
    "FLUSHDB",
    "SWAPDB",
    "DEL",
    "UNLINK",
    "EVAL",
    "SHUTDOWN",
    "DEBUG",
    "ECHO",
    "REPLICAOF",
    "SLAVEOF",
    "SCRIPT",
    "FUNCTION",
    "MSET",
    "MGET",
    "HSET",
    "HGETALL",
];

#[derive(Debug, PartialEq)]
pub enum Protocol {
    Tls(Hello),
    Http { is_for_a_proxy: bool },
    Postgres,
    Mysql,
    Redis,
    Other,
}

/// What a TLS client says of itself.
#[derive(Debug, Default, PartialEq)]
pub struct Hello {
    pub server_name: Option<String>,
    /// The protocols that it offers by ALPN.
    pub protocols: Vec<Vec<u8>>,
}

impl Hello {
    pub fn offers(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|offered| offered == protocol.as_bytes())
    }

    pub fn may_be_http(&self) -> bool {
        self.protocols.is_empty()
            || ["h2", "http/1.1", "http/1.0"].iter().any(|each| self.offers(each))
    }
}

/// By what the client sends first. `None` until there are enough bytes to tell.
pub fn by_client(bytes: &[u8]) -> io::Result<Option<Protocol>> {
    if bytes.len() > MAX_OPENING {
        return Err(io::Error::other("the first message is too long"));
    }
    Ok(match bytes {
        [] | [TLS_HANDSHAKE] => None,
        [TLS_HANDSHAKE, 3, ..] => client_hello(bytes)?.map(Protocol::Tls),
        // A length, then version 3 or one of the special requests.
        [0] | [0, 0] | [0, 0, _] | [0, 0, _, _] | [0, 0, _, _, 0 | 4] => None,
        [0, 0, _, _, 0, 3] | [0, 0, _, _, 0, 3, _] | [0, 0, _, _, 0, 3, _, _] => None,
        // Kafka's request for metadata starts alike, but has a number where a setting's name starts.
        [0, 0, _, _, 0, 3, _, _, 1..=255, ..] | [0, 0, 0, _, 4, 0xd2, ..] => {
            Some(Protocol::Postgres)
        }
        [b'*', rest @ ..] => redis_array(rest),
        _ => first_line(bytes),
    })
}

/// How long to wait for more, when `by_client` cannot tell yet. `None` is for as long as it takes.
pub fn patience(bytes: &[u8]) -> Option<Duration> {
    let starts = |word: &&str| {
        let mut pairs = word.bytes().chain(*b" ").zip(bytes.trim_ascii_start());
        pairs.all(|(own, sent)| own.eq_ignore_ascii_case(sent))
    };
    if bytes.first() == Some(&TLS_HANDSHAKE) || METHODS.iter().any(starts) {
        return None;
    }
    let is_other_word = is_method(bytes) && !INLINE_REDIS.iter().chain(&["SET"]).any(starts);
    Some(if is_other_word { Duration::ZERO } else { SILENCE })
}

/// By what the server sends first. `None` until there are enough bytes to tell.
pub fn by_server(bytes: &[u8]) -> Option<Protocol> {
    // A short length, sequence number 0, protocol 10 and the start of a version.
    match bytes {
        [] | [_] | [_, 0] | [_, 0, 0] | [_, 0, 0, 0] | [_, 0, 0, 0, 10] => None,
        [32..=255, 0, 0, 0, 10, b' '..=b'~', ..] => Some(Protocol::Mysql),
        _ => Some(Protocol::Other),
    }
}

/// A count, and the start of the first string.
fn redis_array(bytes: &[u8]) -> Option<Protocol> {
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &bytes[digits..] {
        [] | [b'\r'] | [b'\r', b'\n'] => None,
        [b'\r', b'\n', b'$', ..] => Some(Protocol::Redis),
        _ => Some(Protocol::Other),
    }
}

fn is_method(word: &[u8]) -> bool {
    word.len() <= MAX_METHOD
        && word.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
}

/// HTTP servers skip blank lines before a request, and some take any word as a method.
fn first_line(bytes: &[u8]) -> Option<Protocol> {
    let bytes = bytes.trim_ascii_start();
    let line = bytes.split(|&byte| byte == b'\n').next()?;
    let words: Vec<_> =
        line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
    Some(match words[..] {
        [method, ..] if !is_method(method) => Protocol::Other,
        _ if !bytes.contains(&b'\n') => return None,
        [_, target, .., version] if version.to_ascii_uppercase().starts_with(b"HTTP/") => {
            Protocol::Http { is_for_a_proxy: !b"/*".contains(&target[0]) }
        }
        [verb, greeted, ..]
            if verb.eq_ignore_ascii_case(b"HELLO") && !matches!(greeted, b"2" | b"3") =>
        {
            Protocol::Other
        }
        // memcached has these too, but only in lower case.
        [b"GET", [b'0'..=b'z', ..]] | [b"SET", _, _, ..] => Protocol::Redis,
        [verb, ..]
            if INLINE_REDIS.iter().any(|known| verb.eq_ignore_ascii_case(known.as_bytes())) =>
        {
            Protocol::Redis
        }
        _ => Protocol::Other,
    })
}

/// rustls has a parser too, but it rejects versions that the client and its server may both speak.
fn client_hello(bytes: &[u8]) -> io::Result<Option<Hello>> {
    let mut records = Reader(bytes);
    let mut message = Vec::new();
    while let Some([TLS_HANDSHAKE, _, _]) = records.bytes(3)
        && let Some(fragment) = records.u16_be_prefixed()
    {
        message.extend_from_slice(fragment);
    }
    let [_kind, high, middle, low, body @ ..] = &message[..] else { return Ok(None) };
    let length = u32::from_be_bytes([0, *high, *middle, *low]) as usize;
    let Some(body) = body.get(..length) else { return Ok(None) };
    read_hello(Reader(body)).map(Some).ok_or_else(|| io::Error::other("malformed TLS hello"))
}

fn read_hello(mut body: Reader<'_>) -> Option<Hello> {
    let _version_and_random = body.bytes(2 + 32)?;
    let _session = body.u8_prefixed()?;
    let _ciphers = body.u16_be_prefixed()?;
    let _compression = body.u8_prefixed()?;
    let mut extensions = Reader(if body.0.is_empty() { &[] } else { body.u16_be_prefixed()? });
    let mut hello = Hello::default();
    while let Some(kind) = extensions.u16_be() {
        let mut extension = Reader(extensions.u16_be_prefixed()?);
        if kind == SERVER_NAME_EXTENSION {
            let mut names = Reader(extension.u16_be_prefixed()?);
            let _name_type = names.u8()?;
            let name = std::str::from_utf8(names.u16_be_prefixed()?).ok()?;
            // With a second name, the server might choose one that was not judged.
            if !names.0.is_empty() || hello.server_name.is_some() || !is_host(name) {
                return None;
            }
            hello.server_name = Some(name.trim_end_matches('.').to_ascii_lowercase());
        } else if kind == ALPN_EXTENSION {
            let mut protocols = Reader(extension.u16_be_prefixed()?);
            while let Some(protocol) = protocols.u8_prefixed() {
                hello.protocols.push(protocol.to_vec());
            }
        }
    }
    Some(hello)
}

fn is_host(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, mutations_of};

    /// A TLS 1.1 hello for `a.test` that offers `h2`, in two records.
    fn old_hello() -> Vec<u8> {
        let extensions = b"\0\0\0\x0b\0\x09\0\0\x06A.test\0\x10\0\x05\0\x03\x02h2";
        let body = [b"\x03\x02", &[7; 32][..], b"\0\0\x02\0\x2f\x01\0\0\x18", extensions].concat();
        let message = [&[1, 0, 0, body.len() as u8][..], &body].concat();
        let record = |part: &[u8]| [&[TLS_HANDSHAKE, 3, 1, 0, part.len() as u8], part].concat();
        [record(&message[..10]), record(&message[10..])].concat()
    }

    fn openings() -> Vec<(Vec<u8>, Protocol)> {
        let hello = Hello { server_name: Some("a.test".into()), protocols: vec![b"h2".into()] };
        vec![
            (b"\r\nget /a HTTP/1.1\r\n".into(), Protocol::Http { is_for_a_proxy: false }),
            (b"CONNECT a:1 HTTP/1.1\n".into(), Protocol::Http { is_for_a_proxy: true }),
            (b"\0\0\0\x08\x04\xd2".into(), Protocol::Postgres),
            (b"\0\0\0\x30\0\x03\0\0u".into(), Protocol::Postgres),
            (b"\0\0\0\x30\0\x03\0\x0c\0".into(), Protocol::Other),
            (b"hello world\n".into(), Protocol::Other),
            (b"*12\r\n$".into(), Protocol::Redis),
            (b"flushall\r\n".into(), Protocol::Redis),
            (b"set k 0 0 1\r\n".into(), Protocol::Other),
            (b"GET /\r\n".into(), Protocol::Other),
            (b"SSH-2".into(), Protocol::Other),
            (old_hello(), Protocol::Tls(hello)),
        ]
    }

    #[test]
    fn each_protocol_is_told_however_its_bytes_are_split() {
        for (opening, expected) in openings() {
            for length in 0..opening.len() {
                assert_eq!(by_client(&opening[..length]).unwrap(), None, "{length} of {opening:?}");
            }
            assert_eq!(by_client(&opening).unwrap(), Some(expected));
        }
        assert_eq!(by_server(b"\x4a\0\0\0\x0a8.4"), Some(Protocol::Mysql));
        assert_eq!(by_server(b"220 mail"), Some(Protocol::Other));
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn later_bytes_do_not_change_the_protocol(
            bytes in prop::sample::select(Vec::from_iter(openings().into_iter().map(|each| each.0)))
                .prop_flat_map(|opening| mutations_of(&opening)),
        ) {
            if let Ok(Some(protocol)) = by_client(&bytes) {
                prop_assert_eq!(by_client(&[&bytes[..], b"more\r\n"].concat()).unwrap(), Some(protocol));
            }
        }
    }
}
