//! Combines a change of the run's, which reins has held back, with what was written meanwhile.

use std::io;

use similar::TextMerge;

/// Returns `current` with the run's change from `base` to `edited`. Fails if the changes overlap.
pub fn merge(base: &[u8], edited: &[u8], current: &[u8]) -> io::Result<Vec<u8>> {
    if current == base {
        return Ok(edited.to_vec());
    }
    // Two appends do not overlap, though a merge by lines would not know their order.
    if let Some(appended) = edited.strip_prefix(base)
        && current.starts_with(base)
        && current.ends_with(b"\n")
        && base.ends_with(b"\n")
        && current != edited
    {
        return Ok([current, appended].concat());
    }
    let merge = TextMerge::from_lines(base, edited, current);
    if merge.is_conflicted() {
        return Err(edited_meanwhile());
    }
    let mut merged = Vec::new();
    merge.to_writer(&mut merged)?;
    Ok(merged)
}

pub fn edited_meanwhile() -> io::Error {
    io::Error::other("the file was edited meanwhile, and that edit stays")
}
