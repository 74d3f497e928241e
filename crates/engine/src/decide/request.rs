//! What can be decided.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use reins_model::{Evidence, Principal, Reason, Record, Scope, Verdict, text};
use reins_policy::{Judgement, Masking};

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

    /// Where no rule can express an approval for the whole run, it covers requests with this key.
    fn topic(&self, _judgement: &Judgement) -> Option<String> {
        None
    }

    /// Whether a masked copy can be the answer.
    fn masking(&self) -> Option<Masking> {
        None
    }

    /// For a secret, the one program that a lasting approval applies to, such as `node deploy.js`.
    fn program(&self, _judgement: &Judgement) -> Option<String> {
        None
    }

    /// Whether even an answer for once holds until the run ends.
    fn lasts_the_run(&self) -> bool {
        false
    }

    /// Called when a person has approved it.
    fn approved(&self, _judgement: &Judgement, _scope: Scope) {}

    /// Called once it has been performed or refused, to update taint and rate counters.
    fn observe(&self, _judgement: &Judgement, _fate: Conclusion) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Performed,
    Refused,
}

/// The process that a record names.
pub trait Actor {
    fn pid(&self) -> i32;
    fn program_path(&self) -> &Path;
    fn acts_as(&self) -> Arc<Principal>;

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

    fn acts_as(&self) -> Arc<Principal> {
        self.principal()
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

    fn acts_as(&self) -> Arc<Principal> {
        self.principal.clone()
    }
}

/// What is kept of a caller for after its call.
pub fn origin_of(actor: &dyn Actor) -> reins_net::Origin {
    let program = actor.program_path().to_owned();
    reins_net::Origin { pid: actor.pid(), program, principal: actor.acts_as() }
}

/// A record of something that `actor` does.
pub fn record_of<'a>(
    actor: &'a dyn Actor,
    action: &'a str,
    target: impl Into<Cow<'a, str>>,
) -> Record<'a> {
    let principal = actor.acts_as();
    Record {
        pid: actor.pid(),
        role: Some(principal.role),
        package: principal.package().map(str::to_owned),
        server: principal.server().map(str::to_owned),
        program: text::of_path(actor.program_path()),
        action: action.into(),
        target: target.into(),
        ..Record::default()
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
}

impl<'a> Request<'a> for GuardRequest<'a> {
    fn judge(&self) -> Judgement {
        fixed_judgement(Verdict::Ask, self.concern.source, &self.concern.why)
    }

    fn describe(&self) -> Record<'a> {
        self.record.clone()
    }

    fn topic(&self, _: &Judgement) -> Option<String> {
        self.concern.topic.clone()
    }
}

/// A judgement that no policy had a part in.
pub fn fixed_judgement(verdict: Verdict, source: &str, text: &str) -> Judgement {
    Judgement {
        verdict,
        score: 0.0,
        reasons: vec![Reason { source: source.into(), score: 0.0, text: text.into() }],
        causes: Vec::new(),
        recorded: true,
        is_provisional: false,
    }
}
