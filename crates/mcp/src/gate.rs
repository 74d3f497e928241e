//! What a relay needs from whoever judges and records.

use crate::Call;

/// Decides the calls to one server. Those of a batch go ahead together or not at all.
pub trait Gate: Send + Sync {
    /// Judges and records calls. It may wait for a person, for as long as `is_wanted` is true.
    fn permit(&self, calls: &[Call], is_wanted: &dyn Fn() -> bool) -> Result<(), Refusal>;

    /// The same, but gives `None` and does nothing if it would have to ask.
    fn try_permit(&self, calls: &[Call]) -> Option<Result<(), Refusal>>;
}

/// Why a batch is not sent.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Which of its calls was refused.
    pub index: usize,
    /// A sentence for the model.
    pub text: String,
}
