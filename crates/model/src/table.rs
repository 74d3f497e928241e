//! The data files: rows of cells split by ` | `, with `#` comments.

/// One line of a data file.
#[derive(Clone, Copy)]
pub struct Row(&'static str);

/// The rows of a data file.
pub fn rows(file: &'static str) -> impl Iterator<Item = Row> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Row)
}

/// The words in the second cell of every row of one class.
pub fn list(file: &'static str, class: &str) -> Vec<&'static str> {
    rows(file).filter(|row| row.class() == class).flat_map(|row| row.words(1)).collect()
}

impl Row {
    /// The first cell.
    pub fn class(self) -> &'static str {
        self.cell(0)
    }

    /// Empty where the row is shorter.
    pub fn cell(self, index: usize) -> &'static str {
        // Searching for one character is several times faster, and this is on the way to every start.
        let bars = self.0.match_indices('|').map(|(at, _)| at);
        let mut ends = bars.filter(|&at| self.0[..at].ends_with(' ')).chain([self.0.len()]);
        let start = match index {
            0 => Some(0),
            _ => ends.nth(index - 1).map(|bar| bar + 1),
        };
        match (start, ends.next()) {
            (Some(start), Some(end)) => self.0[start..end].trim(),
            _ => "",
        }
    }

    /// The words of a cell.
    pub fn words(self, index: usize) -> impl Iterator<Item = &'static str> {
        self.cell(index).split_ascii_whitespace()
    }
}

/// The named lists of wildcard patterns in a data file: each row adds its second cell to the list
/// that its first names.
pub struct Lists(Vec<(&'static str, Vec<&'static str>)>);

impl Lists {
    /// Those of a data file.
    pub fn of(file: &'static str) -> Self {
        Self(rows(file).map(|row| (row.class(), row.words(1).collect())).collect())
    }

    /// Whether a pattern of `list` matches `name`.
    pub fn has(&self, list: &str, name: impl AsRef<std::ffi::OsStr>) -> bool {
        let name = name.as_ref().as_encoded_bytes();
        let rows = self.0.iter().filter(|(class, _)| *class == list);
        rows.flat_map(|(_, patterns)| patterns).any(|pattern| crate::words::wildcard(pattern, name))
    }
}
