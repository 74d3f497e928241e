//! Finding secrets in text: by their format, or because the run has read them.

mod allowlist;
mod assignments;
mod context;
mod gitleaks;
mod go_regex;
mod keywords;
mod passwords;
mod regexes;
mod scanner;
mod sure;
mod watchlist;

use std::borrow::Cow;
use std::ops::Range;

pub use gitleaks::load as load_gitleaks;
pub use scanner::{Scanner, SecretRule, known_spans};
pub use watchlist::Watchlist;

/// What stands where a secret was.
pub const REDACTED: &str = "[redacted]";

/// `text` with each of `spans` replaced.
pub fn redact(text: &str, mut spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_by_key(|span| span.start);
    let mut kept = Vec::new();
    let mut done = 0;
    for span in spans {
        if span.start >= done {
            kept.extend([&text.as_bytes()[done..span.start], REDACTED.as_bytes()]);
        }
        done = done.max(span.end);
    }
    kept.push(&text.as_bytes()[done..]);
    String::from_utf8_lossy(&kept.concat()).into_owned().into()
}
