//! What the review shows, and what each key does to that.

use std::time::Instant;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use reins_control::Subscriptions;
use reins_model::{Question, Response};
use reins_store::Runs;

use super::activity::Activity;
use crate::answer_keys::{TYPING_PAUSE, response_for};

const ANSWERED_AT: &str = "reins review";

pub struct Review<'a> {
    runs: &'a Runs,
    subscriptions: Subscriptions,
    pub activity: Activity,
    pub groups: Vec<Vec<Question>>,
    pub selection: Option<Selection>,
    pub error: Option<String>,
}

pub struct Selection {
    id: String,
    /// A key must not land on a question that nobody has had time to read.
    since: Instant,
    /// Whether it took the place of one that the person had not answered. Tab clears it.
    pub needs_tab: bool,
    is_answered: bool,
    pub is_widened: bool,
    /// The message for the model, while it is being typed.
    message: Option<String>,
}

impl<'a> Review<'a> {
    pub fn new(runs: &'a Runs) -> Self {
        Self {
            runs,
            subscriptions: Subscriptions::default(),
            activity: Activity::default(),
            groups: Vec::new(),
            selection: None,
            error: None,
        }
    }

    pub fn refresh(&mut self) {
        let live = self.runs.live();
        self.activity.follow(&live);
        let questions = live.iter().flat_map(|run| self.subscriptions.questions_of(run));
        self.groups = Question::group(questions.collect());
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

    pub fn position(&self) -> Option<usize> {
        let selection = self.selection.as_ref()?;
        self.groups.iter().position(|group| group[0].id == selection.id)
    }

    pub fn message(&self) -> Option<&str> {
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

    pub fn quits_at(&self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
            KeyCode::Char('q') | KeyCode::Esc => self.message().is_none(),
            _ => false,
        }
    }

    pub fn press(&mut self, key: KeyCode) {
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
                if let Some(response) = response_for(key, question, selection.is_widened) {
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
        let outcome =
            reins_control::respond(self.runs, &selection.id, response.given_at(ANSWERED_AT));
        selection.is_answered = outcome.is_ok();
        self.error = outcome.err().map(|error| error.to_string());
    }
}
