//! Sends each line to the user, the caller or the model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};
use reins_model::text::{shortened, shown};
use reins_model::{Question, Record, RecordKind};

use super::bounded_set::BoundedSet;
use super::changed_files::ChangedFiles;
use super::messages::Messages;
use super::summary::Summary;
use crate::support::caller::Caller;
use crate::support::describe;
use crate::support::notice::{Notice, NoticeSink};
use crate::support::processes::Processes;

pub struct Reporter {
    sink: NoticeSink,
    processes: Arc<dyn Processes>,
    /// The subjects that some caller has been told about.
    told: Mutex<BoundedSet>,
    is_stopped: AtomicBool,
    messages: Messages,
    summary: Mutex<Summary>,
    changed_files: Mutex<ChangedFiles>,
}

/// For a result whose failure weakens a guard, so that the user must hear of it at once.
pub trait OrWarn<T> {
    /// Reports an error as "cannot `attempt`", and returns the value if there is one.
    fn or_warn(self, reporter: &Reporter, attempt: &str) -> Option<T>;
}

impl<T, E: std::fmt::Display> OrWarn<T> for Result<T, E> {
    fn or_warn(self, reporter: &Reporter, attempt: &str) -> Option<T> {
        let error = match self {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if reporter.told.lock().add(attempt) {
            reporter.alert(format!("cannot {attempt}: {error}"));
        }
        None
    }
}

impl Reporter {
    pub fn new(sink: NoticeSink, processes: Arc<dyn Processes>) -> Self {
        Self {
            sink,
            processes,
            told: Mutex::default(),
            is_stopped: AtomicBool::new(false),
            messages: Messages::default(),
            summary: Mutex::default(),
            changed_files: Mutex::default(),
        }
    }

    /// Tells the user now, or at the end if a full-screen program has the terminal.
    pub fn warn(&self, line: String) {
        if self.processes.has_taken_the_screen() {
            self.warn_at_end(line);
        } else {
            (self.sink)(Notice::Warning(line));
        }
    }

    /// Ends the run, because a guard no longer works.
    pub fn stop_run(&self, why: &str) {
        self.alert(format!("stopped the run, because {why}"));
        self.is_stopped.store(true, Ordering::SeqCst);
        self.processes.kill();
    }

    pub fn has_stopped_run(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// Tells the user now, and again at the end if a full-screen program may draw over it.
    fn alert(&self, line: String) {
        if self.processes.has_taken_the_screen() {
            self.warn_at_end(line.clone());
        }
        (self.sink)(Notice::Warning(line));
    }

    pub fn warn_at_end(&self, line: String) {
        self.summary().add_warning(line);
    }

    /// Says a line to the caller, unless something was said about `subject` before. The model gets
    /// it each time, since an agent's own file tools show it no more than an errno.
    pub fn tell_once(&self, caller: &dyn Caller, subject: &str, line: &str) {
        let line = format!("reins: {}", shown(line));
        let is_new = self.told.lock().can_add(subject);
        if is_new && caller.tell(&line) {
            self.told.lock().add(subject);
        }
        self.messages.add(line);
    }

    /// Tells the user and the model something that is of use only now. Where a full-screen program
    /// has the terminal, it shows the user what the caller is told.
    pub fn announce(&self, caller: &dyn Caller, line: String) {
        if self.processes.has_taken_the_screen() {
            self.tell_once(caller, &line, &line);
        } else {
            self.messages.add(format!("reins: {}", shown(&line)));
            (self.sink)(Notice::Warning(line));
        }
    }

    /// Tells the model, and at the end the user, what may explain a failure that reins cannot see.
    pub fn mention_once(&self, line: String) {
        if self.told.lock().add(&line) {
            self.messages.add(format!("reins: {}", shown(&line)));
            self.warn_at_end(line);
        }
    }

    /// Tells the caller, and at the end the user, why a call fails. This may sleep.
    pub fn explain_failure(&self, caller: &dyn Caller, line: String) {
        self.tell_once(caller, &line, &line);
        self.warn_at_end(line);
        self.messages.await_delivery();
    }

    pub fn messages(&self) -> &Messages {
        &self.messages
    }

    /// Names at the end what `--monitor` has let through.
    pub fn monitored(&self, record: &Record<'_>) {
        let verb = if record.verdict == Some(reins_model::Verdict::Deny) {
            "denied"
        } else {
            "asked about"
        };
        let target = shortened(&record.target, describe::MAX_TARGET_BYTES);
        let why = record.reasons.first().map_or("", |reason| &reason.text);
        self.warn_at_end(format!("would have {verb} {} {target}: {why}", record.action));
    }

    pub fn session(&self, id: String) {
        (self.sink)(Notice::Session(id));
    }

    pub fn asked(&self, question: &Question) {
        (self.sink)(Notice::Question(Box::new(question.clone())));
    }

    /// Says why the run has gone quiet, where no prompt will.
    pub fn waiting(&self, question: &Question) {
        let title = shortened(&question.title(), describe::MAX_TARGET_BYTES).into_owned();
        let line =
            format!("waiting for an answer to {} ({title}); see `reins pending`", question.id);
        (self.sink)(Notice::Advice(line));
    }

    /// Tells the caller why, and counts the refusal for the summary.
    pub fn refused(&self, record: &Record<'_>, explanation: &str, caller: &dyn Caller) {
        let line = format!("refused to {}: {explanation}", describe::phrase(record));
        if record.is_housekeeping() {
            // An agent's web tool connects from the agent's own process too.
            if record.kind() == RecordKind::Connect {
                self.messages.add_for_this_turn(format!("reins: {}", shown(&line)));
            }
            return;
        }
        // `ps` would otherwise get a line for every process on the machine.
        let is_about_a_process = matches!(&*record.action, "signal" | "inspect" | "adjust");
        let target = if is_about_a_process { "" } else { &record.target };
        let subject = format!("{} {target}", record.action);
        self.tell_once(caller, &format!("{subject} {explanation}"), &line);
        (self.sink)(Notice::Refusal(line));
        self.summary().add_refusal(&subject, record);
        self.messages.await_delivery();
    }

    pub fn changed_files(&self) -> MutexGuard<'_, ChangedFiles> {
        self.changed_files.lock()
    }

    pub fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock()
    }
}
