//! Passes bytes between the user's terminal and the run's, untouched.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, read, write};

use super::modes::Terminal;
use super::overlay::{Overlay, Update};

const CHUNK: usize = 32 << 10;
/// How much output is kept while an overlay has the screen, before the run has to wait.
const MAX_HELD: usize = 4 << 20;
/// A shell need not signal a running job that it brings to the foreground.
const BACKGROUND_POLL_INTERVAL: Duration = Duration::from_millis(200);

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
        let mut relay = Self {
            terminal,
            overlay,
            for_run: Vec::new(),
            for_user: Vec::new(),
            again_in: None,
            is_foreground: false,
            has_hung_up: false,
            is_run_done: false,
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
        if let Some(outer) = &self.terminal.outer
            && !self.is_run_done
        {
            let mut events = PollFlags::empty();
            events.set(PollFlags::IN, self.for_user.len() < MAX_HELD);
            events.set(PollFlags::OUT, !self.for_run.is_empty());
            waits.push(PollFd::new(outer, events));
        }
        if !self.is_foreground {
            return Some(BACKGROUND_POLL_INTERVAL);
        }
        waits.push(PollFd::from_borrowed_fd(self.overlay.waker(), PollFlags::IN));
        self.again_in
    }

    /// Takes the terminal as it is now: after a start, a stop or a change of size.
    pub fn resume(&mut self) {
        self.is_foreground = self.terminal.is_foreground();
        self.terminal.copy_size();
        self.update_modes();
    }

    /// The terminal is raw exactly while the relay reads its keys.
    fn update_modes(&mut self) {
        if self.takes_keys() {
            self.terminal.make_raw();
        } else {
            self.terminal.restore_modes();
        }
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
            let count = self.read_keys(&mut typed);
            let update = self.overlay.update(&typed[..count], self.terminal.size());
            self.apply(update);
            self.update_modes();
        }
        match &self.terminal.outer {
            Some(outer) if !self.for_run.is_empty() => {
                let written = write(outer, &self.for_run).unwrap_or(0);
                self.for_run.drain(..written);
            }
            _ => self.for_run.clear(),
        }
    }

    /// Returns how many bytes were typed.
    fn read_keys(&mut self, typed: &mut [u8]) -> usize {
        if !self.takes_keys() || self.for_run.len() >= CHUNK {
            return 0;
        }
        match read(&self.terminal.user, typed) {
            Ok(count @ 1..) => count,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Ok(0) | Err(_) => {
                self.has_hung_up = true;
                0
            }
        }
    }

    fn apply(&mut self, update: Update) {
        self.terminal.show(&update.draw);
        self.for_run.extend(update.pass_on);
        self.again_in = update.again_in;
        self.show_output();
    }

    /// Reads the run's output, and returns whether there was any.
    fn read_output(&mut self) -> bool {
        let Some(outer) = &self.terminal.outer else { return false };
        if self.for_user.len() >= MAX_HELD {
            return false;
        }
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
        self.terminal.restore_modes();
    }
}
