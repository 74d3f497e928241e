//! Secrets that are sure to be ones in any file: a token of a known format, a private key, or a
//! URL's password. This runs on every small file that a run reads, so most text is skipped unread.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memmem, memrchr};
use wide::u8x16;

use super::scanner::Scanner;
use crate::harmless::{is_sample, is_words};

/// No token is shorter.
const MIN_TOKEN_LENGTH: usize = 16;
const BLOCK: usize = 16;
/// The last part of a UUID has this length.
const MIN_RANDOM_LENGTH: usize = 12;
const KEY_MARKERS: [&str; 2] = ["PRIVATE KEY", "Private-Lines"];

impl Scanner {
    /// The lines of `content` that hold such a secret, or part of one.
    pub fn lines_with_secrets(&self, content: &[u8]) -> Vec<String> {
        if let Some((encoding, _)) = Encoding::for_bom(content)
            && encoding != UTF_8
        {
            return self.lines_with_secrets(encoding.decode(content).0.as_bytes());
        }
        let suspects = suspect_lines(content);
        if suspects.is_empty() {
            return Vec::new();
        }
        let text_of = |line: Range<usize>| UTF_8.decode_without_bom_handling(&content[line]).0;
        let has_key =
            KEY_MARKERS.iter().any(|marker| memmem::find(content, marker.as_bytes()).is_some())
                && self.has_sure_secret(&text_of(0..content.len()));
        let lines =
            suspects.into_iter().map(text_of).filter(|line| has_key || self.has_sure_secret(line));
        lines.map(|line| line.trim_end_matches('\r').to_owned()).collect()
    }

    fn has_sure_secret(&self, text: &str) -> bool {
        self.sure_spans(text).any(|span| {
            let Some(value) = text.get(span.clone()) else { return true };
            let is_password = text[span.end..].starts_with('@');
            // `postgres://app:devpassword@db` guards nothing.
            let is_for_development =
                is_password && is_words(value) && is_local(&text[span.end + 1..]);
            !is_sample(value) && !is_for_development
        })
    }
}

/// Whether a URL's host, at the start of `text`, is this machine or a container beside it.
fn is_local(text: &str) -> bool {
    let host =
        text.split(|next: char| !next.is_ascii_alphanumeric() && !".-_".contains(next)).next();
    host.is_some_and(|host| !host.contains('.') || host == "127.0.0.1")
}

/// The lines with a long word that is no plain identifier, or with a login in a URL.
fn suspect_lines(content: &[u8]) -> Vec<Range<usize>> {
    let line_around = |at: usize| {
        let start = memrchr(b'\n', &content[..at]).map_or(0, |end| end + 1);
        start..memchr(b'\n', &content[at..]).map_or(content.len(), |length| at + length)
    };
    let mut lines = Vec::new();
    let mut at = 0;
    while let Some(word) = next_long_word(content, at) {
        at = word.end;
        if could_be_token(&content[word.clone()]) {
            lines.push(line_around(word.start));
            at = lines[lines.len() - 1].end;
        }
    }
    let mut at = 0;
    while let Some(found) = memchr(b'@', &content[at..]) {
        let line = line_around(at + found);
        at = line.end;
        if memmem::find(&content[line.clone()], b"://").is_some() {
            lines.push(line);
        }
    }
    lines.sort_by_key(|line| line.start);
    lines.dedup();
    lines
}

/// False for a name in one case that is made of short words, as most constants and paths are.
fn could_be_token(word: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| word.iter().any(test);
    let has_upper = has(u8::is_ascii_uppercase);
    let mut parts = word.split(|byte| !byte.is_ascii_alphanumeric());
    has_upper && has(u8::is_ascii_lowercase)
        || (has_upper || has(u8::is_ascii_digit))
            && parts.any(|part| part.len() >= MIN_RANDOM_LENGTH)
}

/// Goes through the text sixteen bytes at a time.
fn next_long_word(content: &[u8], from: usize) -> Option<Range<usize>> {
    let (blocks, rest) = content[from..].as_chunks();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut start = from;
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let ends = word_ends(*block);
        if ends == 0 {
            continue;
        }
        let at = from + index * BLOCK;
        let end = at + ends.trailing_zeros() as usize;
        if end - start >= MIN_TOKEN_LENGTH {
            return Some(start..end);
        }
        // Any other word within the block is too short.
        start = at + BLOCK - ends.leading_zeros() as usize;
    }
    None
}

/// A bit for each byte that is no letter, digit, `_`, `-`, `+` or `/`.
fn word_ends(block: [u8; BLOCK]) -> u16 {
    let bytes = u8x16::from_array(block);
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    let is_between = |bytes: u8x16, first, last| {
        bytes.max(u8x16::splat(first)).min(u8x16::splat(last)).simd_eq(bytes)
    };
    let is_letter = is_between(bytes | u8x16::splat(b'a' - b'A'), b'a', b'z');
    let is_in_word = is_letter | is_between(bytes, b'/', b'9') | is(b'_') | is(b'-') | is(b'+');
    !(is_in_word.to_bitmask() as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_word_is_found_at_every_offset() {
        for before in 0..40 {
            for length in [15, 16, 17, 50] {
                for after in ["", " x"] {
                    let word = &"aZ09_-+/".repeat(7)[..length];
                    let text = format!("{}.{word}{after}", &"b[@ {:".repeat(7)[..before]);
                    let expected = (length >= 16).then_some(before + 1..before + 1 + length);
                    assert_eq!(next_long_word(text.as_bytes(), 0), expected, "{text}");
                }
            }
        }
    }

    #[test]
    fn only_sure_secrets_count() {
        let scanner = Scanner::new(Vec::new());
        let token = format!("ghp_{}", "k3Vd9Qw1z".repeat(4));
        let key = format!(
            "-----BEGIN PRIVATE KEY-----\r\n{0}\r\n{0}\r\n-----END PRIVATE KEY-----",
            "MIIEvQ".repeat(10)
        );
        for (text, lines) in [
            (format!("a\nfor the job: {token}\nb"), 1),
            (key, 2),
            ("https://me:hunter2x@git.test".into(), 1),
            ("postgres://app:k3Vd9Qw1z@localhost/app".into(), 1),
            ("postgres://app:devpassword@db:5432/app".into(), 0),
            ("postgres://postgres:postgres@db.test/app".into(), 0),
            ("API_KEY = 'k3Vd9Qw1zk3Vd9Qw1zJx5Tn8Qw'".into(), 0),
            (token.replace("k3Vd", "XXXX"), 0),
        ] {
            assert_eq!(scanner.lines_with_secrets(text.as_bytes()).len(), lines, "{text}");
        }
    }
}
