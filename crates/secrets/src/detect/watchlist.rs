//! Exact values to look out for, also in base64, hex and URL encoding.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// Shorter values turn up by chance.
const MIN_VALUE_LENGTH: usize = 8;
/// This much of a longer value identifies it.
const MAX_VALUE_LENGTH: usize = 256;
const MAX_VALUES: usize = 2_000;

/// Values that must not leave.
#[derive(Default)]
pub struct Watchlist {
    values: BTreeSet<Vec<u8>>,
    finder: Option<AhoCorasick>,
}

impl Watchlist {
    /// Adds values, up to a limit.
    pub fn add(&mut self, values: impl IntoIterator<Item = String>) {
        let before = self.values.len();
        let values = values
            .into_iter()
            .filter(|value| value.len() >= MIN_VALUE_LENGTH)
            .take(MAX_VALUES - before);
        self.values.extend(values.map(|value| value.bytes().take(MAX_VALUE_LENGTH).collect()));
        if self.values.len() > before {
            // Host names arrive in lower case.
            let forms = self.values.iter().flat_map(|value| forms(value));
            self.finder = AhoCorasick::builder().ascii_case_insensitive(true).build(forms).ok();
        }
    }

    /// Whether it has no value.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Where `text` has one.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.finder
            .iter()
            .flat_map(|finder| finder.find_overlapping_iter(text))
            .map(|hit| hit.range())
            .collect()
    }

    /// Whether `text` has one, also where that is split over lines or the labels of a host name.
    pub fn is_in(&self, text: &str) -> bool {
        self.finder.as_ref().is_some_and(|finder| {
            // Encoders wrap their lines, and a host name has a dot every 63 bytes.
            let unquoted: Vec<u8> = percent_encoding::percent_decode_str(text).collect();
            let joined: Vec<u8> =
                unquoted.iter().copied().filter(|byte| !b"\r\n.".contains(byte)).collect();
            [text.as_bytes(), &unquoted, &joined].iter().any(|text| finder.is_match(text))
        })
    }
}

fn forms(value: &[u8]) -> Vec<Vec<u8>> {
    // Inside longer base64, a value can start at any of three offsets.
    let aligned = (0..3).map(|skip| &value[skip..skip + (value.len() - skip) / 3 * 3]);
    let base64 =
        aligned.flat_map(|part| [STANDARD_NO_PAD.encode(part), URL_SAFE_NO_PAD.encode(part)]);
    let quoted =
        percent_encoding::percent_encode(value, percent_encoding::NON_ALPHANUMERIC).to_string();
    base64
        .chain([hex::encode(value), quoted])
        .map(String::into_bytes)
        .chain([value.to_vec()])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_each_encoding_and_offset() {
        let mut list = Watchlist::default();
        list.add(["hunter2/hunter2?".to_owned()]);
        for prefix in ["", "a", "ab"] {
            let text = format!("{prefix}hunter2/hunter2?\n");
            for encoded in
                [STANDARD_NO_PAD.encode(&text), hex::encode_upper(&text), text.replace('/', "%2f")]
            {
                assert!(list.is_in(&encoded), "{encoded}");
            }
        }
        assert!(!list.is_in("hunter2"));
    }
}
