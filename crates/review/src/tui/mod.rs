//! `reins review`: the questions and the live activity of all runs, on one screen.

mod activity;
mod draw;

use std::io;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use reins_audit::Store;

use self::activity::Activity;
use crate::prompt::TYPING_PAUSE;
use crate::{Question, Response, control};

const REFRESH_INTERVAL: Duration = Duration::from_millis(200);
const ANSWERED_AT: &str = "reins review";

/// Takes over the terminal until the user quits.
pub fn review(store: &Store) -> io::Result<()> {
    let _attending = control::attend(store)?;
    let mut review = Review {
        store,
        activity: Activity::default(),
        groups: Vec::new(),
        selection: None,
        error: None,
    };
    let outcome = review.run(&mut ratatui::try_init()?);
    ratatui::restore();
    outcome
}

struct Review<'a> {
    store: &'a Store,
    activity: Activity,
    groups: Vec<Vec<Question>>,
    selection: Option<Selection>,
    error: Option<String>,
}

struct Selection {
    id: String,
    /// A key must not land on a question that nobody has had time to read.
    since: Instant,
    /// Whether it took the place of one that the person had not answered. Tab clears it.
    needs_tab: bool,
    is_answered: bool,
    is_widened: bool,
    /// The message for the model, while it is being typed.
    message: Option<String>,
}

impl Review<'_> {
    fn run(&mut self, terminal: &mut DefaultTerminal) -> io::Result<()> {
        loop {
            self.refresh();
            terminal.draw(|frame| self.draw(frame))?;
            // Take all that was typed before the next refresh, which asks every run.
            let mut timeout = REFRESH_INTERVAL;
            while event::poll(timeout)? {
                timeout = Duration::ZERO;
                let Event::Key(key) = event::read()? else { continue };
                if self.quits_at(key) {
                    return Ok(());
                }
                if (key.modifiers - KeyModifiers::SHIFT).is_empty() {
                    self.press(key.code);
                }
            }
        }
    }

    fn refresh(&mut self) {
        let runs = self.store.live_runs();
        self.activity.follow(&runs);
        self.groups = Question::group(control::questions(&runs));
        // The rest of a message must not answer the next question.
        if self.position().is_some() || self.message().is_some() {
            return;
        }
        // The key that was meant for the last question may still be on its way.
        let needs_tab = self.selection.as_ref().is_some_and(|last| !last.is_answered);
        self.select(0);
        if let Some(selection) = &mut self.selection {
            selection.needs_tab = needs_tab;
        }
    }

    fn position(&self) -> Option<usize> {
        let selection = self.selection.as_ref()?;
        self.groups.iter().position(|group| group[0].id == selection.id)
    }

    fn message(&self) -> Option<&str> {
        self.selection.as_ref()?.message.as_deref()
    }

    fn select(&mut self, position: usize) {
        self.selection = self.groups.get(position).map(|group| Selection {
            id: group[0].id.clone(),
            since: Instant::now(),
            needs_tab: false,
            is_answered: false,
            is_widened: false,
            message: None,
        });
    }

    fn quits_at(&self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
            KeyCode::Char('q') | KeyCode::Esc => self.message().is_none(),
            _ => false,
        }
    }

    fn press(&mut self, key: KeyCode) {
        if self.message().is_some() {
            self.edit_message(key);
            return;
        }
        let Some(position) = self.position() else { return };
        let Some(selection) = &mut self.selection else { return };
        match key {
            KeyCode::Tab if selection.needs_tab => selection.needs_tab = false,
            KeyCode::Up => self.select(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Tab => self.select((position + 1) % self.groups.len()),
            _ if selection.needs_tab => {}
            _ if selection.since.elapsed() < TYPING_PAUSE => {}
            KeyCode::Char('w') => selection.is_widened = !selection.is_widened,
            KeyCode::Char('t') => selection.message = Some(String::new()),
            KeyCode::Char(key) => {
                let question = &self.groups[position][0];
                if let Some(response) =
                    Response::from_key(key, question, selection.is_widened, ANSWERED_AT)
                {
                    self.respond(response);
                }
            }
            _ => {}
        }
    }

    fn edit_message(&mut self, key: KeyCode) {
        let Some(selection) = &mut self.selection else { return };
        let Some(message) = &mut selection.message else { return };
        match key {
            KeyCode::Char(character) => message.push(character),
            KeyCode::Backspace => drop(message.pop()),
            KeyCode::Esc => selection.message = None,
            KeyCode::Enter => {
                let response = Response::deny().with_message(message);
                selection.message = None;
                self.respond(response);
            }
            _ => {}
        }
    }

    fn respond(&mut self, response: Response) {
        let Some(selection) = &mut self.selection else { return };
        let outcome = control::respond(self.store, &selection.id, response.given_at(ANSWERED_AT));
        selection.is_answered = outcome.is_ok();
        self.error = outcome.err().map(|error| error.to_string());
    }
}
