//! Finds the keywords of the secret rules, in any letter case.
//!
//! Every path in the log is searched, between calls that empty the CPU's caches. So this has one
//! small table, where an automaton would have a large one that takes milliseconds to build.

/// A byte is known by this many of its lowest bits, which are the same in either case.
const BITS: usize = 5;
const CLASSES: usize = 1 << BITS;

/// Both tables have a row for each pair of first bytes.
pub struct Keywords {
    /// A bit for each byte that comes third in some keyword.
    thirds: Box<[u32; CLASSES * CLASSES]>,
    entries: Vec<Vec<Entry>>,
}

struct Entry {
    /// The same bits, for this keyword alone.
    thirds: u32,
    text: Box<[u8]>,
    rule: usize,
}

/// A keyword in a text.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub start: usize,
    pub length: usize,
    pub rule: usize,
}

fn class(byte: u8) -> usize {
    usize::from(byte) % CLASSES
}

impl Keywords {
    /// Takes each keyword with the number of its rule.
    pub fn new<'a>(keywords: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let mut thirds = Box::new([0; CLASSES * CLASSES]);
        let mut entries = Vec::from_iter(thirds.iter().map(|_| Vec::new()));
        for (text, rule) in keywords {
            let text = text.as_bytes();
            // Anything may follow a short one.
            let classes_at = |at: usize| match text.get(at) {
                Some(&byte) => class(byte)..class(byte) + 1,
                None => 0..CLASSES,
            };
            let bits = classes_at(2).fold(0, |bits, third| bits | (1 << third));
            for first in classes_at(0) {
                for second in classes_at(1) {
                    let pair = first * CLASSES + second;
                    thirds[pair] |= bits;
                    entries[pair].push(Entry { thirds: bits, text: text.into(), rule });
                }
            }
        }
        Self { thirds, entries }
    }

    /// Every place where a keyword is, also within another.
    pub fn find(&self, text: &[u8]) -> Vec<Hit> {
        let mut hits = Vec::new();
        let class_at = |at: usize| text.get(at).map_or(0, |&byte| class(byte));
        let mut pair = class_at(0) * CLASSES + class_at(1);
        for start in 0..text.len() {
            let third = class_at(start + 2);
            let bit = 1 << third;
            if self.thirds[pair] & bit != 0 {
                let likely = self.entries[pair].iter().filter(|entry| entry.thirds & bit != 0);
                hits.extend(likely.filter_map(|entry| entry.hit_at(text, start)));
            }
            pair = pair % CLASSES * CLASSES + third;
        }
        hits
    }
}

impl Entry {
    fn hit_at(&self, text: &[u8], start: usize) -> Option<Hit> {
        let length = self.text.len();
        let found = text.get(start..start + length)?;
        found.eq_ignore_ascii_case(&self.text).then_some(Hit { start, length, rule: self.rule })
    }
}

#[cfg(test)]
mod tests {
    use aho_corasick::AhoCorasick;

    use super::*;

    #[test]
    fn it_finds_what_an_automaton_does() {
        let words = ["a", "B1", "ab", "abq", "q1_", "1_ab", "abab", "é", "QQQ", "ab"];
        let keywords = Keywords::new(words.into_iter().zip(0..));
        let automaton = AhoCorasick::builder().ascii_case_insensitive(true).build(words).unwrap();
        let alphabet = ["a", "A", "b", "B", "q", "Q", "1", "_", "!", "é", "\0"];
        let mut seed = 0x2545_f491_u32;
        for round in 0..5000 {
            let text = String::from_iter((0..round % 12).map(|_| {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                alphabet[(seed >> 16) as usize % alphabet.len()]
            }));
            let mut expected =
                Vec::from_iter(automaton.find_overlapping_iter(&text).map(|found| Hit {
                    start: found.start(),
                    length: found.len(),
                    rule: found.pattern().as_usize(),
                }));
            let mut hits = keywords.find(text.as_bytes());
            expected.sort();
            hits.sort();
            assert_eq!(hits, expected, "{text:?}");
        }
    }
}
