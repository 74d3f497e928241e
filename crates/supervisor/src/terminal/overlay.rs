//! What may draw over the run's screen.

use std::os::fd::BorrowedFd;
use std::time::Duration;

/// Something that can borrow the terminal from the run, such as a prompt.
pub trait Overlay {
    /// Readable when [`Overlay::update`] has something new to do.
    fn waker(&self) -> BorrowedFd<'_>;

    /// Whether it has the screen. The run's output is held back meanwhile.
    fn is_showing(&self) -> bool;

    /// Sees what the run has put on the screen.
    fn saw_output(&mut self, bytes: &[u8]);

    /// Takes what was typed since the last update, on a screen of this many rows and columns.
    fn update(&mut self, typed: &[u8], size: (u16, u16)) -> Update;

    /// Gives the screen back at once.
    fn withdraw(&mut self) -> Update;
}

/// What an [`Overlay`] wants done.
#[derive(Debug, Default)]
pub struct Update {
    /// Bytes to write to the terminal.
    pub draw: Vec<u8>,
    /// Bytes to pass to the run, as if typed.
    pub pass_on: Vec<u8>,
    /// When to update again, if nothing happens before.
    pub again_in: Option<Duration>,
}
