//! A trapped call that the policy judges: decide, save the old state, record, and hear how it went.

use std::sync::Arc;

use reins_history::{Hold, Prepared};
use reins_model::{Action, Endpoint, Peer, Verdict};
use reins_policy::Fallback;
use reins_supervisor::{Affected, Call, Permit, Preview, STALE};
use rustix::io::{Errno, Result};

use super::writes::MeteredRename;
use super::{Saver, Writes};
use crate::agent::{Checkpoints, Commands};
use crate::decide::{ActionRequest, Approval, Decider, Judge, Refused};
use crate::locations::Locations;
use crate::report::Reporter;
use crate::watchers::{Commits, ContentGuard, GuardedChange, RecentWrites};

pub struct Actions {
    pub judge: Judge,
    pub decider: Arc<Decider>,
    pub reporter: Arc<Reporter>,
    pub locations: Arc<Locations>,
    pub saver: Saver,
    pub commands: Commands,
    pub checkpoints: Arc<Checkpoints>,
    pub writes: Arc<Writes>,
    pub recent_writes: Arc<RecentWrites>,
    pub content: Arc<ContentGuard>,
    pub commits: Option<Arc<Commits>>,
}

/// An action that is approved, and whose old state is ready to be journalled.
pub struct ActionPermit<'a> {
    hooks: &'a Actions,
    action: &'a Action<'a>,
    affected: Affected<'a>,
    call: &'a Call<'a>,
    approval: Approval<'a, 'a, ActionRequest<'a>>,
    saved: Option<Prepared>,
    /// Keeps undos off from `begin` to `end`.
    hold: Option<Hold>,
    journal_entries: usize,
    metered: Option<MeteredRename>,
    guarded: Option<GuardedChange<'a>>,
}

impl Actions {
    pub fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        if matches!(action, Action::Connect { to, .. } if self.judge.policy().is_bypassed(to)) {
            return Preview::Absent;
        }
        if self.content.holds(action, call) {
            return Preview::Stopped;
        }
        let judgement = self.judge.judge(action, call);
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
            self.content.refused(action, call);
        }
        Ok(outcome?)
    }

    /// The error that makes the caller take another way, where that spares a question.
    fn fallback(&self, action: &Action<'_>, call: &Call<'_>) -> Option<Errno> {
        if self.must_copy_in_stage(action, call) {
            return Some(Errno::XDEV);
        }
        match self.judge.policy().fallback_for(action, call)? {
            Fallback::Copy => Some(Errno::XDEV),
            _ => Some(Errno::ACCESS),
        }
    }

    fn decide<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> std::result::Result<ActionPermit<'a>, Refused> {
        let request = ActionRequest { judge: &self.judge, action, evidence: call, actor: call };
        let mut approval = self.decider.decide(request, call)?;
        if approval.judgement.is_provisional
            && let Some(concern) =
                action.path().and_then(|path| self.content.concern_beforehand(path, call))
        {
            approval.confirm(concern)?;
            approval.judgement.is_provisional = false;
        }
        let mut metered = None;
        let mut saved = None;
        if let Some(record) = &mut approval.record {
            if matches!(action, Action::Rename { .. }) && affected.replaced().is_some() {
                record.set_replaces_target();
            }
            metered = self.writes.meter_rename(action, affected, call, record)?;
            saved = self.saver.prepare(action, affected);
        }
        if let Some(concern) = saved.as_ref().and_then(|saved| self.saver.concern(saved)) {
            approval.confirm(concern)?;
        }
        Ok(ActionPermit {
            hooks: self,
            action,
            affected,
            call,
            approval,
            saved,
            hold: None,
            journal_entries: 0,
            guarded: None,
            metered,
        })
    }
}

impl Permit for ActionPermit<'_> {
    fn still_holds(&self) -> bool {
        self.approval.still_holds()
    }

    fn begin(&mut self) -> Result<()> {
        let outcome = self.record_and_journal();
        // The permit outlives the supervisor's change lock, and the next change takes the hold.
        if outcome.is_err() {
            self.hold = None;
        }
        outcome
    }

    fn end(&mut self, outcome: Result<()>) {
        match outcome {
            // A non-blocking `connect` has begun.
            Ok(()) | Err(Errno::INPROGRESS) => {
                self.succeeded();
                self.hooks.content.after(
                    self.guarded.take(),
                    self.action,
                    &self.approval.judgement,
                    self.call,
                );
            }
            Err(errno) => {
                self.guarded = None;
                self.approval.failed(errno);
                self.hooks.saver.cancel(self.journal_entries);
            }
        }
        self.hold = None;
        self.hooks.explain_stage(self.action, self.affected, outcome, self.call);
    }
}

impl ActionPermit<'_> {
    fn record_and_journal(&mut self) -> Result<()> {
        let hooks = self.hooks;
        let unjournalled =
            |error| hooks.decider.unrecorded("the journal for undo", error, self.call);
        if let Some(saved) = &self.saved {
            self.hold = Some(hooks.saver.hold(saved).map_err(unjournalled)?.ok_or(STALE)?);
        }
        let guarded = hooks.content.before(self.action, self.call);
        self.guarded = guarded.map_err(|error| {
            hooks.decider.unrecorded("a copy of the old file", error, self.call)
        })?;
        if let Action::Exec { program, argv, .. } = *self.action
            && let Some(record) = &mut self.approval.record
            && let Some(command) = hooks.commands.started_by(record, program, argv)
        {
            record.set_command(command);
        }
        self.approval.begin()?;
        let Some(record) = &self.approval.record else { return Ok(()) };
        if let Some(saved) = self.saved.take() {
            self.journal_entries = hooks.saver.commit(record.seq, saved).map_err(unjournalled)?;
        }
        Ok(())
    }

    fn succeeded(&self) {
        let hooks = self.hooks;
        self.approval.succeeded();
        hooks.recent_writes.note(self.action, self.affected, self.call);
        let Some(record) = &self.approval.record else { return };
        match *self.action {
            Action::Read { .. } => {}
            Action::Exec { .. } => {
                if let Some(command) = record.command() {
                    hooks.checkpoints.at_command(record, command);
                }
            }
            Action::Connect { to: Endpoint::Inet { .. }, peer: Peer::Outside } => {
                hooks.reporter.summary().add_host(&record.target);
            }
            _ => self.changed(record),
        }
    }

    fn changed(&self, record: &reins_model::Record<'_>) {
        let hooks = self.hooks;
        let Some(path) = self.action.path() else { return };
        let is_journalled = self.journal_entries > 0;
        if is_journalled {
            hooks.saver.note_result(self.action);
        }
        if is_journalled || hooks.locations.is_staged(path) {
            hooks.reporter.summary().add_change(self.action);
        }
        if let Some(metered) = self.metered {
            hooks.writes.log_rename(path, metered);
        }
        if is_journalled && let Some(commits) = &hooks.commits {
            commits.note(self.action, record);
        }
    }
}
