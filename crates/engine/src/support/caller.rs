//! Who a request is decided for.

use reins_supervisor::Call;
use rustix::io::{Errno, Result};

use super::shutdown::Shutdown;

/// Whoever waits for a decision.
pub trait Caller {
    /// Whether a question would be waited for at all.
    fn can_wait(&self) -> bool {
        true
    }

    /// Called every so often during a question. An error ends the wait.
    fn keep_waiting(&self) -> Result<()>;

    /// Shows the caller a line, if it can be reached. Returns whether it was.
    fn tell(&self, _line: &str) -> bool {
        false
    }

    /// A sentence on what the caller would do, where its action does not say.
    fn effect(&self) -> Option<String> {
        None
    }
}

impl Caller for Call<'_> {
    fn keep_waiting(&self) -> Result<()> {
        Call::keep_waiting(self)
    }

    fn tell(&self, line: &str) -> bool {
        Call::tell(self, line)
    }

    fn effect(&self) -> Option<String> {
        Call::effect(self)
    }
}

/// A thread of reins's own, such as a watcher or the proxy. It waits until the run ends.
pub struct Background<'a>(pub &'a Shutdown);

impl Caller for Background<'_> {
    fn can_wait(&self) -> bool {
        !self.0.has_begun()
    }

    fn keep_waiting(&self) -> Result<()> {
        if self.can_wait() { Ok(()) } else { Err(Errno::CANCELED) }
    }
}
