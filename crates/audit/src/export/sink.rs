//! What every destination has in common.

use std::time::Duration;

use reins_model::Record;

pub const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// A record, and its line in the log.
pub struct Entry {
    pub record: Record<'static>,
    pub line: String,
}

/// What came of one attempt to send a batch.
pub enum Delivery {
    /// This many entries were taken from the start of the batch.
    Sent(usize),
    /// The batch is done with, though `count` of its entries were refused for good.
    Rejected { count: usize, why: String },
    /// Worth another attempt, after the delay that the destination asked for, if it did.
    Failed { why: String, retry_after: Option<Duration> },
}

pub trait Sink: Send {
    fn send(&self, run: &str, batch: &[Entry]) -> Delivery;
}
