//! Saves what an action would destroy, so that it can be undone.

use std::path::Path;

use reins_audit::{Answer, Record};
use reins_history::{Change as Saving, Prepared, Subject};
use reins_policy::{Action, Change, Reason};
use reins_review::Scope;
use reins_supervisor::{Call, Pinned};
use rustix::io::Result;

use super::Warden;

impl Warden {
    /// If something cannot be saved, a person must agree to the loss.
    pub(super) fn save(
        &self,
        action: &Action<'_>,
        affected: &[&Pinned],
        call: &Call<'_>,
        record: &mut Record<'_>,
    ) -> Result<Option<Prepared>> {
        if let (Action::Write { change: Change::Content, .. }, [file]) = (action, affected) {
            self.versions.settle(self, &file.facts);
        }
        let changes =
            savings(action, affected, &|path| self.is_lasting(path) && !self.view.is_private(path));
        if changes.is_empty() {
            return Ok(None);
        }
        let prepared = self.recorder.prepare(&changes);
        let Some((path, why)) = &prepared.unsaved else { return Ok(Some(prepared)) };
        let text = format!("{} cannot be saved for undo: {why}", self.shown_path(path));
        record.reasons.to_mut().insert(0, Reason { source: "history".into(), score: 0.0, text });
        if !self.tally.lock().may_lose_files {
            let reply = self.asker.ask_about(record, None, &|| call.keep_waiting())?;
            self.tally.lock().may_lose_files |=
                reply.answer == Answer::Approved && reply.scope != Scope::Once;
            record.rules.clear();
        }
        Ok(Some(prepared))
    }
}

/// What history must know about an action. Only `tracked` paths can be undone.
fn savings<'a>(
    action: &Action<'a>,
    affected: &[&'a Pinned],
    tracked: &dyn Fn(&Path) -> bool,
) -> Vec<Saving<'a>> {
    let subject = |index: usize| {
        affected.get(index).map(|pinned| Subject {
            file: &pinned.file,
            facts: &pinned.facts,
            path: &pinned.path,
        })
    };
    let kept = |index| subject(index).filter(|subject| tracked(subject.path));
    let savings = match *action {
        Action::Write { change: Change::Content, .. } => [kept(0).map(Saving::Content), None],
        Action::Write { change: Change::Access | Change::Attributes, .. } => {
            [kept(0).map(Saving::Metadata), None]
        }
        Action::Write { path, .. } => [tracked(path).then_some(Saving::Create(path)), None],
        Action::Delete { .. } => [kept(0).map(Saving::Delete), None],
        // Through its new name, the file could be changed unseen.
        Action::Link { to, .. } if !tracked(to) => [kept(0).map(Saving::Content), None],
        Action::Link { to, .. } => [Some(Saving::Create(to)), None],
        Action::Rename { from, to, exchange, .. } => match (tracked(from), tracked(to), exchange) {
            (true, true, true) => [kept(0).map(|moved| Saving::Exchange(moved, to)), None],
            (true, true, false) => {
                [kept(1).map(Saving::Delete), kept(0).map(|moved| Saving::Rename(moved, to))]
            }
            (true, false, _) => {
                [kept(0).map(Saving::Export), exchange.then_some(Saving::Import(from))]
            }
            (false, true, _) => [
                kept(1).map(if exchange { Saving::Export } else { Saving::Delete }),
                Some(Saving::Import(to)),
            ],
            (false, false, _) => [None; 2],
        },
        _ => [None; 2],
    };
    savings.into_iter().flatten().collect()
}
