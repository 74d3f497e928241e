//! Tells the model of each undo and redo in its workspace, so that it does not rely on old files.

use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use reins_history::{SessionKind, SessionSummary};
use reins_store::{RunDir, Runs};
use reins_sys::LogError;

use crate::decide::RunContext;
use crate::support::describe;

const MAX_NAMED_FILES: usize = 40;
/// Of more undos and redos than this, only the latest are told.
const MAX_TOLD: usize = 8;

pub struct UndoNews {
    run: Arc<RunContext>,
    runs: Runs,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many of this run's own sessions have been told.
    own_told: usize,
    /// When the other runs were last looked at.
    others_checked: Option<SystemTime>,
}

impl UndoNews {
    pub fn new(run: Arc<RunContext>, runs: Runs) -> Self {
        Self { run, runs, state: Mutex::default() }
    }

    /// What has been undone or redone of this run since the last call.
    pub fn of_this_run(&self) -> Vec<String> {
        let mut state = self.state.lock();
        let sessions = self.sessions_of(&self.run.dir);
        let told = std::mem::replace(&mut state.own_told, sessions.len());
        self.mark_told();
        self.describe(sessions.get(told..).unwrap_or_default())
    }

    /// The same for the workspace's earlier runs. The first call goes back to when the same agent
    /// was last told, since it may go on with that conversation.
    pub fn of_earlier_runs(&self) -> Vec<String> {
        let own = &self.run.dir;
        let mut state = self.state.lock();
        let mut runs = self.runs.all();
        runs.retain(|run| run.base() == own.base() && run.id() != own.id());
        let last_told = || {
            let same_agent = runs.iter().filter(|run| run.info.profile == own.info.profile);
            same_agent
                .filter_map(|run| run.model_told_marker().metadata().ok()?.modified().ok())
                .max()
        };
        let since = state.others_checked.replace(SystemTime::now()).or_else(last_told);
        self.mark_told();
        let Some(since) = since else { return Vec::new() };
        runs.retain(|run| run.journal_changed() > Some(since) && !run.is_live());
        let mut sessions = Vec::from_iter(runs.iter().flat_map(|run| self.sessions_of(run)));
        sessions.retain(|session| session.time > Some(since));
        sessions.sort_by_key(|session| session.time);
        self.describe(&sessions)
    }

    fn mark_told(&self) {
        let marker = File::create(self.run.dir.model_told_marker());
        marker.and_then(|file| file.set_modified(SystemTime::now())).log_error("note the time");
    }

    fn sessions_of(&self, run: &RunDir) -> Vec<SessionSummary> {
        let sessions = run.changes().and_then(|changes| changes.sessions());
        sessions.log_error("read a run's undos").unwrap_or_default()
    }

    fn describe(&self, sessions: &[SessionSummary]) -> Vec<String> {
        let line = |session: &SessionSummary| {
            let RunContext { policy, dir, .. } = &*self.run;
            let files = describe::files(policy, dir.base(), &session.files, MAX_NAMED_FILES);
            match session.kind {
                SessionKind::Undo => Some(format!(
                    "reins: the user took back earlier changes to {files}. Commits may have gone back too. Look \
                     again before you rely on these, and do not repeat the changes unless asked to."
                )),
                SessionKind::Redo => Some(format!(
                    "reins: the user restored the changes to {files}, which had been undone. They are in \
                     place again; look before you rely on these."
                )),
                SessionKind::Apply => None,
            }
        };
        sessions[sessions.len().saturating_sub(MAX_TOLD)..].iter().filter_map(line).collect()
    }
}
