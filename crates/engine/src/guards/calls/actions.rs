//! A trapped call that the policy judges: decide, save the old state, record, and tell the observers.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::RwLockReadGuard;
use reins_model::{Action, Verdict};
use reins_policy::Fallback;
use reins_supervisor::{Affected, Call, Permit, Preview, STALE};
use rustix::io::{Errno, Result};

use super::folder_moves::{FolderMove, FolderMoves};
use super::staging;
use super::writes::Writes;
use crate::decide::{ActionRequest, Approval, Refused, RunContext};
use crate::guards::containers::SharedFolders;
use crate::guards::content::{ContentGuard, GuardedChange};
use crate::guards::masks::MaskedFiles;
use crate::guards::observer::{Observer, Performed};
use crate::guards::undo::{Checkpoints, Journal, SavedChange, Scratch};

pub struct Actions {
    pub run: Arc<RunContext>,
    pub journal: Arc<Journal>,
    pub checkpoints: Arc<Checkpoints>,
    pub writes: Arc<Writes>,
    pub content: Arc<ContentGuard>,
    pub scratch: Arc<Scratch>,
    /// `None` where reads are not trapped, so that nothing can be masked.
    pub masks: Option<Arc<MaskedFiles>>,
    pub folder_moves: Arc<FolderMoves>,
    pub shared_folders: Arc<SharedFolders>,
    pub observers: Vec<Arc<dyn Observer>>,
}

/// An action that is approved, and whose old state is ready to be journalled.
pub struct ActionPermit<'a> {
    actions: &'a Actions,
    action: &'a Action<'a>,
    affected: Affected<'a>,
    call: &'a Call<'a>,
    approval: Approval<'a, 'a, ActionRequest<'a>>,
    folder_move: Option<Arc<FolderMove>>,
    saved: Option<SavedChange<'a>>,
    guarded: Option<GuardedChange<'a>>,
    /// Keeps container engines from mounting during the effect.
    held_names: Option<RwLockReadGuard<'a, ()>>,
    /// For a read, what the caller gets in the place of the file.
    pub copy: Option<OwnedFd>,
}

impl Actions {
    pub fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        if matches!(action, Action::Connect { to, .. } if self.run.policy.is_bypassed(to)) {
            return Preview::Absent;
        }
        if self.content.must_wait(action, call) {
            return Preview::Stopped;
        }
        let judgement = self.run.judge.judge(action, call);
        match judgement.verdict {
            Verdict::Allow if judgement.recorded => Preview::Allowed,
            Verdict::Allow => Preview::Routine,
            Verdict::Ask | Verdict::Deny => Preview::Stopped,
        }
    }

    pub fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<ActionPermit<'a>> {
        self.content.wait_for_answers(action, call)?;
        if let Some(errno) = self.fallback(action, call) {
            return Err(errno);
        }
        let outcome = self.decide(action, affected, call);
        if let Err(Refused::Denied(_)) = outcome {
            self.writes.log_denial(action);
            self.content.restore_removed(action, call);
        }
        Ok(outcome?)
    }

    /// The error that makes the caller take another way, where that spares a question.
    fn fallback(&self, action: &Action<'_>, call: &Call<'_>) -> Option<Errno> {
        if staging::must_copy(&self.run, action, call) {
            return Some(Errno::XDEV);
        }
        match self.run.policy.fallback_for(action, call)? {
            Fallback::Copy => Some(Errno::XDEV),
            Fallback::DoWithout => Some(Errno::ACCESS),
            Fallback::StartOwn => Some(Errno::PERM),
        }
    }

    fn decide<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> std::result::Result<ActionPermit<'a>, Refused> {
        let folder_move = self.folder_moves.watch(action);
        let request = ActionRequest { judge: &self.run.judge, action, evidence: call, actor: call };
        let mut approval = self.run.decider.decide(request, call)?;
        if approval.judgement.is_provisional
            && let Some(concern) = self.content.concern_beforehand(action, call)
        {
            approval.confirm(concern)?;
            approval.judgement.is_provisional = false;
        }
        if let Some(concern) = self.masks.as_ref().and_then(|masks| masks.concern(action, call)) {
            approval.confirm(concern)?;
        }
        if self.scratch.journal_older_files(action, affected, call) {
            approval.require_record();
        }
        self.shared_folders.before_change(action);
        let mut saved = None;
        if let Some(record) = &mut approval.record {
            if matches!(action, Action::Rename { .. }) && affected.replaced().is_some() {
                record.set_replaces_target();
            }
            self.writes.meter_rename(action, affected, call, record)?;
            saved = self.journal.save(action, affected, call);
        }
        if let Some(concern) = saved.as_ref().and_then(SavedChange::concern) {
            approval.confirm(concern)?;
        }
        // While a question was open, a person may have changed the folder.
        if folder_move.is_some() && approval.was_asked() && !approval.still_holds() {
            return Err(Refused::Interrupted(STALE));
        }
        let guarded = None;
        Ok(ActionPermit {
            actions: self,
            action,
            affected,
            call,
            approval,
            folder_move,
            saved,
            guarded,
            held_names: None,
            copy: None,
        })
    }
}

impl Permit for ActionPermit<'_> {
    fn still_holds(&self) -> bool {
        let is_undisturbed = self.folder_move.as_ref().is_some_and(|folder| !folder.is_disturbed());
        is_undisturbed || self.approval.still_holds()
    }

    fn begin(&mut self) -> Result<()> {
        let Actions { run, content, checkpoints, .. } = self.actions;
        let held_names = self.actions.shared_folders.hold_names(self.action, self.call)?;
        // These two hold locks, which a failure must release at once.
        let mut saved = self.saved.take();
        let guarded = content
            .before(self.action, self.call)
            .map_err(|error| run.decider.unrecorded("a copy of the old file", error, self.call))?;
        if let Some(saved) = &mut saved {
            saved.lock_journal(self.call)?;
        }
        if let Some(record) = &mut self.approval.record {
            checkpoints.commands.label(self.action, record);
        }
        self.approval.begin()?;
        if let (Some(saved), Some(record)) = (&mut saved, &self.approval.record)
            && let Err(errno) = saved.commit(record.seq, self.call)
        {
            // Otherwise the log would have a change that the journal lacks.
            self.approval.failed(errno);
            return Err(errno);
        }
        self.saved = saved;
        self.guarded = guarded;
        self.held_names = held_names;
        Ok(())
    }

    fn end(&mut self, outcome: Result<()>) {
        let Self { actions, action, affected, call, .. } = *self;
        self.held_names = None;
        // A non-blocking `connect` has begun.
        let failure = outcome.err().filter(|errno| *errno != Errno::INPROGRESS);
        let is_journalled =
            self.saved.take().is_some_and(|saved| saved.finish(action, affected, failure));
        let guarded = self.guarded.take();
        if let Some(errno) = failure {
            self.approval.failed(errno);
        } else {
            self.approval.succeeded();
            actions.content.after(guarded, action, &self.approval.judgement, call);
            let record = self.approval.record.as_ref();
            for observer in &actions.observers {
                observer.performed(&Performed { action, affected, call, record, is_journalled });
            }
        }
        staging::explain(&actions.run, action, affected, outcome, call);
    }

    fn masked_copy(&mut self) -> Option<OwnedFd> {
        self.copy.take()
    }
}
