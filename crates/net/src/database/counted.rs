//! A statement whose rows must be counted.

use std::ops::Range;

/// A `DELETE` or `UPDATE` of the user's rows, on which no rule has decided.
#[derive(Clone, Debug)]
pub struct Counted {
    /// Where the statement is in its message.
    pub piece: Range<usize>,
    /// Where its verb is.
    pub offset: usize,
    pub verb: String,
    pub text: String,
    pub database: String,
    /// In MySQL, the id of the prepared statement that counts for a prepared one.
    pub counter: Option<u32>,
}
