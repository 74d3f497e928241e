//! Everything that oversees one run: policy, log, questions, history and limits.

mod asking;
mod commits;
mod disk_guard;
mod gate;
mod notifying;
mod own_settings;
mod permit;
mod restore_points;
mod saving;
mod secret_watch;
mod tally;
mod throttle;
mod versions;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use reins_audit::{Answer, Log, Record, Run, WriteLog, text};
use reins_history::{Committer, Recorder};
use reins_net::Network;
use reins_policy::{Action, Endpoint, Peer, Policy, Reason, Verdict, Zone};
use reins_supervisor::{
    Call, Diversion, Meter, Overseer, Permit, Pinned, Preview, Refusal, Tree, View,
};
use rustix::io::Errno;

pub use self::asking::{Asker, OnAsk};
use self::commits::Commits;
use self::disk_guard::RecentChanges;
use self::gate::NetworkGate;
use self::own_settings::OwnSettings;
use self::restore_points::RestorePoints;
use self::tally::Tally;
use self::throttle::{MeteredWrite, Throttle};
use self::versions::Versions;
use crate::output::say;

const HOUSEKEEPING: Duration = Duration::from_millis(500);

pub struct Parts {
    pub policy: Arc<Policy>,
    pub log: Log,
    pub asker: Asker,
    pub tree: Arc<Tree>,
    pub write_log: Option<WriteLog>,
    pub committer: Option<Committer>,
    pub network: reins_net::Setup,
    pub traps_writes: bool,
    pub view: View,
}

pub struct Warden {
    pub policy: Arc<Policy>,
    pub log: Log,
    pub asker: Asker,
    pub tree: Arc<Tree>,
    pub write_log: Option<WriteLog>,
    pub traps_writes: bool,
    pub view: View,
    pub network: Arc<Network>,
    pub recorder: Recorder,
    pub restore_points: RestorePoints,
    pub commits: Option<Commits>,
    pub throttle: Throttle,
    pub versions: Versions,
    pub own_settings: OwnSettings,
    pub recent_changes: RecentChanges,
    pub tally: Mutex<Tally>,
}

impl Warden {
    pub fn start(
        Parts { policy, log, asker, tree, write_log, committer, network, traps_writes, view }: Parts,
        run: &Run,
    ) -> Result<Arc<Self>> {
        let warden = Arc::new_cyclic(|warden| Self {
            network: Network::new(network, NetworkGate::new(warden.clone())),
            recorder: Recorder::new(
                run.folder.join(reins_history::FOLDER),
                policy.settings.max_saved_size.0,
            ),
            throttle: Throttle::new(&policy.settings),
            commits: committer.map(|committer| Commits::new(committer, &run.info.id)),
            restore_points: RestorePoints::default(),
            versions: Versions::default(),
            own_settings: OwnSettings::default(),
            recent_changes: RecentChanges::default(),
            tally: Mutex::default(),
            policy,
            log,
            asker,
            tree,
            write_log,
            traps_writes,
            view,
        });
        warden.spawn("housekeeping", Self::keep_house)?;
        warden.spawn("versions", |warden| warden.versions.work(warden))?;
        warden.spawn("disk-guard", disk_guard::watch)?;
        if !warden.policy.agent_state().is_empty() {
            warden.spawn("own-settings", |warden| warden.own_settings.work(warden))?;
        }
        if warden.commits.is_some() {
            warden.spawn("commits", |warden| {
                warden.commits.iter().for_each(|commits| commits.work(warden))
            })?;
        }
        Ok(warden)
    }

    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        job: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let warden = self.clone();
        std::thread::Builder::new().name(name.into()).spawn(move || job(&warden)).map(drop)
    }

    fn keep_house(&self) {
        loop {
            std::thread::sleep(HOUSEKEEPING);
            self.record_abandoned_questions(false);
            let _ = self.log.tend();
        }
    }

    fn record_abandoned_questions(&self, all: bool) {
        for question in self.asker.desk.sweep(all) {
            let rules = question.rules(false);
            let _ = self.log.append(&mut Record {
                pid: question.pid,
                action: question.action.into(),
                target: question.target.into(),
                verdict: Some(Verdict::Ask),
                answer: Some(Answer::Expired),
                answered_by: Some("its caller, which stopped waiting".into()),
                score: question.score,
                reasons: question.reasons.into(),
                rules,
                ..Record::default()
            });
        }
    }

    /// Closes the log, and returns the lines of the summary.
    pub fn finish(&self, status: u8, run: &Run) -> Vec<String> {
        self.network.drain();
        self.record_abandoned_questions(true);
        self.own_settings.check(self, true);
        self.versions.drain(self);
        let committed = self.commits.as_ref().and_then(|commits| commits.finish(self));
        if let Err(error) = self.log.finish(status.into()) {
            say(format!("the log could not be closed: {error}"));
        }
        self.tally.lock().summary(&run.info.id, !self.view.staged.is_empty(), committed)
    }

    /// Whether a change there is worth hashing and saving.
    pub fn is_lasting(&self, path: &Path) -> bool {
        self.policy.zone(path) != Zone::Scratch
            && !path.starts_with("/proc")
            && !path.starts_with("/sys")
    }

    pub fn is_staged(&self, path: &Path) -> bool {
        self.view.staged.iter().any(|[folder, ..]| path.starts_with(folder))
    }

    /// A record of something that the caller does.
    pub fn record_of<'a>(
        call: &'a Call<'_>,
        action: &'a str,
        target: impl Into<std::borrow::Cow<'a, str>>,
    ) -> Record<'a> {
        Record {
            pid: call.pid(),
            program: text::of_path(call.program_path()),
            action: action.into(),
            target: target.into(),
            ..Record::default()
        }
    }

    pub fn shown_path<'a>(&self, path: &'a Path) -> std::borrow::Cow<'a, str> {
        match text::of_path(path) {
            std::borrow::Cow::Borrowed(text) => self.policy.redact(text),
            spelled => self.policy.redact(&spelled).into_owned().into(),
        }
    }

    fn shown_diff(&self, old: &[u8], new: &[u8]) -> String {
        const LONGEST: usize = 8 << 10;
        let hunks = reins_history::unified(old, new).hunks;
        text::shortened(&self.policy.redact(&String::from_utf8_lossy(&hunks)), LONGEST).into_owned()
    }

    /// Says something to the caller, unless it has been said before.
    pub fn tell_once(&self, call: &Call<'_>, cause: &str, line: impl FnOnce() -> String) {
        if !self.tally.lock().has_told(cause)
            && call.tell(&format!("reins: {}", text::shown(&line())))
        {
            self.tally.lock().note_told(cause);
        }
    }

    /// Tells the user something now, or at the end if a full-screen program has the terminal.
    pub fn announce(&self, line: &str) {
        match self.tree.has_taken_the_screen() {
            true => self.tally.lock().note_trouble(line.to_owned()),
            false => say(line),
        }
    }

    /// The errno for an effect that cannot be accounted for.
    pub fn unaccountable(&self, call: &Call<'_>, what: &str, error: &io::Error) -> Errno {
        let line = format!("refused, because {what} cannot be written: {error}");
        self.tell_once(call, what, || line.clone());
        self.tally.lock().note_trouble(format!("some actions were {line}"));
        Errno::from_io_error(error)
            .filter(|errno| matches!(*errno, Errno::NOSPC | Errno::DQUOT))
            .unwrap_or(Errno::IO)
    }
}

impl Overseer for Warden {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        if matches!(action, Action::Connect { to, .. } if self.policy.is_bypassed(to)) {
            return Preview::Absent;
        }
        let judgement = self.judge(action, call);
        match judgement.verdict {
            Verdict::Allow if judgement.recorded => Preview::Allowed,
            Verdict::Allow => Preview::Routine,
            Verdict::Ask | Verdict::Deny => Preview::Stopped,
        }
    }

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: &'a [&'a Pinned],
        call: &'a Call<'a>,
    ) -> rustix::io::Result<Box<dyn Permit + 'a>> {
        Ok(Box::new(self.grant(action, affected, call)?))
    }

    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        if self.is_lasting(path) {
            self.versions.expect(self, path, file, call);
        }
    }

    fn is_metered(&self, path: &Path) -> bool {
        self.policy.zone(path) == Zone::Workspace
    }

    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> rustix::io::Result<Box<dyn Meter + 'a>> {
        Ok(Box::new(MeteredWrite::new(self, path, bytes, call)?))
    }

    fn divert(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        diversion: &dyn Diversion,
        call: &Call<'_>,
    ) -> Option<rustix::io::Result<()>> {
        self.route(to, peer, diversion, call)
    }

    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>) {
        let reasons =
            vec![Reason { source: "supervisor".into(), score: 0.0, text: refusal.why.into() }];
        // A set-id program does run, though without its privileges.
        let verdict = (refusal.action != "set-id").then_some(Verdict::Deny);
        let mut record = Record {
            verdict,
            reasons: reasons.into(),
            ..Self::record_of(call, refusal.action, refusal.target)
        };
        let _ = self.log.append(&mut record);
        let line = format!("{} {}: {}", refusal.action, refusal.target, refusal.why);
        self.tell_once(call, &line, || line.clone());
        self.tally.lock().note_trouble(line);
    }
}
