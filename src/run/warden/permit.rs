//! The one path of every action: judge, ask, save, record, and then hear how it went.

use std::path::Path;

use reins_audit::{Disposition, Record};
use reins_history::Prepared;
use reins_policy::{Action, Endpoint, Evidence, Judgement, Peer, Verdict, Zone};
use reins_review::control;
use reins_supervisor::{Call, Permit, Pinned, RESTART, Tree, Written, facts};
use rustix::io::{Errno, Result};

use super::Warden;
use super::throttle::{self, Delay};

pub struct Grant<'a> {
    warden: &'a Warden,
    action: &'a Action<'a>,
    call: &'a Call<'a>,
    judgement: Judgement,
    record: Option<Record<'a>>,
    saved: Option<Prepared>,
    journalled: usize,
    /// For a rename that `log_file` or the throttle counts.
    metered: Option<(Delay, Written)>,
}

impl Warden {
    pub fn judge(&self, action: &Action<'_>, call: &dyn Evidence) -> Judgement {
        match *action {
            Action::Connect { to: to @ Endpoint::Inet { address, .. }, peer: Peer::Outside }
                if (address.ip().is_loopback() || address.ip().is_unspecified())
                    && control::is_dashboard_port(&self.asker.store, address.port()) =>
            {
                self.policy.judge(&Action::Connect { to, peer: Peer::Reins }, call)
            }
            _ => self.policy.judge(action, call),
        }
    }

    pub fn grant<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: &[&Pinned],
        call: &'a Call<'a>,
    ) -> Result<Grant<'a>> {
        let rules_seen = self.asker.rules_made();
        let mut judgement = self.judge(action, call);
        if judgement.is_provisional && action.path().is_some_and(super::own_settings::is_too_large)
        {
            let text = "these settings can name a program, and are too large to check".into();
            let reason = reins_policy::Reason { source: "sensitive".into(), score: 0.0, text };
            judgement.reasons.insert(0, reason);
            judgement.verdict = Verdict::Ask;
            judgement.is_provisional = false;
        }
        let mut grant = Grant {
            warden: self,
            action,
            call,
            judgement,
            record: None,
            saved: None,
            journalled: 0,
            metered: None,
        };
        if !grant.judgement.recorded {
            return Ok(grant);
        }
        let mut record = self.describe(action, &grant.judgement, call);
        if grant.judgement.verdict == Verdict::Ask {
            let question = || {
                self.asker.question(
                    &record,
                    grant.judgement.causes.clone(),
                    self.preview_of(action, call),
                )
            };
            let reply = self.asker.ask(
                question,
                rules_seen,
                &|| self.judge(action, call).verdict,
                &|| call.keep_waiting(),
            )?;
            reply.note_in(&mut record);
        }
        if !record.is_refusal() {
            grant.metered = self.meter_rename(action, affected, call, &mut record)?;
            grant.saved = self.save(action, affected, call, &mut record)?;
        }
        if record.is_refusal() {
            return Err(self.refuse(action, &grant.judgement, call, record));
        }
        grant.record = Some(record);
        Ok(grant)
    }

    fn describe<'a>(
        &self,
        action: &Action<'a>,
        judgement: &Judgement,
        call: &'a Call<'_>,
    ) -> Record<'a> {
        let target = match *action {
            Action::Exec { argv, .. } => crate::run::command_line(&self.policy, argv).into(),
            Action::Connect { to: endpoint, .. } | Action::Listen { on: endpoint } => {
                self.policy.redact(&endpoint.to_string()).into_owned().into()
            }
            Action::Intrude { pid, .. } => format!("process {pid}").into(),
            _ => action.path().map(|path| self.shown_path(path)).unwrap_or_default(),
        };
        let mut record = Record {
            from: action.source().map(|path| self.shown_path(path)),
            ..Self::record_of(call, action.name(), target)
        };
        add_judgement(&mut record, judgement);
        match *action {
            Action::Write { change, .. } => record.change = Some(change.name().into()),
            // The program that will run. Its caller is the one that the process ran before.
            Action::Exec { program, .. } => {
                (record.from, record.parent) =
                    (Some(self.shown_path(program)), Tree::parent_of(record.pid))
            }
            _ => {}
        }
        record
    }

    /// What a rename would change in the file that it replaces.
    fn preview_of(&self, action: &Action<'_>, call: &Call<'_>) -> Option<String> {
        const LARGEST: usize = 256 << 10;
        let Action::Rename { from, to, is_directory: false, .. } = *action else { return None };
        let read = |path: &Path| {
            let is_plain = !call.as_seen(path).is_symlink()
                && self.policy.judge(&Action::Read { path }, call).verdict == Verdict::Allow;
            call.content(path, LARGEST)
                .filter(|_| is_plain && !self.policy.is_secret_file(path, call))
        };
        Some(self.shown_diff(&read(to)?, &read(from)?))
    }

    fn meter_rename(
        &self,
        action: &Action<'_>,
        affected: &[&Pinned],
        call: &Call<'_>,
        record: &mut Record<'_>,
    ) -> Result<Option<(Delay, Written)>> {
        if !self.traps_writes
            || !matches!(action, Action::Rename { to, .. } if self.policy.zone(to) == Zone::Workspace)
        {
            return Ok(None);
        }
        let delay = self.throttle.wait(self, 0, call)?;
        let moved = affected
            .first()
            .filter(|moved| moved.facts.is_file())
            .and_then(|moved| super::versions::open_to_read(&moved.file));
        let written = moved
            .and_then(|file| facts::hash(&file).ok())
            .unwrap_or_else(throttle::nothing_written);
        throttle::annotate(record, delay, Some(written));
        Ok(Some((delay, written)))
    }

    fn refuse(
        &self,
        action: &Action<'_>,
        judgement: &Judgement,
        call: &Call<'_>,
        mut record: Record<'_>,
    ) -> Errno {
        let _ = self.log.append(&mut record);
        self.policy.observe(action, judgement, false, call);
        let is_write = matches!(action, Action::Write { .. } | Action::Rename { .. });
        if let Some(path) =
            action.path().filter(|path| is_write && self.policy.zone(path) == Zone::Workspace)
        {
            let _ = self.log_line(Disposition::Denied, path, throttle::nothing_written());
        }
        // `ps` would otherwise get a line for every process on the machine.
        let cause = format!(
            "{} {}",
            record.action,
            if matches!(action, Action::Intrude { .. }) { "" } else { &record.target }
        );
        self.tell_once(call, &cause, || super::tally::refusal_line(&record));
        self.tally.lock().note_refusal(cause, &record);
        Errno::PERM
    }
}

pub fn add_judgement(record: &mut Record<'_>, judgement: &Judgement) {
    (record.verdict, record.score, record.reasons) =
        (Some(judgement.verdict), judgement.score, judgement.reasons.clone().into());
    record.rules = judgement.causes.iter().map(|cause| cause.exact.clone()).collect();
}

impl Permit for Grant<'_> {
    fn still_holds(&self) -> bool {
        let now = self.warden.judge(self.action, self.call);
        now.verdict == Verdict::Allow
            || (now.verdict, now.reasons.first())
                == (self.judgement.verdict, self.judgement.reasons.first())
    }

    fn begin(&mut self) -> Result<()> {
        let (warden, call) = (self.warden, self.call);
        let Some(record) = &mut self.record else { return Ok(()) };
        if let Some(path) = self.action.path().filter(|_| self.judgement.is_provisional) {
            warden.own_settings.watch(path, record.pid);
        }
        match warden.log.append(record) {
            Err(error) => return Err(warden.unaccountable(call, "the run's log", &error)),
            Ok(seq) => {
                let journalled =
                    self.saved.take().map_or(Ok(0), |saved| warden.recorder.commit(seq, saved));
                self.journalled = journalled
                    .map_err(|error| warden.unaccountable(call, "the journal for undo", &error))?;
            }
        }
        Ok(())
    }

    fn end(&mut self, outcome: Result<()>) {
        let (warden, action, call) = (self.warden, self.action, self.call);
        let has_happened = matches!(outcome, Ok(()) | Err(Errno::INPROGRESS));
        if has_happened {
            warden.policy.observe(action, &self.judgement, true, call);
            warden.recent_changes.note(action, call);
        }
        let Some(record) = &self.record else { return };
        if let Some(errno) = outcome.err().filter(|_| !has_happened) {
            let error = Some(if errno == RESTART { Errno::INTR } else { errno }.to_string());
            let _ = warden.log.append(&mut Record {
                of: Some(record.seq),
                error,
                ..Warden::record_of(call, "failed", &*record.target)
            });
            let _ = (self.journalled > 0).then(|| warden.recorder.cancel(self.journalled));
            return;
        }
        let is_staged = action.path().is_some_and(|path| warden.is_staged(path))
            && !matches!(action, Action::Read { .. } | Action::Exec { .. });
        warden.tally.lock().note_effect(action, record, self.journalled > 0 || is_staged);
        match (*action, self.metered) {
            (Action::Exec { program, argv, .. }, _)
                if warden.restore_points.starts_command(&warden.tree, record, program, argv) =>
            {
                warden.recorder.restore_point(record.seq, &record.target);
            }
            (Action::Rename { to, .. }, Some((delay, written))) => {
                drop(warden.log_line(delay.disposition(), to, written))
            }
            _ => {}
        }
        if let Some(commits) = warden.commits.as_ref().filter(|_| self.journalled > 0) {
            commits.note(warden, action, record);
        }
    }
}
