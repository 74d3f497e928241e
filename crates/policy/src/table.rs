//! The data files: rows of cells split by ` | `, with `#` comments.

/// One line of a data file.
#[derive(Clone, Copy)]
pub struct Row(&'static str);

pub fn rows(file: &'static str) -> impl Iterator<Item = Row> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(Row)
}

/// The words in the second cell of every row of one class.
pub fn list(file: &'static str, class: &str) -> Vec<&'static str> {
    rows(file).filter(|row| row.class() == class).flat_map(|row| row.words(1)).collect()
}

impl Row {
    pub fn class(self) -> &'static str {
        self.cell(0)
    }

    /// Empty where the row is shorter.
    pub fn cell(self, index: usize) -> &'static str {
        self.0.split(" |").nth(index).unwrap_or_default().trim()
    }

    pub fn words(self, index: usize) -> impl Iterator<Item = &'static str> {
        self.cell(index).split_ascii_whitespace()
    }
}
