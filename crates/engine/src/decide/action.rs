//! The request for a file, a command, a connection or a signal, which the policy judges.

use std::path::Path;

use reins_model::{Action, Evidence, Kind, Record, Scope, Verdict};
use reins_policy::Judgement;
use reins_supervisor::Tree;

use super::judge::Judge;
use super::request::{Actor, Conclusion, Request, record_of};
use crate::support::{describe, describe_listener};

const MAX_PREVIEWED_BYTES: usize = 256 << 10;

pub struct ActionRequest<'a> {
    pub judge: &'a Judge,
    pub action: &'a Action<'a>,
    pub evidence: &'a dyn Evidence,
    /// Looked up only for a record, since most reads have none.
    pub actor: &'a dyn Actor,
}

impl<'a> Request<'a> for ActionRequest<'a> {
    fn judge(&self) -> Judgement {
        let mut judgement = self.judge.judge(self.action, self.evidence);
        if let Action::Connect { to, .. } = self.action
            && judgement.verdict == Verdict::Ask
            && let Some(listener) = describe_listener(to)
            && !judgement.reasons.iter().any(|reason| reason.text.contains(&listener))
            && let Some(reason) =
                judgement.reasons.iter_mut().find(|reason| reason.source == "egress")
        {
            reason.text += &format!(" ({listener})");
        }
        judgement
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

    fn observe(&self, judgement: &Judgement, conclusion: Conclusion) {
        let has_happened = conclusion == Conclusion::Performed;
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
