//! What callers and the user are told, during the run and at its end.

mod bounded_set;
mod messages;
mod summary;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use reins_model::text::{shortened, shown};
use reins_model::{Question, Record, RecordKind};

use self::bounded_set::BoundedSet;
pub use self::messages::Messages;
pub use self::summary::{Destination, RunName, Summary};
use crate::decide::{Caller, Processes};
use crate::{Notice, NoticeSink};

const MAX_TARGET_BYTES: usize = 300;

pub struct Reporter {
    sink: NoticeSink,
    processes: Arc<dyn Processes>,
    /// The subjects that some caller has been told about.
    told: Mutex<BoundedSet>,
    messages: Messages,
    summary: Mutex<Summary>,
}

/// A request that was stopped.
pub struct Refusal<'a> {
    pub record: &'a Record<'a>,
    pub explanation: &'a str,
}

impl Reporter {
    pub fn new(sink: NoticeSink, processes: Arc<dyn Processes>) -> Self {
        Self {
            sink,
            processes,
            told: Mutex::default(),
            messages: Messages::default(),
            summary: Mutex::default(),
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

    pub fn messages(&self) -> &Messages {
        &self.messages
    }

    pub fn asked(&self, question: &Question) {
        (self.sink)(Notice::Question(Box::new(question.clone())));
    }

    /// Says why the run has gone quiet, where no prompt will.
    pub fn waiting(&self, question: &Question) {
        let title = shortened(&question.title(), MAX_TARGET_BYTES).into_owned();
        let line =
            format!("waiting for an answer to {} ({title}); see `reins pending`", question.id);
        (self.sink)(Notice::Advice(line));
    }

    /// Tells the caller why, and counts the refusal for the summary.
    pub fn refused(&self, refusal: &Refusal<'_>, caller: &dyn Caller) {
        let record = refusal.record;
        let line = format!("refused to {}: {}", phrase(record), refusal.explanation);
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
        self.tell_once(caller, &format!("{subject} {}", refusal.explanation), &line);
        self.summary().add_refusal(&subject, record);
    }

    pub fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock()
    }
}

/// The old path of a rename or a link. In the record of a command, `from` means something else.
pub fn old_path<'a>(record: &'a Record<'_>) -> Option<&'a str> {
    if record.kind() == RecordKind::Exec { None } else { record.from.as_deref() }
}

/// What a record's caller tried, such as "rename a to b".
fn phrase(record: &Record<'_>) -> String {
    let target = shortened(&record.target, MAX_TARGET_BYTES);
    match old_path(record) {
        Some(from) => format!("{} {from} to {target}", record.action),
        None if record.kind() == RecordKind::Credential => format!("use a credential for {target}"),
        None => format!("{} {target}", record.action),
    }
}
