//! A statement whose rows must be counted.

use std::ops::Range;

use super::sql::RowChange;

/// One statement with its changes to the user's rows, on which no rule has decided.
#[derive(Clone, Debug)]
pub struct Counted {
    /// Where the statement is in its message.
    pub piece: Range<usize>,
    /// Never empty.
    pub changes: Vec<RowChange>,
    /// The verb of the first change.
    pub verb: String,
    pub text: String,
    pub database: String,
    /// Whether it runs procedural code that commits as it goes.
    pub commits: bool,
    /// In MySQL, the id of the prepared statement that counts for a prepared one.
    pub counter: Option<u32>,
}

impl Counted {
    /// The change, if the statement is nothing else. The server's own count is then the right one.
    pub fn direct_change(&self) -> Option<&RowChange> {
        match &self.changes[..] {
            [change] if !change.is_indirect => Some(change),
            _ => None,
        }
    }
}
