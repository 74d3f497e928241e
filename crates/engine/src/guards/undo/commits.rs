//! `git_commit`: gathers a run's changes, and commits them when it goes quiet.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_audit::Head;
use reins_git::{Committer, is_inside_git_folder};
use reins_model::{Action, Change, Record, text};
use reins_supervisor::evidence;
use reins_supervisor::evidence::Files;

use crate::decide::RunContext;
use crate::guards::observer::{Observer, Performed};
use crate::support::{Shutdown, Watcher, describe};

const QUIET_PERIOD: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A run that is never quiet is committed at this many paths.
const MAX_PATHS: usize = 50_000;
const MAX_COMMANDS: usize = 20;

pub struct Commits {
    run: Arc<RunContext>,
    committer: Mutex<Committer>,
    batch: Mutex<Batch>,
}

/// What has changed since the last commit.
#[derive(Default)]
struct Batch {
    paths: BTreeSet<PathBuf>,
    commands: Vec<String>,
    last_pid: i32,
    first_record: Option<u64>,
    last_change: Option<Instant>,
}

impl Commits {
    pub fn new(run: Arc<RunContext>, committer: Committer) -> Self {
        Self { run, committer: Mutex::new(committer), batch: Mutex::default() }
    }

    pub fn touch(&self, path: &Path) {
        let mut batch = self.batch.lock();
        batch.paths.insert(path.to_owned());
        batch.last_change = Some(Instant::now());
    }

    /// Commits the rest. Call this once the last versions of files have been hashed.
    pub fn finish(&self) {
        self.commit();
        let committer = self.committer.lock();
        if committer.commits > 0 {
            self.run.reporter.summary().set_commits(committer.commits, &committer.reference);
        }
    }

    fn commit(&self) {
        let mut committer = self.committer.lock();
        let batch = std::mem::take(&mut *self.batch.lock());
        if batch.paths.is_empty() {
            return;
        }
        let head = self.run.log.head();
        let message = batch.message(self.run.dir.id(), &head);
        let is_secret = |path: &Path| self.run.policy.is_secret_file(path, &Files);
        match committer.commit(&batch.paths, &message, &is_secret) {
            Ok(true) => {
                let mut record = Record::note("commit", &committer.reference);
                record.of = Some(head.seq);
                self.run.decider.note(&mut record);
            }
            Ok(false) => {}
            // A file changed while it was being read.
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                for path in &batch.paths {
                    self.touch(path);
                }
            }
            Err(error) => {
                self.run.reporter.warn_at_end(format!("some changes were not committed: {error}"));
            }
        }
    }
}

/// Adds a change, and the command that made it, to the next commit.
impl Observer for Commits {
    fn performed(&self, &Performed { action, record, is_journalled, .. }: &Performed<'_>) {
        let Some(record) = record else { return };
        // Git has no use for a directory as such, and would be given all that is in it.
        if !is_journalled || is_about_a_directory(action) {
            return;
        }
        let mut paths = Vec::from_iter(action.path());
        paths.extend(action.source());
        paths.retain(|path| !is_inside_git_folder(path));
        if paths.is_empty() {
            return;
        }
        for path in paths {
            self.touch(path);
        }
        let mut batch = self.batch.lock();
        batch.first_record.get_or_insert(record.seq);
        if batch.last_pid == record.pid || batch.commands.len() >= MAX_COMMANDS {
            return;
        }
        batch.last_pid = record.pid;
        let command = describe::command(&self.run.policy, &evidence::arguments(record.pid));
        let command = text::shown(&*text::shortened(&command, 300)).into_owned();
        if !batch.commands.contains(&command) {
            batch.commands.push(command);
        }
    }
}

impl Watcher for Commits {
    const NAME: &'static str = "commits";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.sleep(POLL_INTERVAL) {
            let is_due = self.batch.lock().is_due();
            if is_due {
                self.commit();
            }
        }
    }
}

impl Batch {
    fn is_due(&self) -> bool {
        let is_quiet = self.last_change.is_some_and(|last| last.elapsed() >= QUIET_PERIOD);
        is_quiet || self.paths.len() >= MAX_PATHS
    }

    fn message(&self, run: &str, head: &Head) -> String {
        let subject = match self.commands.last() {
            Some(command) => text::shortened(command, 64),
            None => "Later writes to open files".into(),
        };
        let commands: String = self.commands.iter().map(|line| format!("$ {line}\n")).collect();
        let first = self.first_record.unwrap_or(head.seq);
        let Head { seq: last, hash } = head;
        format!(
            "{subject}\n\n{commands}\nReins-Run: {run}\nReins-Records: {first}-{last}\nReins-Chain: {hash}\n"
        )
    }
}

fn is_about_a_directory(action: &Action<'_>) -> bool {
    match action {
        Action::Write { change: Change::CreateDirectory, .. } => true,
        Action::Write { change: Change::Access | Change::Attributes, path } => path.is_dir(),
        _ => false,
    }
}
