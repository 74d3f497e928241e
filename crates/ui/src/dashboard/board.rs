//! Every run and its open questions, kept in memory.
//!
//! An ended run is read once. After that only the folder of all runs, the live runs and the staged
//! ones are looked at, so the cost of a refresh does not grow with the number of old runs.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reins_control::Subscriptions;
use reins_model::{Question, text};
use reins_store::{Expiry, RunDir, RunInfo, RunOutcome, RunState, Runs, Stamp, Story};
use reins_sys::LogError;
use serde::Serialize;

use super::reply::Result;
use super::request::{Page, Query};

const RUNS_PER_PAGE: usize = 50;
/// File times are coarse, so a second change soon after the first may leave the same stamp.
const STAMP_GRANULARITY: Duration = Duration::from_secs(2);
const STAGE_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How much of a live run's log is read at a time.
const STEP_BYTES: u64 = 4 << 20;
const MAX_ACTIVITY_BYTES: usize = 300;
const MAX_EXPIRED: usize = 20;

pub struct Board {
    subscriptions: Subscriptions,
    runs: Runs,
    entries: BTreeMap<PathBuf, Entry>,
    /// The folders of live runs, and those that have no readable `run.json` yet.
    followed: BTreeSet<PathBuf>,
    folder_stamp: Option<Stamp>,
    folder_changed_at: Instant,
    stages_checked_at: Instant,
    /// What expired before this is left to each run's story.
    started: Timestamp,
    /// Grows whenever the list of runs changes.
    pub runs_revision: u64,
    /// Grows whenever the questions change.
    pub questions_revision: u64,
}

struct Entry {
    run: RunDir,
    status: Status,
    /// Of a run that has been live since the dashboard started: its story so far, and how far its log has been read.
    story: Story,
    offset: u64,
    /// Of an ended run, read on first use.
    first_prompt: OnceCell<Option<String>>,
    questions: Vec<Question>,
}

#[derive(Clone, PartialEq)]
struct Status {
    state: RunState,
    is_suspended: bool,
    is_staged: bool,
    ports: BTreeMap<u16, u16>,
}

/// A run as `reins runs --json` gives it, and what the list shows besides.
#[derive(Serialize)]
pub struct RunSummary {
    #[serde(flatten)]
    info: RunInfo,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    folder: String,
    is_suspended: bool,
    is_staged: bool,
    /// How many questions it has open.
    waiting: usize,
    first_prompt: Option<String>,
    /// The latest prompt or command of a live run.
    activity: Option<String>,
    /// The real port behind each private one of a live run.
    ports: BTreeMap<u16, u16>,
    was_staged: bool,
    /// The caller fills this in, since it can take long to find out.
    pub outcome: RunOutcome,
    #[serde(skip)]
    pub run: RunDir,
}

#[derive(Serialize)]
pub struct ExpiredQuestion {
    #[serde(flatten)]
    expiry: Expiry,
    run: String,
    name: Option<String>,
    folder: String,
}

/// Questions that one widened answer would settle.
#[derive(Serialize)]
pub struct QuestionGroup {
    pub questions: Vec<Question>,
    /// Whether their run is stopped, and so can take no answer.
    is_suspended: bool,
}

impl Board {
    pub fn new(runs: Runs) -> Self {
        Self {
            runs,
            subscriptions: Subscriptions::default(),
            entries: BTreeMap::new(),
            followed: BTreeSet::new(),
            folder_stamp: None,
            folder_changed_at: Instant::now(),
            stages_checked_at: Instant::now(),
            started: Timestamp::now(),
            runs_revision: 0,
            questions_revision: 0,
        }
    }

    pub fn refresh(&mut self) {
        self.find_runs();
        if self.stages_checked_at.elapsed() > STAGE_POLL_INTERVAL {
            self.stages_checked_at = Instant::now();
            let staged = self.entries.values().filter(|entry| entry.status.is_staged);
            self.followed.extend(staged.map(|entry| entry.run.folder.clone()));
        }
        for folder in std::mem::take(&mut self.followed) {
            self.read(folder);
        }
    }

    /// The runs that match the query's `search`: live ones first, and then the newest.
    pub fn list(&mut self, query: &Query) -> Result<Page<RunSummary>> {
        self.refresh();
        let mut entries = Vec::from_iter(self.entries.values());
        if !query.text("search").is_empty() {
            let matches = query.search();
            entries.retain(|entry| matches(&entry.searchable_text()));
        }
        entries.sort_by_key(|entry| entry.rank());
        Ok(Page::of(entries, RUNS_PER_PAGE, query)?.map(Entry::summary))
    }

    pub fn summary(&mut self, run: &RunDir) -> RunSummary {
        self.read(run.folder.clone());
        match self.entries.get(&run.folder) {
            Some(entry) => entry.summary(),
            None => Entry::new(run.clone()).summary(),
        }
    }

    pub fn run(&self, id: &str) -> Option<RunDir> {
        self.entries.get(&self.runs.folder().join(id)).map(|entry| entry.run.clone())
    }

    /// In the order of the list of runs.
    pub fn question_groups(&self) -> Vec<QuestionGroup> {
        let asking = self.entries.values().filter(|entry| !entry.questions.is_empty());
        let mut entries = Vec::from_iter(asking);
        entries.sort_by_key(|entry| entry.rank());
        let mut groups = Vec::new();
        for entry in entries {
            for questions in Question::group(entry.questions.clone()) {
                groups.push(QuestionGroup { questions, is_suspended: entry.status.is_suspended });
            }
        }
        groups
    }

    /// Those that have expired since the dashboard started, newest first.
    pub fn expired_questions(&self) -> Vec<ExpiredQuestion> {
        let mut expired = Vec::new();
        for Entry { run, story, .. } in self.entries.values() {
            let recent = story.expiries.iter().filter(|expiry| expiry.time >= self.started);
            expired.extend(recent.map(|expiry| ExpiredQuestion {
                expiry: expiry.clone(),
                run: run.id().to_owned(),
                name: run.name().map(str::to_owned),
                folder: text::of_path(run.base()).into_owned(),
            }));
        }
        expired.sort_by_key(|question| Reverse(question.expiry.time));
        expired.truncate(MAX_EXPIRED);
        expired
    }

    /// Notices the runs that have been added or removed.
    fn find_runs(&mut self) {
        let stamp = Some(Stamp::of([self.runs.folder()]));
        if stamp != self.folder_stamp {
            self.folder_stamp = stamp;
            self.folder_changed_at = Instant::now();
        } else if self.folder_changed_at.elapsed() > STAMP_GRANULARITY {
            return;
        }
        let folders = BTreeSet::from_iter(self.runs.run_folders());
        let count = self.entries.len();
        self.entries.retain(|folder, _| folders.contains(folder));
        if self.entries.len() != count {
            self.runs_revision += 1;
            self.questions_revision += 1;
        }
        self.followed = folders
            .into_iter()
            .filter(|folder| self.entries.get(folder).is_none_or(Entry::is_live))
            .collect();
    }

    fn read(&mut self, folder: PathBuf) {
        let Ok(run) = RunDir::open(&folder) else {
            self.followed.insert(folder);
            return;
        };
        let mut entry = Entry::new(run);
        let mut old = self.entries.remove(&folder);
        let old_activity = old.as_ref().and_then(Entry::activity);
        let old_expiry = old.as_ref().and_then(Entry::last_expiry);
        if let Some(old) = &mut old {
            entry.story = std::mem::take(&mut old.story);
            entry.offset = old.offset;
        }
        if entry.is_live() {
            entry.follow_log(STEP_BYTES).log_error("follow a run's log");
            entry.questions = self.subscriptions.questions_of(&entry.run);
            self.followed.insert(folder.clone());
        } else if entry.offset > 0 || entry.has_ended_since(self.started) {
            entry.follow_log(u64::MAX).log_error("read the end of a run's log");
        }

        let has_same_status = old.as_ref().is_some_and(|old| old.status == entry.status);
        let has_same_questions = old.as_ref().is_some_and(|old| old.questions == entry.questions)
            && old_expiry == entry.last_expiry();
        let has_same_activity = old_activity == entry.activity();
        if !has_same_status || !has_same_questions {
            self.questions_revision += 1;
        }
        if !has_same_status || !has_same_questions || !has_same_activity {
            self.runs_revision += 1;
        }
        self.entries.insert(folder, entry);
    }
}

impl Entry {
    fn new(run: RunDir) -> Self {
        let state = run.state();
        let status = Status {
            state,
            is_suspended: state == RunState::Live && reins_control::is_suspended(&run),
            is_staged: run.stage_folder().exists(),
            ports: if state == RunState::Live { run.ports() } else { BTreeMap::new() },
        };
        Self {
            run,
            status,
            story: Story::default(),
            offset: 0,
            first_prompt: OnceCell::new(),
            questions: Vec::new(),
        }
    }

    fn is_live(&self) -> bool {
        self.status.state == RunState::Live
    }

    fn rank(&self) -> impl Ord + use<> {
        Reverse((self.is_live(), self.run.info.started))
    }

    fn has_ended_since(&self, time: Timestamp) -> bool {
        let ended = self.run.ended().and_then(|ended| Timestamp::try_from(ended).ok());
        ended.unwrap_or(self.run.info.started) >= time
    }

    fn last_expiry(&self) -> Option<u64> {
        self.story.expiries.first().map(|expiry| expiry.seq)
    }

    fn follow_log(&mut self, max_bytes: u64) -> io::Result<()> {
        let mut log = self.run.log()?.skipping_damage();
        log.seek(self.offset)?;
        self.story.read(&mut log, max_bytes)?;
        self.offset = log.offset();
        Ok(())
    }

    fn activity(&self) -> Option<String> {
        let activity = self.story.activity.as_ref().filter(|_| self.is_live())?;
        Some(text::shortened(activity, MAX_ACTIVITY_BYTES).into_owned())
    }

    fn first_prompt(&self) -> Option<&str> {
        if self.is_live() {
            return self.story.first_prompt();
        }
        self.first_prompt.get_or_init(|| self.run.first_prompt()).as_deref()
    }

    fn searchable_text(&self) -> String {
        let prompt = self.first_prompt().unwrap_or_default();
        let run = &self.run;
        format!("{} {} {} {prompt}", run.title(), run.base().display(), run.info.command)
    }

    fn summary(&self) -> RunSummary {
        RunSummary {
            info: self.run.info.clone(),
            state: self.status.state.as_str(),
            status: match self.status.state {
                RunState::Finished(status) => Some(status),
                RunState::Live | RunState::Killed => None,
            },
            name: self.run.name().map(str::to_owned),
            folder: text::of_path(self.run.base()).into_owned(),
            is_suspended: self.status.is_suspended,
            is_staged: self.status.is_staged,
            waiting: self.questions.len(),
            first_prompt: self.first_prompt().map(str::to_owned),
            activity: self.activity(),
            ports: self.status.ports.clone(),
            was_staged: self.run.was_staged(),
            outcome: RunOutcome::default(),
            run: self.run.clone(),
        }
    }
}
