//! The prompt in the run's own terminal. It never touches the terminal itself: it is given the
//! bytes that were typed, and returns the bytes to draw and to pass on.

mod keys;
mod panel;
mod screen;
mod typed_line;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use keys::{Decoder, Key};
use reins_control::QuestionQueue;
use reins_model::{Question, Response, Scope};
use reins_sys::LogError;
use screen::Screen;
use typed_line::TypedLine;

use crate::answer_keys::{TYPING_PAUSE, response_for};

/// How long the run may take to finish an escape sequence that it has begun.
const SEQUENCE_TIMEOUT: Duration = Duration::from_millis(200);
/// How long the run has to act on Ctrl-C before the question is denied.
const INTERRUPT_GRACE: Duration = Duration::from_millis(300);
/// How long a half-typed message keeps the screen from the run, once no question is open.
const ABANDONED_MESSAGE_TIMEOUT: Duration = Duration::from_secs(30);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const MAX_HELD_INPUT: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 2000;
const BELL: u8 = 0x07;
const ANSWERED_AT: &str = "the run's terminal";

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

/// Shows a queue's questions one at a time.
pub struct Prompt {
    queue: Arc<QuestionQueue>,
    screen: Screen,
    decoder: Decoder,
    shown: Option<Shown>,
    /// Since when a question has waited for the run to finish an escape sequence.
    due_since: Option<Instant>,
    /// What was typed for the agent while a question was on the screen.
    held_input: Vec<u8>,
    typed_line: TypedLine,
    sent_lines: Vec<String>,
}

/// The question on the screen.
struct Shown {
    question: Question,
    last_typed: Instant,
    /// Whether the person's next letter may be meant for something else. Tab clears it.
    needs_tab: bool,
    is_answered: bool,
    is_widened: bool,
    /// The message for the model, while it is being typed.
    message: Option<String>,
    interrupted_at: Option<Instant>,
    /// The result of an answer that another thread is storing.
    storing: Option<Receiver<Result<(), String>>>,
    error: Option<String>,
    drawn_lines: Vec<String>,
}

impl Prompt {
    /// A prompt that shows nothing until there is a question.
    pub fn new(queue: Arc<QuestionQueue>) -> Self {
        Self {
            queue,
            screen: Screen::new(),
            decoder: Decoder::default(),
            shown: None,
            due_since: None,
            held_input: Vec::new(),
            typed_line: TypedLine::default(),
            sent_lines: Vec::new(),
        }
    }

    /// The queue whose questions it shows.
    pub fn queue(&self) -> &QuestionQueue {
        &self.queue
    }

    /// Whether it has the screen.
    pub fn is_showing(&self) -> bool {
        self.shown.is_some()
    }

    /// Follows what the run puts on the screen, to be able to put it back.
    pub fn saw_output(&mut self, bytes: &[u8]) {
        self.screen.follow(bytes);
    }

    /// The lines that the person has sent to the agent with Enter since the last call. A line that
    /// the agent did not echo is empty.
    pub fn take_sent_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.sent_lines)
    }

    /// Takes what was typed, on a screen of this many rows and columns.
    pub fn update(&mut self, typed: &[u8], size: (u16, u16)) -> Drawing {
        let mut drawing = Drawing::default();
        if self.screen.resize(size)
            && let Some(shown) = &mut self.shown
        {
            drawing.draw = self.screen.erase_prompt();
            shown.drawn_lines.clear();
        }
        self.handle_input(typed, &mut drawing);
        if let Some(shown) = &mut self.shown {
            shown.tick(&self.queue);
        }

        self.queue.reset_waker();
        let groups = Question::group(self.queue.open_questions());
        let is_writing = self.shown.as_ref().is_some_and(|shown| {
            shown.message.is_some() && shown.last_typed.elapsed() < ABANDONED_MESSAGE_TIMEOUT
        });
        if groups.is_empty() && !is_writing {
            let withdrawal = self.withdraw();
            drawing.draw.extend(withdrawal.draw);
            drawing.pass_on.extend(withdrawal.pass_on);
        } else {
            drawing.again_in = Some(REDRAW_INTERVAL);
            self.draw(&groups, size, &mut drawing.draw);
        }
        drawing
    }

    /// Gives the screen back as it was.
    pub fn withdraw(&mut self) -> Drawing {
        self.due_since = None;
        let mut drawing = Drawing::default();
        if self.shown.take().is_some() {
            drawing.draw = self.screen.give_back();
        }
        drawing.pass_on = std::mem::take(&mut self.held_input);
        self.follow_typing(&Decoder::default().decode(&drawing.pass_on));
        drawing
    }

    fn handle_input(&mut self, typed: &[u8], drawing: &mut Drawing) {
        let mut keys = self.decoder.decode(typed);
        keys.retain(|key| *key != Key::Release);
        let Some(shown) = &mut self.shown else {
            drawing.pass_on.extend(typed);
            self.follow_typing(&keys);
            return;
        };
        match keys[..] {
            [] if typed.is_empty() || shown.message.is_some() => {}
            [] if shown.is_ready() => {}
            [Key::OtherSignal] => drawing.pass_on.extend(typed),
            [Key::Interrupt] => {
                drawing.pass_on.extend(typed);
                shown.interrupted_at = Some(Instant::now());
            }
            _ if shown.message.is_some() => shown.edit_message(&keys, &self.queue),
            [Key::Tab] if shown.needs_tab => shown.needs_tab = false,
            [key] if shown.is_ready() && shown.press(key, &self.queue) => {}
            _ => {
                shown.last_typed = Instant::now();
                // Whoever is in the middle of a sentence may pause, and go on with an `a`.
                for key in &keys {
                    match key {
                        Key::Character(' ') => shown.needs_tab = true,
                        Key::Enter => shown.needs_tab = false,
                        _ => {}
                    }
                }
                let room = MAX_HELD_INPUT.saturating_sub(self.held_input.len());
                self.held_input.extend(typed.iter().take(room));
            }
        }
    }

    fn follow_typing(&mut self, keys: &[Key]) {
        for key in keys {
            if let Some(mut line) = self.typed_line.follow(*key) {
                if !typed_line::is_echoed(&line, &self.screen.contents()) {
                    line.clear();
                }
                self.sent_lines.push(line);
            }
        }
    }

    /// Shows `question`, unless a message about the last one is still being typed.
    fn move_to(&mut self, question: &Question) {
        let needs_tab = match &self.shown {
            Some(shown) if shown.question.id == question.id || shown.message.is_some() => return,
            // The key that was meant for the last question may still be on its way.
            Some(shown) => !shown.is_answered,
            None => self.typed_line.is_being_written(),
        };
        self.shown = Some(Shown::new(question.clone(), needs_tab));
    }

    fn draw(&mut self, groups: &[Vec<Question>], size: (u16, u16), output: &mut Vec<u8>) {
        if self.shown.is_none() {
            let due_since = self.due_since.get_or_insert_with(Instant::now);
            if self.screen.is_mid_sequence() && due_since.elapsed() < SEQUENCE_TIMEOUT {
                return;
            }
            output.extend(self.screen.take_over());
            output.push(BELL);
        }
        if let Some(group) = groups.first() {
            self.move_to(&group[0]);
        }
        let Some(shown) = &mut self.shown else { return };
        let group = groups.iter().find(|group| group[0].id == shown.question.id);
        let panel = panel::Panel {
            question: &shown.question,
            has_ended: group.is_none(),
            alike: group.map_or(0, |group| group.len() - 1),
            others: groups.len() - usize::from(group.is_some()),
            needs_tab: shown.needs_tab,
            is_ready: shown.is_ready(),
            is_widened: shown.is_widened,
            message: shown.message.as_deref(),
            error: shown.error.as_deref(),
        };
        let lines = panel.lines(size);
        if lines != shown.drawn_lines {
            output.extend(self.screen.paint(&lines));
            shown.drawn_lines = lines;
        }
    }
}

impl Shown {
    fn new(question: Question, needs_tab: bool) -> Self {
        Self {
            question,
            last_typed: Instant::now(),
            needs_tab,
            is_answered: false,
            is_widened: false,
            message: None,
            interrupted_at: None,
            storing: None,
            error: None,
            drawn_lines: Vec::new(),
        }
    }

    fn is_ready(&self) -> bool {
        !self.needs_tab && self.last_typed.elapsed() >= TYPING_PAUSE
    }

    /// Returns whether the key means something at the prompt.
    fn press(&mut self, key: Key, queue: &Arc<QuestionQueue>) -> bool {
        match key {
            Key::Escape => self.respond(Response::deny(), queue),
            Key::Character('w') => self.is_widened = !self.is_widened,
            Key::Character('t') => self.message = Some(String::new()),
            Key::Character(key) => match response_for(key, &self.question, self.is_widened) {
                Some(response) => self.respond(response, queue),
                None => return false,
            },
            _ => return false,
        }
        true
    }

    fn edit_message(&mut self, keys: &[Key], queue: &Arc<QuestionQueue>) {
        self.last_typed = Instant::now();
        for key in keys {
            let Some(message) = &mut self.message else { return };
            match key {
                Key::Character(character) if message.len() < MAX_MESSAGE_BYTES => {
                    message.push(*character);
                }
                Key::Backspace => drop(message.pop()),
                Key::Escape => self.message = None,
                Key::Enter => {
                    let response = Response::deny().with_message(message);
                    self.message = None;
                    self.respond(response, queue);
                }
                _ => {}
            }
        }
    }

    fn respond(&mut self, response: Response, queue: &Arc<QuestionQueue>) {
        let response = response.given_at(ANSWERED_AT);
        if response.scope != Scope::Always {
            self.error = queue.respond(&self.question.id, &response).err();
            self.is_answered = self.error.is_none();
            return;
        }
        // This answer is written to a file under a lock, and the terminal must not wait for that.
        let (sender, receiver) = mpsc::channel();
        let queue = queue.clone();
        let id = self.question.id.clone();
        self.is_answered = true;
        let store = move || sender.send(queue.respond(&id, &response)).log_error("report back");
        match std::thread::Builder::new().name("store-answer".into()).spawn(store) {
            Ok(_) => self.storing = Some(receiver),
            Err(error) => self.error = Some(error.to_string()),
        }
    }

    fn tick(&mut self, queue: &Arc<QuestionQueue>) {
        if let Some(Ok(result)) = self.storing.as_ref().map(Receiver::try_recv) {
            self.storing = None;
            self.is_answered = result.is_ok();
            self.error = result.err();
        }
        // A program in raw mode reads Ctrl-C as a key, and its waiting thread gets no signal.
        if self.interrupted_at.take_if(|at| at.elapsed() >= INTERRUPT_GRACE).is_some() {
            self.respond(Response::deny(), queue);
        }
    }
}
