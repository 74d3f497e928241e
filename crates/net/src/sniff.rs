//! Tells a protocol by a client's first bytes.

use std::io;

use rustls::server::Acceptor;

const LONGEST_OPENING: usize = 64 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Debug, PartialEq)]
pub enum Protocol {
    Tls { name: Option<String>, may_be_http: bool, is_postgres: bool },
    Http { is_for_a_proxy: bool },
    Postgres,
    Other,
}

/// `None` until there are enough bytes to tell.
pub fn sniff(bytes: &[u8]) -> io::Result<Option<Protocol>> {
    match bytes {
        _ if bytes.len() > LONGEST_OPENING => {
            Err(io::Error::other("the first message is too long"))
        }
        [] => Ok(None),
        [TLS_HANDSHAKE] | [0] | [0, 0] | [0, 0, _] | [0, 0, _, _] | [0, 0, _, _, 0 | 4] => Ok(None),
        [TLS_HANDSHAKE, 3, ..] => client_hello(bytes),
        // A length, then protocol 3 or one of the special requests.
        [0, 0, _, _, 0, 3, ..] | [0, 0, 0, _, 4, 0xd2, ..] => Ok(Some(Protocol::Postgres)),
        _ => Ok(request_line(bytes)),
    }
}

fn client_hello(mut bytes: &[u8]) -> io::Result<Option<Protocol>> {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        acceptor.read_tls(&mut bytes)?;
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            let hello = accepted.client_hello();
            let offers = |wanted: &[&[u8]]| {
                hello.alpn().map(|mut offered| offered.any(|protocol| wanted.contains(&protocol)))
            };
            let (may_be_http, is_postgres) = (
                offers(&[b"h2", b"http/1.1", b"http/1.0"]) != Some(false),
                offers(&[b"postgresql"]) == Some(true),
            );
            return Ok(Some(Protocol::Tls {
                name: hello.server_name().map(str::to_owned),
                may_be_http,
                is_postgres,
            }));
        }
    }
    Ok(None)
}

/// Servers skip blank lines before a request, and some take any word as a method.
fn request_line(bytes: &[u8]) -> Option<Protocol> {
    let bytes = bytes.trim_ascii_start();
    let line = bytes.split(|&byte| byte == b'\n').next()?.trim_ascii_end();
    let words: Vec<_> =
        line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
    let is_method = |word: &[u8]| {
        word.len() <= 24
            && word.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
    };
    match words[..] {
        [method, ..] if !is_method(method) => Some(Protocol::Other),
        _ if !bytes.contains(&b'\n') => None,
        [_, target, .., version] if version.to_ascii_uppercase().starts_with(b"HTTP/") => {
            Some(Protocol::Http { is_for_a_proxy: !b"/*".contains(&target[0]) })
        }
        _ => Some(Protocol::Other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_protocol_is_told_however_its_bytes_are_split() {
        for (opening, expected) in [
            (&b"\r\nget /a HTTP/1.1\r\n"[..], Protocol::Http { is_for_a_proxy: false }),
            (b"CONNECT a:1 HTTP/1.1\n", Protocol::Http { is_for_a_proxy: true }),
            (b"\0\0\0\x08\x04\xd2", Protocol::Postgres),
            (b"\0\0\0\x30\0\x03", Protocol::Postgres),
            (b"SSH-2", Protocol::Other),
            (b"PING\r\n", Protocol::Other),
        ] {
            assert!(
                (0..opening.len()).all(|length| sniff(&opening[..length]).unwrap().is_none()),
                "{opening:?}"
            );
            assert_eq!(sniff(opening).unwrap(), Some(expected));
            assert!(
                crate::mutations(opening)
                    .any(|bytes| matches!(sniff(&bytes), Ok(Some(Protocol::Other))))
            );
            crate::mutations(opening).for_each(|bytes| drop(sniff(&bytes)));
        }
    }
}
