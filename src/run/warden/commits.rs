//! `git_commit`: gathers a run's changes, and commits them when it goes quiet.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_audit::{Record, text};
use reins_history::Committer;
use reins_policy::{Action, Change};
use reins_supervisor::facts::{self, Files};

use super::Warden;
use crate::output::counted;

const QUIET: Duration = Duration::from_secs(2);
/// A run that is never quiet is committed at this many paths.
const MOST_PATHS: usize = 50_000;
const MOST_COMMANDS: usize = 20;

pub struct Commits {
    run: String,
    committer: Mutex<Committer>,
    batch: Mutex<Batch>,
}

#[derive(Default)]
struct Batch {
    paths: BTreeSet<PathBuf>,
    commands: Vec<String>,
    last_pid: i32,
    first_record: Option<u64>,
    last_change: Option<Instant>,
}

impl Commits {
    pub fn new(committer: Committer, run: &str) -> Self {
        Self { run: run.to_owned(), committer: Mutex::new(committer), batch: Mutex::default() }
    }

    pub fn note(&self, warden: &Warden, action: &Action<'_>, record: &Record<'_>) {
        // Git has no use for a directory as such, and would be given all that is in it.
        let is_about_a_directory = match action {
            Action::Write { change: Change::Access | Change::Attributes, path } => path.is_dir(),
            _ => matches!(action, Action::Write { change: Change::CreateDirectory, .. }),
        };
        let paths = action.path().into_iter().chain(action.source());
        let paths: Vec<_> = paths
            .filter(|path| !is_about_a_directory && !path.iter().any(|name| name == ".git"))
            .collect();
        if paths.is_empty() {
            return;
        }
        paths.into_iter().for_each(|path| self.touch(path));
        let mut batch = self.batch.lock();
        batch.first_record.get_or_insert(record.seq);
        if std::mem::replace(&mut batch.last_pid, record.pid) != record.pid
            && batch.commands.len() < MOST_COMMANDS
        {
            let command = crate::run::command_line(&warden.policy, &facts::arguments(record.pid));
            let command = text::shown(&*text::shortened(&command, 300)).into_owned();
            if !batch.commands.contains(&command) {
                batch.commands.push(command);
            }
        }
    }

    pub fn touch(&self, path: &Path) {
        let mut batch = self.batch.lock();
        batch.paths.insert(path.to_owned());
        batch.last_change = Some(Instant::now());
    }

    pub fn work(&self, warden: &Warden) {
        loop {
            std::thread::sleep(QUIET / 8);
            let is_due = |batch: &Batch| {
                batch.paths.len() >= MOST_PATHS
                    || batch.last_change.is_some_and(|last| last.elapsed() >= QUIET)
            };
            if is_due(&self.batch.lock()) {
                self.commit(warden);
            }
        }
    }

    fn commit(&self, warden: &Warden) {
        let mut committer = self.committer.lock();
        let batch = std::mem::take(&mut *self.batch.lock());
        if batch.paths.is_empty() {
            return;
        }
        let head = warden.log.head();
        let subject = batch
            .commands
            .last()
            .map_or("Later writes to open files".into(), |command| text::shortened(command, 64));
        let commands: String =
            batch.commands.iter().map(|command| format!("$ {command}\n")).collect();
        let (run, first) = (&self.run, batch.first_record.unwrap_or(head.seq));
        let message = format!(
            "{subject}\n\n{commands}\nReins-Run: {run}\nReins-Records: {first}-{}\nReins-Chain: {}\n",
            head.seq, head.hash
        );
        match committer
            .commit(&batch.paths, &message, &|path| warden.policy.is_secret_file(path, &Files))
        {
            Ok(true) => drop(warden.log.append(&mut Record {
                of: Some(head.seq),
                ..Record::note("commit", &committer.reference)
            })),
            Ok(false) => {}
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {
                batch.paths.iter().for_each(|path| self.touch(path))
            }
            Err(error) => warden
                .tally
                .lock()
                .note_trouble(format!("some changes were not committed: {error}")),
        }
    }

    /// Commits the rest, and returns a line for the summary.
    pub fn finish(&self, warden: &Warden) -> Option<String> {
        self.commit(warden);
        let committer = self.committer.lock();
        (committer.commits > 0).then(|| {
            format!("made {} on {}", counted(committer.commits, "commit"), committer.reference)
        })
    }
}
