//! Reads the refs of a push, in git's smart HTTP protocol.

use std::io::Read;

use flate2::read::GzDecoder;
use hyper::http::request::Parts;
use hyper::{Method, header};
use percent_encoding::percent_decode_str;
use reins_sys::LogError;

use super::text::{MAX_WHOLE, normalised};

/// In hexadecimal digits.
const MIN_OBJECT_ID: usize = 40;

#[derive(Debug, PartialEq)]
pub struct RefUpdate {
    pub name: String,
    pub is_deletion: bool,
}

pub fn is_push(head: &Parts) -> bool {
    head.method == Method::POST
        && normalised(&percent_decode_str(head.uri.path()).decode_utf8_lossy())
            .ends_with("/git-receive-pack")
}

/// `None` until `body` holds the whole list.
pub fn ref_updates(head: &Parts, body: &[u8]) -> Option<Vec<RefUpdate>> {
    match head.headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
        None | Some(b"identity") => read_commands(body),
        Some(b"gzip" | b"x-gzip") => {
            let mut plain = Vec::new();
            // The body may be only begun, and what could be read of it is kept.
            GzDecoder::new(body)
                .take(MAX_WHOLE as u64)
                .read_to_end(&mut plain)
                .log_error("unzip a push");
            read_commands(&plain)
        }
        Some(_) => None,
    }
}

/// Each line starts with its length in four hexadecimal digits, and `0000` ends the list.
fn read_commands(mut body: &[u8]) -> Option<Vec<RefUpdate>> {
    let mut updates = Vec::new();
    loop {
        let length = usize::from_str_radix(std::str::from_utf8(body.get(..4)?).ok()?, 16).ok()?;
        if length == 0 {
            return Some(updates);
        }
        let before_capabilities = body.get(4..length)?.split(|&byte| byte == 0).next()?;
        let line = String::from_utf8_lossy(before_capabilities);
        if let [old, new, name] = line.trim_end().splitn(3, ' ').collect::<Vec<_>>()[..]
            && old.len() >= MIN_OBJECT_ID
        {
            let is_deletion = new.bytes().all(|digit| digit == b'0');
            updates.push(RefUpdate { name: name.to_owned(), is_deletion });
        }
        body = &body[length..];
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{config, mutations_of};

    fn deletion() -> Vec<u8> {
        let line = format!("{} {} refs/heads/old\0 report-status", "a".repeat(40), "0".repeat(40));
        format!("{:04x}{line}0000PACK", line.len() + 4).into_bytes()
    }

    #[test]
    fn the_refs_of_a_push_are_read_once_they_are_complete() {
        let body = deletion();
        let expected = Some(vec![RefUpdate { name: "refs/heads/old".into(), is_deletion: true }]);
        assert_eq!(read_commands(&body), expected);
        assert_eq!(read_commands(&body[..body.len() - 6]), None);

        let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipper.write_all(&body).unwrap();
        let (head, ()) = hyper::Request::post("/")
            .header("content-encoding", "gzip")
            .body(())
            .unwrap()
            .into_parts();
        assert_eq!(ref_updates(&head, &zipper.finish().unwrap()), expected);
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn no_ref_is_made_up(body in mutations_of(&deletion())) {
            prop_assert!(read_commands(&body).is_none_or(|updates| updates.len() < 2));
        }
    }
}
