//! The parts of a request as text.

use hyper::HeaderMap;

/// Without dot segments, empty segments and path parameters.
pub fn normalised(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or(segment) {
            "" | "." => {}
            ".." => _ = kept.pop(),
            name => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}

pub fn headers_as_text(headers: &HeaderMap) -> String {
    let lines = headers
        .iter()
        .map(|(name, value)| format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes())));
    lines.collect()
}

/// The longest body that is judged whole.
pub const MAX_WHOLE: usize = 1 << 20;
