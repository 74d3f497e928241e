//! Passes bytes between the user's terminal and the run's, untouched.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, read, write};

use super::{Overlay, Terminal, Update};

const CHUNK: usize = 32 << 10;
/// How much output is kept while an overlay has the screen, before the run has to wait.
const MOST_HELD: usize = 4 << 20;
/// A shell need not signal a running job that it brings to the foreground.
const BACKGROUND_PATIENCE: Duration = Duration::from_millis(200);

pub struct Relay<'a> {
    terminal: Terminal,
    overlay: &'a mut dyn Overlay,
    for_run: Vec<u8>,
    for_user: Vec<u8>,
    again_in: Option<Duration>,
    is_foreground: bool,
    has_hung_up: bool,
    is_run_done: bool,
}

impl<'a> Relay<'a> {
    pub fn new(terminal: Terminal, overlay: &'a mut dyn Overlay) -> Self {
        let (for_run, for_user, again_in, is_foreground, has_hung_up, is_run_done) =
            Default::default();
        let mut relay = Self {
            terminal,
            overlay,
            for_run,
            for_user,
            again_in,
            is_foreground,
            has_hung_up,
            is_run_done,
        };
        relay.resume();
        relay
    }

    pub fn has_pty(&self) -> bool {
        self.terminal.outer.is_some()
    }

    fn takes_keys(&self) -> bool {
        self.is_foreground && !self.has_hung_up && (self.has_pty() || self.overlay.is_showing())
    }

    /// Adds what to wait for, and returns for how long at most.
    pub fn interests<'p>(&'p self, waits: &mut Vec<PollFd<'p>>) -> Option<Duration> {
        if self.takes_keys() && self.for_run.len() < CHUNK {
            waits.push(PollFd::new(&self.terminal.user, PollFlags::IN));
        }
        if let Some(outer) = self.terminal.outer.as_ref().filter(|_| !self.is_run_done) {
            let mut events = PollFlags::empty();
            events.set(PollFlags::IN, self.for_user.len() < MOST_HELD);
            events.set(PollFlags::OUT, !self.for_run.is_empty());
            waits.push(PollFd::new(outer, events));
        }
        if !self.is_foreground {
            return Some(BACKGROUND_PATIENCE);
        }
        waits.push(PollFd::from_borrowed_fd(self.overlay.waker(), PollFlags::IN));
        self.again_in
    }

    /// Takes the terminal as it is now: after a start, a stop or a change of size.
    pub fn resume(&mut self) {
        self.is_foreground = self.terminal.is_foreground();
        self.terminal.copy_size();
        self.terminal.set_raw(self.takes_keys());
    }

    /// Moves whatever is ready, without waiting.
    pub fn step(&mut self) {
        if !self.is_foreground {
            self.resume();
        }
        self.read_output();
        self.show_output();
        if self.is_foreground {
            let mut typed = [0; 4096];
            let count = match (self.takes_keys() && self.for_run.len() < CHUNK)
                .then(|| read(&self.terminal.user, &mut typed))
            {
                Some(Ok(count @ 1..)) => count,
                None | Some(Err(Errno::AGAIN | Errno::INTR)) => 0,
                Some(_) => {
                    self.has_hung_up = true;
                    0
                }
            };
            let update = self.overlay.update(&typed[..count], self.terminal.size());
            self.apply(update);
            self.terminal.set_raw(self.takes_keys());
        }
        match &self.terminal.outer {
            Some(outer) if !self.for_run.is_empty() => {
                drop(self.for_run.drain(..write(outer, &self.for_run).unwrap_or(0)))
            }
            _ => self.for_run.clear(),
        }
    }

    fn apply(&mut self, update: Update) {
        self.terminal.show(&update.draw);
        self.for_run.extend(update.pass_on);
        self.again_in = update.again_in;
        self.show_output();
    }

    /// Returns whether there was any.
    fn read_output(&mut self) -> bool {
        let Some(outer) = self.terminal.outer.as_ref().filter(|_| self.for_user.len() < MOST_HELD)
        else {
            return false;
        };
        self.for_user.reserve(CHUNK);
        let count = read(outer, rustix::buffer::spare_capacity(&mut self.for_user));
        self.is_run_done = matches!(count, Ok(0) | Err(Errno::IO));
        matches!(count, Ok(1..))
    }

    fn show_output(&mut self) {
        if !self.overlay.is_showing() && !self.for_user.is_empty() {
            self.terminal.show(&self.for_user);
            self.overlay.saw_output(&self.for_user);
            self.for_user.clear();
        }
    }

    /// Shows the last of the output, and leaves the terminal as it was found.
    pub fn withdraw(&mut self) {
        let update = self.overlay.withdraw();
        self.apply(update);
        // Bounded, as a process that was not stopped may go on writing.
        for _ in 0..256 {
            if !self.read_output() {
                break;
            }
            self.show_output();
        }
        self.terminal.set_raw(false);
    }
}
