//! Matches a server's errors to the statements that reins refused.

use std::collections::VecDeque;

const MAX_PENDING_REFUSALS: usize = 4096;
const STAND_IN_MARK: &str = "reins-refusal-";
/// The refusals whose stand-ins the server has yet to answer.
pub struct Refusals<T> {
    pending: VecDeque<(u64, T)>,
    count: u64,
}

impl<T> Default for Refusals<T> {
    fn default() -> Self {
        Self { pending: VecDeque::new(), count: 0 }
    }
}

impl<T> Refusals<T> {
    /// Returns the mark to put in the stand-in, which the server will quote in its error.
    pub fn add(&mut self, refusal: T) -> String {
        if self.pending.len() == MAX_PENDING_REFUSALS {
            self.pending.pop_front();
        }
        self.count += 1;
        self.pending.push_back((self.count, refusal));
        format!("{STAND_IN_MARK}{}", self.count)
    }

    /// The refusal whose mark is in `error`.
    pub fn take(&mut self, error: &[u8]) -> Option<T> {
        let start = memchr::memmem::find(error, STAND_IN_MARK.as_bytes())? + STAND_IN_MARK.len();
        let digits = error[start..].split(|byte| !byte.is_ascii_digit()).next()?;
        let number: u64 = std::str::from_utf8(digits).ok()?.parse().ok()?;
        let index = self.pending.iter().position(|(pending, _)| *pending == number)?;
        self.pending.remove(index).map(|(_, refusal)| refusal)
    }
}
