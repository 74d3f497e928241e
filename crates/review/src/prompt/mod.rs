//! The prompt in the run's own terminal. It does no I/O: it is given bytes and returns bytes.

mod panel;
mod screen;

use std::sync::Arc;
use std::time::{Duration, Instant};

use screen::Screen;

use crate::{Decision, Desk, Question};

/// Keys count only after this long with no typing, so that nothing meant for the agent answers.
pub const QUIET: Duration = Duration::from_millis(500);
/// How long the run may take to finish an escape sequence that it has begun.
const SEQUENCE_PATIENCE: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(100);
const MOST_HELD: usize = 1 << 20;
/// Ctrl-C, Ctrl-Z and Ctrl-\ cannot wait for an answer.
const URGENT: [u8; 3] = [0x03, 0x1a, 0x1c];
const BELL: u8 = 0x07;

/// What the prompt wants done.
#[derive(Debug, Default)]
pub struct Drawing {
    /// For the terminal.
    pub draw: Vec<u8>,
    /// For the run, as if typed.
    pub pass_on: Vec<u8>,
    /// When to update again, if nothing happens before.
    pub again_in: Option<Duration>,
}

/// Asks a desk's questions one at a time.
pub struct Prompt {
    desk: Arc<Desk>,
    screen: Screen,
    showing: Option<Showing>,
    due_since: Option<Instant>,
    /// What was typed for the agent meanwhile.
    held: Vec<u8>,
}

struct Showing {
    id: String,
    quiet_since: Instant,
    is_widened: bool,
    trouble: Option<String>,
    drawn: Vec<String>,
}

impl Prompt {
    /// A prompt that shows nothing until there is a question.
    pub fn new(desk: Arc<Desk>) -> Self {
        Self { desk, screen: Screen::new(), showing: None, due_since: None, held: Vec::new() }
    }

    /// The desk that it asks for.
    pub fn desk(&self) -> &Desk {
        &self.desk
    }

    /// Whether it has the screen.
    pub fn is_showing(&self) -> bool {
        self.showing.is_some()
    }

    /// Follows what the run puts on the screen, to be able to put it back.
    pub fn saw_output(&mut self, bytes: &[u8]) {
        self.screen.follow(bytes);
    }

    /// Takes what was typed, on a screen of this many rows and columns.
    pub fn update(&mut self, typed: &[u8], size: (u16, u16)) -> Drawing {
        let mut drawing = Drawing::default();
        if self.screen.resize(size) {
            self.showing.iter_mut().for_each(|showing| showing.drawn.clear());
        }
        self.take_keys(typed, &mut drawing);
        let groups = Question::group(self.desk.questions(true));
        let Some(group) = groups.first() else {
            let Drawing { draw, pass_on, .. } = self.withdraw();
            return Drawing { draw, pass_on: [drawing.pass_on, pass_on].concat(), again_in: None };
        };
        drawing.again_in = Some(TICK);
        if self.showing.is_none() {
            if self.screen.is_mid_sequence()
                && self.due_since.get_or_insert_with(Instant::now).elapsed() < SEQUENCE_PATIENCE
            {
                return drawing;
            }
            drawing.draw = [self.screen.borrow(), vec![BELL]].concat();
        }
        // A new question starts its own silence: a key must not land on one that nobody has read.
        let id = group[0].id.clone();
        let fresh = Showing {
            id: id.clone(),
            quiet_since: Instant::now(),
            is_widened: false,
            trouble: None,
            drawn: Vec::new(),
        };
        let current = self.showing.take().filter(|showing| showing.id == id);
        let showing = self.showing.insert(current.unwrap_or(fresh));
        let view = panel::View {
            question: &group[0],
            alike: group.len() - 1,
            others: groups.len() - 1,
            is_ready: showing.quiet_since.elapsed() >= QUIET,
            is_widened: showing.is_widened,
            trouble: showing.trouble.as_deref(),
        };
        let lines = view.lines(size);
        if lines != showing.drawn {
            drawing.draw.extend(self.screen.paint(&lines));
            showing.drawn = lines;
        }
        drawing
    }

    fn take_keys(&mut self, typed: &[u8], drawing: &mut Drawing) {
        let Some(showing) = &mut self.showing else { return drawing.pass_on.extend(typed) };
        let key = match typed {
            [] => return,
            [key] if URGENT.contains(key) => return drawing.pass_on.push(*key),
            [key] if showing.quiet_since.elapsed() >= QUIET => char::from(*key),
            _ => '\0',
        };
        if let Some(decision) = Decision::from_key(key, showing.is_widened, "the run's terminal") {
            showing.trouble = self.desk.answer(&showing.id, &decision).err();
        } else if key == 'w' {
            showing.is_widened = !showing.is_widened;
        } else {
            showing.quiet_since = Instant::now();
            self.held.extend(typed.iter().take(MOST_HELD.saturating_sub(self.held.len())));
        }
    }

    /// Gives the screen back as it was.
    pub fn withdraw(&mut self) -> Drawing {
        self.due_since = None;
        let draw = self.showing.take().map(|_| self.screen.give_back()).unwrap_or_default();
        Drawing { draw, pass_on: std::mem::take(&mut self.held), again_in: None }
    }
}
