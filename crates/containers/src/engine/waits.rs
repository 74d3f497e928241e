//! The requests with which the run waits for a container. They tell its changes from a person's.

use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::host::Period;

/// During a longer command, a person has probably gone back to work.
const MAX_COMMAND_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Waits {
    open: Mutex<Vec<OpenWait>>,
    last_command_end: Mutex<Option<SystemTime>>,
}

#[derive(Clone, PartialEq)]
struct OpenWait {
    container: String,
    /// All that changed before this has been journalled.
    since: Instant,
}

/// Ends the wait when it is dropped.
pub struct Waiting<'a> {
    waits: &'a Waits,
    wait: OpenWait,
}

impl OpenWait {
    fn is_short(&self) -> bool {
        self.since.elapsed() <= MAX_COMMAND_TIME
    }
}

impl Waits {
    pub fn begin(&self, container: &str, since: Instant) -> Waiting<'_> {
        let wait = OpenWait { container: container.to_owned(), since };
        self.open.lock().push(wait.clone());
        Waiting { waits: self, wait }
    }

    /// When the earliest command began that may yet turn out short.
    pub fn earliest_short(&self) -> Option<Instant> {
        self.open.lock().iter().filter(|wait| wait.is_short()).map(|wait| wait.since).min()
    }

    /// Whether a change that has just been noticed, and was made at `time`, may be a command's work.
    pub fn was_in_command(&self, time: SystemTime) -> bool {
        self.earliest_short().is_some() || Some(time) <= *self.last_command_end.lock()
    }

    /// For the moment at which a command in this container ends.
    pub fn period_of(&self, container: &str) -> Period {
        let is_awaited =
            self.open.lock().iter().any(|wait| wait.container == container && wait.is_short());
        if is_awaited { Period::Command } else { Period::Background }
    }

    /// What has to be stopped is a server and no command, even if the run was attached to it.
    pub fn give_up(&self, container: &str) {
        self.open.lock().retain(|wait| wait.container != container);
    }

    pub fn give_up_all(&self) {
        self.open.lock().clear();
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut open = self.waits.open.lock();
        let index = open.iter().position(|wait| *wait == self.wait);
        let ended = index.map(|index| open.swap_remove(index));
        if ended.is_some_and(|wait| wait.is_short()) {
            *self.waits.last_command_end.lock() = Some(SystemTime::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_is_no_command() {
        let waits = Waits::default();
        let _long = waits.begin("web", Instant::now() - 2 * MAX_COMMAND_TIME);
        assert_eq!(waits.earliest_short(), None);
        let short = waits.begin("web", Instant::now());
        assert_eq!(waits.period_of("web"), Period::Command);
        assert_eq!(waits.period_of("db"), Period::Background);
        drop(short);
        assert_eq!(waits.period_of("web"), Period::Background);
    }
}
