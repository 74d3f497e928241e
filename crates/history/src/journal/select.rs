//! Picks the lines that bear on some paths without parsing the rest, which is most of the work of
//! showing one file of a large run.

use std::borrow::Cow;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use memchr::memmem::Finder;

use super::read::{parse_line, whole_lines};
use super::{BY_REINS, Entry, Step};

/// With more names than this, reading every line is quicker.
const MAX_NAMES: usize = 128;
const CHANGE: &[u8] = br#"[{"change":{"seq":"#;
const WRITTEN: &[u8] = br#"[{"written":{"of":"#;

type Name<'a> = Cow<'a, [u8]>;

pub struct Selection {
    /// The chosen paths, and every other name that their files have had.
    names: Vec<Vec<u8>>,
    /// The `seq` of each wanted step.
    records: HashSet<u64>,
    wants_last_step: bool,
    single_link: Finder<'static>,
}

impl Selection {
    /// `None` if every line must be read.
    pub fn new(journal: &[u8], paths: &[PathBuf]) -> Option<Self> {
        if paths.is_empty() {
            return None;
        }
        let mut renames = Vec::new();
        for line in whole_lines(journal) {
            let is_format_1 = line.starts_with(br#"{"change""#);
            if is_format_1 || line.starts_with(br#"[{"moved""#) {
                return None;
            }
            if let Some((from, Some(to))) = names_in(line) {
                renames.push((from, to));
            }
        }
        let normal = |path: &PathBuf| path.components().collect::<PathBuf>();
        let mut names: Vec<_> =
            paths.iter().map(|path| normal(path).as_os_str().as_bytes().to_vec()).collect();
        let mut next = 0;
        while let Some(name) = names.get(next).cloned() {
            for (from, to) in &renames {
                for other in [renamed(&name, from, to), renamed(&name, to, from)] {
                    let is_new = |other: &Vec<u8>| !names.iter().any(|name| is_under(other, name));
                    names.extend(other.filter(is_new));
                }
                if names.len() > MAX_NAMES {
                    return None;
                }
            }
            next += 1;
        }
        let single_link = Finder::new(br#""links":1,"#);
        Some(Self { names, records: HashSet::new(), wants_last_step: false, single_link })
    }

    pub fn is_change(line: &[u8]) -> bool {
        line.starts_with(CHANGE)
    }

    pub fn wants(&mut self, line: &[u8]) -> bool {
        if let Some((of, _)) = number_after(WRITTEN, line) {
            return if of == BY_REINS { self.wants_last_step } else { self.records.contains(&of) };
        }
        let (Some((seq, step)), Some((first, second))) =
            (number_after(CHANGE, line), names_in(line))
        else {
            return true;
        };
        let is_related = |path: &Name<'_>| {
            self.names.iter().any(|name| is_under(path, name) || is_under(name, path))
        };
        // A change through any hard link shows in the chosen name.
        let has_state =
            step.starts_with(br#","step":{"modify""#) || step.starts_with(br#","step":{"delete""#);
        self.wants_last_step = is_related(&first)
            || second.as_ref().is_some_and(is_related)
            || has_state && self.single_link.find(step).is_none();
        if self.wants_last_step {
            self.records.insert(seq);
        }
        self.wants_last_step
    }
}

fn is_under(path: &[u8], folder: &[u8]) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/' || folder == b"/")
}

/// What a rename of `from` to `to` makes of `name`, or of something beneath it.
fn renamed(name: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    if is_under(name, from) {
        Some([to, &name[from.len()..]].concat())
    } else if is_under(from, name) {
        Some(to.to_vec())
    } else {
        None
    }
}

fn number_after<'a>(prefix: &[u8], line: &'a [u8]) -> Option<(u64, &'a [u8])> {
    let rest = line.strip_prefix(prefix)?;
    let (digits, rest) = rest.split_at(memchr::memchr(b',', rest)?);
    Some((std::str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

/// The path of a step, or both paths of a rename.
fn names_in(line: &[u8]) -> Option<(Name<'_>, Option<Name<'_>>)> {
    let (_, step) = number_after(CHANGE, line)?;
    let step = step.strip_prefix(br#","step":{""#)?;
    let fields = &step[memchr::memchr(b'{', step)?..];
    if let Some((path, _)) = plain_string(br#"{"path":""#, fields) {
        return Some((path.into(), None));
    }
    if let Some((from, rest)) = plain_string(br#"{"from":""#, fields)
        && let Some((to, _)) = plain_string(br#"","to":""#, rest)
    {
        return Some((from.into(), Some(to.into())));
    }
    match parse_line(line)? {
        Entry::Change { step: Step::Rename { from, to, .. }, .. } => {
            Some((from.0.into(), Some(to.0.into())))
        }
        Entry::Change { step, .. } => {
            Some((step.path().as_os_str().as_bytes().to_vec().into(), None))
        }
        _ => None,
    }
}

/// The JSON string after `prefix`, if it has no escapes, and the rest from its closing quote on.
fn plain_string<'a>(prefix: &[u8], text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let text = text.strip_prefix(prefix)?;
    let (string, rest) = text.split_at(memchr::memchr2(b'"', b'\\', text)?);
    if rest[0] == b'"' { Some((string, rest)) } else { None }
}
