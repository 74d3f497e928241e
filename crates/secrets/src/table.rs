//! The tables in `data/`: rows of cells between bars, with comments and blank lines.

use std::path::Path;

pub fn rows(table: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split('|').map(str::trim).collect())
}

/// The words in the second cell of every row of one class.
pub fn words(table: &'static str, class: &str) -> Vec<&'static str> {
    rows(table).filter(|row| row[0] == class).flat_map(|row| row[1].split_whitespace()).collect()
}

/// Whether `path` ends in one of `endings`. The last name of each may start or end with `*`, and then matches in any case.
pub fn has_ending(path: &Path, endings: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    endings.split_whitespace().any(|ending| match ending.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => path.ends_with(ending),
    })
}
