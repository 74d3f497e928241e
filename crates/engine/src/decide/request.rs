//! What can be decided.

use std::borrow::Cow;
use std::path::Path;

use reins_model::{Action, Evidence, Kind, Record, Scope, Verdict, text};
use reins_policy::{Judgement, Masking};
use reins_supervisor::Tree;

use super::{Judge, fixed_judgement};
use crate::describe;

const MAX_PREVIEWED_BYTES: usize = 256 << 10;

/// Something that a guard wants decided.
pub trait Request<'a> {
    /// The verdict now. It is called again whenever an answer has become a rule.
    fn judge(&self) -> Judgement;

    /// Its record, without the verdict: who does what to which target.
    fn describe(&self) -> Record<'a>;

    /// The change, for the person who is asked.
    fn diff(&self) -> Option<String> {
        None
    }

    /// What an answer for the whole run covers, where no rule can express that.
    fn topic(&self, _judgement: &Judgement) -> Option<String> {
        None
    }

    /// Whether a masked copy can be the answer.
    fn masking(&self) -> Option<Masking> {
        None
    }

    /// If it is about a secret, the only program that a lasting yes covers.
    fn program(&self, _judgement: &Judgement) -> Option<String> {
        None
    }

    /// Whether even an answer for once holds until the run ends.
    fn lasts_the_run(&self) -> bool {
        false
    }

    /// Hears that it was asked about and approved.
    fn approved(&self, _judgement: &Judgement, _scope: Scope) {}

    /// Hears what came of it.
    fn observe(&self, _judgement: &Judgement, _fate: Fate) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Happened,
    Refused,
}

/// Something that the policy judges: a file, a command, a connection or a signal.
pub struct ActionRequest<'a> {
    pub judge: &'a Judge,
    pub action: &'a Action<'a>,
    pub evidence: &'a dyn Evidence,
    /// Looked up only for a record, since most reads have none.
    pub actor: &'a dyn Actor,
}

/// The process that a record names.
pub trait Actor {
    fn pid(&self) -> i32;
    fn program_path(&self) -> &Path;

    /// A path that leads the supervisor to what the process finds at `path`.
    fn as_seen<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        path.into()
    }
}

impl Actor for reins_supervisor::Call<'_> {
    fn pid(&self) -> i32 {
        reins_supervisor::Call::pid(self)
    }

    fn program_path(&self) -> &Path {
        reins_supervisor::Call::program_path(self)
    }

    fn as_seen<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        reins_supervisor::Call::as_seen(self, path)
    }
}

impl Actor for reins_net::Origin {
    fn pid(&self) -> i32 {
        self.pid
    }

    fn program_path(&self) -> &Path {
        &self.program
    }
}

/// A record of something that `actor` does.
pub fn record_of<'a>(
    actor: &'a dyn Actor,
    action: &'a str,
    target: impl Into<Cow<'a, str>>,
) -> Record<'a> {
    Record {
        pid: actor.pid(),
        program: text::of_path(actor.program_path()),
        action: action.into(),
        target: target.into(),
        ..Record::default()
    }
}

impl<'a> Request<'a> for ActionRequest<'a> {
    fn judge(&self) -> Judgement {
        self.judge.judge(self.action, self.evidence)
    }

    fn describe(&self) -> Record<'a> {
        let policy = self.judge.policy();
        let target = match *self.action {
            Action::Exec { argv, .. } => describe::command(policy, argv).into(),
            Action::Connect { to: endpoint, .. } | Action::Listen { on: endpoint } => {
                policy.redact(&endpoint.to_string()).into_owned().into()
            }
            Action::Intrude { pid, .. } => format!("process {pid}").into(),
            _ => self.action.path().map(|path| describe::path(policy, path)).unwrap_or_default(),
        };
        let mut record = record_of(self.actor, self.action.name(), target);
        record.from = self.action.source().map(|path| describe::path(policy, path));
        match *self.action {
            Action::Write { change, .. } => record.change = Some(change.name().into()),
            Action::Exec { program, .. } => {
                // `program` is still the caller's old one, so the new one goes here.
                record.from = Some(describe::path(policy, program));
                record.parent = Tree::parent_of(record.pid);
            }
            _ => {}
        }
        record
    }

    /// What a rename would change in the file that it replaces.
    fn diff(&self) -> Option<String> {
        let Action::Rename { from, to, is_directory: false, .. } = *self.action else {
            return None;
        };
        let old = self.showable_content(to)?;
        let new = self.showable_content(from)?;
        Some(describe::diff(self.judge.policy(), &old, &new))
    }

    fn program(&self, judgement: &Judgement) -> Option<String> {
        let policy = self.judge.policy();
        let reads = judgement.causes.iter().any(|cause| cause.exact.kind == Kind::Read);
        let is_secret = |path| policy.is_secret_file(path, self.evidence);
        let is_about_secret =
            reads && self.action.source().or(self.action.path()).is_some_and(is_secret);
        if is_about_secret { policy.program_name(self.evidence) } else { None }
    }

    fn approved(&self, judgement: &Judgement, scope: Scope) {
        self.judge.logins().note(self.actor.pid(), self.action, judgement, scope);
    }

    fn observe(&self, judgement: &Judgement, fate: Fate) {
        let has_happened = fate == Fate::Happened;
        self.judge.policy().observe(self.action, judgement, has_happened, self.evidence);
    }
}

impl ActionRequest<'_> {
    fn showable_content(&self, path: &Path) -> Option<Vec<u8>> {
        let policy = self.judge.policy();
        let may_read =
            policy.judge(&Action::Read { path }, self.evidence).verdict == Verdict::Allow;
        // A symlink could lead to a file that has not been judged.
        let is_symlink = self.actor.as_seen(path).is_symlink();
        if !may_read || is_symlink || policy.is_secret_file(path, self.evidence) {
            return None;
        }
        self.evidence.content(path, MAX_PREVIEWED_BYTES)
    }
}

/// A guard's own reason to ask, which no rule can settle.
pub struct Concern {
    /// The guard's name.
    pub source: &'static str,
    pub why: String,
    /// What an answer for the whole run covers. With `None`, every answer is for once.
    pub topic: Option<String>,
}

/// A [`Concern`] about something that is not a trapped call.
pub struct GuardRequest<'a> {
    pub concern: Concern,
    pub record: Record<'a>,
    pub diff: Option<String>,
}

impl<'a> Request<'a> for GuardRequest<'a> {
    fn judge(&self) -> Judgement {
        fixed_judgement(Verdict::Ask, self.concern.source, &self.concern.why)
    }

    fn describe(&self) -> Record<'a> {
        self.record.clone()
    }

    fn diff(&self) -> Option<String> {
        self.diff.clone()
    }

    fn topic(&self, _: &Judgement) -> Option<String> {
        self.concern.topic.clone()
    }
}
