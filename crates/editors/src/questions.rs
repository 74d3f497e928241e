//! Keeps the questions that an editor shows in step with those that a run has open.

use std::io;
use std::time::{Duration, Instant};

use reins_model::text::{shortened, shown};
use reins_model::{Question, Response, Scope};
use reins_policy::Places;
use reins_store::{RunDir, Runs};
use reins_sys::LogError;

use crate::text;

/// A flood of questions does not bury the conversation.
const MAX_SHOWN: usize = 4;
/// How long a question waits for a conversation to be shown in, as when a session is starting.
const MAX_WAIT_FOR_EDITOR: Duration = Duration::from_secs(5);
const MAX_TITLE_BYTES: usize = 400;
/// The process that asks, and the one above it. Further up are the agent's own.
const MAX_COMMANDS: usize = 2;

/// A question that the editor shows.
#[derive(Clone)]
pub struct Shown {
    /// Names the editor's request. It is random, so that the agent can neither forge nor edit that.
    pub key: String,
    pub question: Question,
    /// The conversation that it is in.
    pub session: String,
}

/// What the editor should now show, and what it should take away.
#[derive(Default)]
pub struct Changes {
    pub opened: Vec<Shown>,
    pub closed: Vec<Shown>,
}

pub struct Questions {
    runs: Runs,
    run: RunDir,
    /// Whether a question gets a desktop notification.
    has_desktop: bool,
    shown: Vec<Shown>,
    /// Since when a question has had no conversation to be shown in.
    unshown_since: Option<Instant>,
    /// Whether any may be open, so that an idle run is not polled.
    is_watching: bool,
}

impl Questions {
    pub fn new(run: &RunDir, places: &Places) -> Self {
        let has_bus = places.variable("DBUS_SESSION_BUS_ADDRESS").is_some();
        Self {
            runs: Runs::new(places.state.clone()),
            run: run.clone(),
            has_desktop: has_bus && places.program("notify-send").is_some(),
            shown: Vec::new(),
            unshown_since: None,
            is_watching: false,
        }
    }

    /// Call this when the run reports a question.
    pub fn watch(&mut self) {
        self.is_watching = true;
    }

    /// Looks at the run. `session` is the conversation that can show a question, if there is one.
    pub fn update(&mut self, session: Option<&str>) -> io::Result<Changes> {
        if !self.is_watching {
            return Ok(Changes::default());
        }
        let mut open = reins_control::questions(std::slice::from_ref(&self.run));
        self.is_watching = !open.is_empty();
        let is_closed = |shown: &mut Shown| open.iter().all(|each| each.id != shown.question.id);
        let closed = self.shown.extract_if(.., is_closed).collect();
        open.retain(|each| self.shown.iter().all(|shown| shown.question.id != each.id));

        let mut opened = Vec::new();
        match session {
            None if !open.is_empty() => self.refuse_if_unattended(&open),
            None => self.unshown_since = None,
            Some(session) => {
                self.unshown_since = None;
                for question in open.into_iter().take(MAX_SHOWN - self.shown.len()) {
                    let key = format!("reins-{}", reins_audit::random_hex::<12>()?);
                    opened.push(Shown { key, question, session: session.to_owned() });
                }
                self.shown.extend(opened.clone());
            }
        }
        Ok(Changes { opened, closed })
    }

    fn refuse_if_unattended(&mut self, questions: &[Question]) {
        let since = self.unshown_since.get_or_insert_with(Instant::now);
        if since.elapsed() < MAX_WAIT_FOR_EDITOR
            || self.has_desktop
            || reins_control::has_reviewer(&self.runs)
        {
            return;
        }
        let why = "the editor could not show the question; `reins review` can answer such a one";
        for question in questions {
            self.respond(question, Response::deny().with_message(why).given_at("nobody"));
        }
    }

    /// The question that the editor's response is for, which it no longer shows.
    pub fn take(&mut self, key: &str) -> Option<Shown> {
        self.shown.extract_if(.., |shown| shown.key == key).next()
    }

    /// All that the editor shows, since the run has ended.
    pub fn take_all(&mut self) -> Vec<Shown> {
        std::mem::take(&mut self.shown)
    }

    /// Refuses the questions of a conversation whose turn was cancelled, and returns them.
    pub fn cancel(&mut self, session: &str) -> Vec<Shown> {
        let cancelled = Vec::from_iter(self.shown.extract_if(.., |shown| shown.session == session));
        for shown in &cancelled {
            self.answer(shown, Response::deny());
        }
        cancelled
    }

    /// Returns whether the answer counted. Another may have come first.
    pub fn answer(&self, shown: &Shown, response: Response) -> bool {
        self.respond(&shown.question, response.given_at("the editor"))
    }

    fn respond(&self, question: &Question, response: Response) -> bool {
        reins_control::respond(&self.runs, &question.id, response).log_error("answer").is_some()
    }
}

impl Shown {
    pub fn title(&self) -> String {
        text::title(&format!("reins: {}?", shortened(&self.question.title(), MAX_TITLE_BYTES)))
    }

    /// All that the prompt in a terminal says below its title, as plain lines.
    pub fn details(&self) -> String {
        let question = &self.question;
        let mut lines = Vec::new();
        if self.title() != format!("reins: {}?", question.title()) {
            lines.push(question.title());
        }
        lines.extend(question.reasons.iter().map(|reason| reason.text.clone()));
        lines.extend(question.arguments.clone());
        lines.extend(question.advice());
        let above = question.chain.len().saturating_sub(MAX_COMMANDS).max(1);
        lines.extend(question.chain.iter().skip(above).map(|command| format!("$ {command}")));
        lines.extend(question.diff.iter().flat_map(|diff| diff.lines()).map(str::to_owned));
        Vec::from_iter(lines.iter().map(|line| shown(line))).join("\n")
    }

    /// The answers to offer, each with its label.
    pub fn choices(&self) -> Vec<(String, Response)> {
        let question = &self.question;
        let for_run = Response::allow().lasting(Scope::Run);
        let once = if question.lasts_the_run { "Allow" } else { "Allow once" };
        let mut choices = vec![(once.to_owned(), Response::allow())];
        if question.can_mask {
            choices.push(("Give a masked copy".into(), Response::masked().lasting(Scope::Run)));
        }
        choices.push(("Allow for this run".into(), for_run.clone()));
        if question.can_widen() {
            let rules = Vec::from_iter(question.wider_rules().iter().map(ToString::to_string));
            let label = text::title(&format!("Allow {} for this run", rules.join(", ")));
            choices.push((label, Response { widen: true, ..for_run }));
        }
        choices.push(("Always allow".into(), Response::allow().lasting(Scope::Always)));
        choices.push(("Deny".into(), Response::deny()));
        choices.push(("Deny for this run".into(), Response::deny().lasting(Scope::Run)));
        choices
    }
}
