//! One file's diff, as numbered rows in pages. Every byte of it is on some page.

use reins_model::text;
use reins_store::RunDir;
use serde::Serialize;

use super::files::Selection;
use super::reply::{Failure, Result};
use super::request::{Page, PathKey, Query};

const ROWS_PER_PAGE: usize = 400;
/// A longer line goes on in further rows, so that the size of a page has a bound.
const MAX_ROW_BYTES: usize = 500;

#[derive(Serialize)]
pub struct Patch {
    #[serde(flatten)]
    page: Page<Row>,
    /// Why there are no rows, though the content differs.
    obstacle: Option<&'static str>,
    /// Whether some lines end in CRLF and some do not. Only then is the ending worth showing.
    has_mixed_endings: bool,
}

#[derive(Debug, PartialEq, Serialize)]
struct Row {
    kind: RowKind,
    /// Its line numbers. The further rows of a long line have none.
    old: Option<usize>,
    new: Option<usize>,
    text: String,
    ends_in_crlf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RowKind {
    /// A hunk's header, or the remark that a file has no final newline.
    Note,
    Context,
    Added,
    Removed,
}

pub fn read(run: &RunDir, file: PathKey, query: &Query) -> Result<Patch> {
    let changes = run.changes()?;
    let mut paths = vec![file.0.clone()];
    paths.extend(query.value::<PathKey>("old_key")?.map(|key| key.0));
    let selection = Selection::read(run, &changes, query, &paths)?;
    let difference = selection.differences.iter().find(|difference| difference.path == file.0);
    let difference = difference.ok_or_else(|| Failure::not_found("that file does not differ"))?;
    let diff = changes.diff(difference)?;

    let hunks = text::of_bytes(&diff.hunks);
    let lines = hunks.split_inclusive('\n').filter(|line| line.starts_with([' ', '+', '-']));
    let crlf_count = lines.clone().filter(|line| line.ends_with("\r\n")).count();
    Ok(Patch {
        page: Page::of(rows_of(&hunks), ROWS_PER_PAGE, query)?,
        obstacle: diff.obstacle,
        has_mixed_endings: crlf_count > 0 && crlf_count < lines.count(),
    })
}

fn rows_of(hunks: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut old_numbers = 1..;
    let mut new_numbers = 1..;
    for line in hunks.split_terminator('\n') {
        if line.starts_with('@') {
            old_numbers = first_number(line, '-')..;
            new_numbers = first_number(line, '+')..;
        }
        let (kind, text) = match line.split_at_checked(1) {
            Some(("+", text)) => (RowKind::Added, text),
            Some(("-", text)) => (RowKind::Removed, text),
            Some((" ", text)) => (RowKind::Context, text),
            _ => (RowKind::Note, line),
        };
        let is_in_old = matches!(kind, RowKind::Removed | RowKind::Context);
        let is_in_new = matches!(kind, RowKind::Added | RowKind::Context);
        let mut old = if is_in_old { old_numbers.next() } else { None };
        let mut new = if is_in_new { new_numbers.next() } else { None };
        let mut rest = text.strip_suffix('\r').unwrap_or(text);
        loop {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(MAX_ROW_BYTES));
            let ends_in_crlf = after.is_empty() && text.ends_with('\r');
            rows.push(Row {
                kind,
                old: old.take(),
                new: new.take(),
                text: piece.into(),
                ends_in_crlf,
            });
            if after.is_empty() {
                break;
            }
            rest = after;
        }
    }
    rows
}

/// Where one side starts, in a header such as `@@ -3,7 +3,8 @@`.
fn first_number(header: &str, sign: char) -> usize {
    let range = header.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_numbered_on_the_sides_that_have_them() {
        let rows = rows_of("@@ -7,2 +9,2 @@\n same\r\n-old\n+new\n\\ No newline at end of file\n");
        let numbers = Vec::from_iter(rows.iter().map(|row| (row.old, row.new)));
        let expected =
            [(None, None), (Some(7), Some(9)), (Some(8), None), (None, Some(10)), (None, None)];
        assert_eq!(numbers, expected);
        assert_eq!(rows[1].text, "same");
        assert!(rows[1].ends_in_crlf);
    }

    #[test]
    fn a_long_line_loses_nothing() {
        let line = "日本語".repeat(1000);
        let rows = rows_of(&format!("@@ -0,0 +1 @@\n+{line}\n"));
        assert!(rows.iter().all(|row| row.text.len() <= MAX_ROW_BYTES));
        assert_eq!(String::from_iter(rows[1..].iter().map(|row| &*row.text)), line);
    }
}
