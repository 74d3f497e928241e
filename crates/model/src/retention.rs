//! How long what a run saved is kept.

use serde::{Deserialize, Serialize};

/// How much of a run's history is kept, and for how long. It is stored with the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    /// In bytes.
    pub max_saved_size: u64,
    /// Counted from the run's end.
    pub keep_saved_days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_saved_size: 5 << 30, keep_saved_days: 14 }
    }
}
