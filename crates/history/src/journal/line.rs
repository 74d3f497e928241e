//! One line of a journal: `[ENTRY,"CHECKSUM"]` or, in format 1, the entry alone.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;

use reins_sys::Sha256;
use reins_sys::lines::length_of_whole_lines;

use super::entry::{Entry, Step};

pub const VERSION: u32 = 3;
/// The journal, in the folder of a history.
pub const FILE: &str = "journal.jsonl";

const CHANGE: &[u8] = br#"[{"change":{"seq":"#;
const WRITTEN: &[u8] = br#"[{"written":{"of":"#;
const FOLDER: &[u8] = br#"[{"folder":{"of":"#;
const BUFFER_SIZE: usize = 256 << 10;

/// Where a line begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Its number, counted from 0.
    pub position: usize,
    /// In bytes.
    pub offset: u64,
}

/// Visits the lines from `start` on, without their ends, and returns where they stop.
pub fn each_line(
    mut file: &File,
    start: Cursor,
    mut visit: impl FnMut(Cursor, &[u8]) -> io::Result<()>,
) -> io::Result<Cursor> {
    file.seek(SeekFrom::Start(start.offset))?;
    let length = length_of_whole_lines(file)?.saturating_sub(start.offset);
    let mut reader = BufReader::with_capacity(BUFFER_SIZE, file.take(length));
    let mut cursor = start;
    let mut visit_line = |text: &[u8]| {
        visit(cursor, text)?;
        cursor.position += 1;
        cursor.offset += text.len() as u64 + 1;
        io::Result::Ok(())
    };
    // Only the line that crosses the buffer's end is copied.
    let mut crossing = Vec::new();
    loop {
        let buffer = reader.fill_buf()?;
        let mut used = 0;
        for end in memchr::memchr_iter(b'\n', buffer) {
            visit_line(&buffer[used..end])?;
            used = end + 1;
        }
        reader.consume(used);
        crossing.clear();
        reader.read_until(b'\n', &mut crossing)?;
        let Some(text) = crossing.strip_suffix(b"\n") else { return Ok(cursor) };
        visit_line(text)?;
    }
}

pub fn append(lines: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
    lines.push(b'[');
    let start = lines.len();
    serde_json::to_writer(&mut *lines, entry)?;
    let digits = checksum(&lines[start..]);
    lines.extend_from_slice(b",\"");
    lines.extend_from_slice(&digits);
    lines.extend_from_slice(b"\"]\n");
    Ok(())
}

/// `None` if it is damaged.
pub fn parse(line: &[u8]) -> Option<Entry> {
    let Some(inner) = line.strip_prefix(b"[") else { return serde_json::from_slice(line).ok() };
    let (json, digits) = inner.strip_suffix(b"\"]")?.split_last_chunk::<8>()?;
    let json = json.strip_suffix(b",\"")?;
    if checksum(json) != *digits {
        return None;
    }
    serde_json::from_slice(json).ok()
}

/// The first four bytes of an entry's SHA-256.
fn checksum(json: &[u8]) -> [u8; 8] {
    let mut digits = [0; 8];
    hex::encode_to_slice(&Sha256::of(json)[..4], &mut digits).expect("4 bytes make 8 digits");
    digits
}

// The rest looks into a line without parsing it, which is some fifty times quicker.

/// The `seq` of a step.
pub fn seq_of_step(line: &[u8]) -> Option<u64> {
    let with_checksum = number_after(CHANGE, line);
    with_checksum.or_else(|| number_after(&CHANGE[1..], line)).map(|(seq, _)| seq)
}

/// The `seq` of the step whose result a line gives.
pub fn seq_of_result(line: &[u8]) -> Option<u64> {
    number_after(WRITTEN, line).or_else(|| number_after(FOLDER, line)).map(|(of, _)| of)
}

pub fn is_checkpoint(line: &[u8]) -> bool {
    line.starts_with(br#"[{"checkpoint""#)
}

/// The beginning of a step's line.
pub struct StepHead<'a> {
    pub seq: u64,
    /// Such as `create`.
    pub kind: &'a [u8],
    /// For a rename, the old name.
    pub path: Cow<'a, [u8]>,
    pub renamed_to: Option<Cow<'a, [u8]>>,
}

impl<'a> StepHead<'a> {
    /// `None` also for format 1.
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let (seq, step) = number_after(CHANGE, line)?;
        let (kind, fields) = plain_string(br#","step":{""#, step)?;
        let head = |path, renamed_to| Some(Self { seq, kind, path, renamed_to });
        if let Some((path, _)) = plain_string(br#"":{"path":""#, fields) {
            return head(path.into(), None);
        }
        if let Some((from, rest)) = plain_string(br#"":{"from":""#, fields)
            && let Some((to, _)) = plain_string(br#"","to":""#, rest)
        {
            return head(from.into(), Some(to.into()));
        }
        match parse(line)? {
            Entry::Change { step: Step::Rename { from, to, .. }, .. } => {
                head(from.0.into(), Some(to.0.into()))
            }
            Entry::Change { step, .. } => {
                head(step.path().as_os_str().as_bytes().to_vec().into(), None)
            }
            _ => None,
        }
    }
}

fn number_after<'a>(prefix: &[u8], line: &'a [u8]) -> Option<(u64, &'a [u8])> {
    let rest = line.strip_prefix(prefix)?;
    let (digits, rest) = rest.split_at(memchr::memchr(b',', rest)?);
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

/// The JSON string after `prefix`, if it has no escapes, and the rest from its closing quote on.
fn plain_string<'a>(prefix: &[u8], text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let text = text.strip_prefix(prefix)?;
    let (string, rest) = text.split_at(memchr::memchr2(b'"', b'\\', text)?);
    if rest[0] == b'"' { Some((string, rest)) } else { None }
}
