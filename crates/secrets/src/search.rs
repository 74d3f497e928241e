//! Looks for many spellings in one pass, so that a file's cost does not grow with its secrets.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Each place in `text` of any of `spellings`, with the index of that spelling.
pub fn occurrences(spellings: &[&str], text: &[u8]) -> Vec<(usize, Range<usize>)> {
    let mut builder = AhoCorasick::builder();
    let automaton = builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(spellings);
    let automaton = automaton.expect("the secrets of small files are far below its limits");
    let found = automaton.find_overlapping_iter(text);
    found.map(|found| (found.pattern().as_usize(), found.range())).collect()
}
