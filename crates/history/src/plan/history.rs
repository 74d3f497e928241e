//! Opens a run's history, and checks it for damage.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::run_times::RunTimes;
use super::scope::Scope;
use crate::journal::{
    Content, Damage, END_OF_TIME, Entry, Journal, JournalSeal, Lines, Time, time_of,
};
use crate::record::unperformed_steps;
use crate::saved::{ContentReader, follow_inodes};

/// The folder, inside a run's, that holds its journal and saved contents.
pub const FOLDER: &str = "history";
/// With no record of when a run ended, its last effect is taken to be this many seconds after its
/// last line.
const SLACK_SECONDS: i64 = 2;

/// What a run's log, which is signed, can tell about its journal.
pub trait RunLog {
    /// The journal's seal, if the run lived to write it.
    fn seal(&self) -> Option<JournalSeal>;
    /// The latest record of a change that the journal must have.
    fn last_change(&self) -> Option<u64>;
    /// The paths that the damaged lines were about.
    fn paths_in(&self, damage: &[Damage]) -> Vec<PathBuf>;
}

/// Where a history is, and what its reader must know about the run.
#[derive(Clone, Default)]
pub struct Location {
    /// The folder of its journal and saved contents.
    pub folder: PathBuf,
    /// Where the workspace is now.
    pub workspace: Option<PathBuf>,
    /// Where it was during the run, if it may have been renamed.
    pub original_workspace: Option<PathBuf>,
    /// When the run's last process went.
    pub ended: Option<SystemTime>,
    /// Whether the run is still going.
    pub is_live: bool,
    /// The folder of all runs. Their undos may have restored this run's files.
    pub runs: Option<PathBuf>,
    /// Without it, a journal that has lost its last lines looks whole.
    pub log: Option<Arc<dyn RunLog>>,
}

/// The saved history of a run. Reading it changes nothing.
pub struct History {
    pub(crate) location: Location,
    pub(crate) journal: Journal,
    /// The last steps, which a writer that was killed never carried out.
    pub(crate) unperformed: Vec<(usize, Entry)>,
    /// The name that the journal has for a workspace that has been renamed.
    pub(crate) former_workspace: Option<PathBuf>,
    pub(crate) run_end: Time,
    run_start: Time,
}

impl History {
    /// Reads the journal's outline. Each question then reads only the lines that it needs.
    pub fn open(location: &Location) -> io::Result<Self> {
        let mut journal = Journal::open(&location.folder)?;
        let last_name = journal.last_workspace().or(location.original_workspace.as_deref());
        let mut former_workspace = last_name.map(Path::to_owned);
        former_workspace.take_if(|name| location.workspace.as_ref().is_none_or(|now| now == name));
        if let (Some(from), Some(to)) = (&former_workspace, &location.workspace) {
            journal.relocate(from, to);
        }

        let mut unperformed = Vec::new();
        if !journal.timeline.is_settled {
            let mut last_lines = journal.read(journal.last_steps[0], |_, _| true)?;
            unperformed = unperformed_steps(&mut last_lines.entries);
            journal.cancelled = unperformed.iter().map(|(position, _)| *position).collect();
        }

        let file = journal.path.metadata().ok();
        let last_line = file.as_ref().map(|file| (file.mtime() + SLACK_SECONDS, file.mtime_nsec()));
        let run_end = if location.is_live {
            END_OF_TIME
        } else {
            let ended = location.ended.map(time_of);
            ended.or(journal.timeline.first_settled).or(last_line).unwrap_or_default()
        };
        let run_start = file.and_then(|file| file.created().ok()).map(time_of).unwrap_or_default();
        let location = location.clone();
        Ok(Self { location, journal, unperformed, former_workspace, run_end, run_start })
    }

    /// Checks every line, and every saved content against its hash. Returns how many contents
    /// there are, and a sentence for each damaged file.
    pub fn verify(&self) -> io::Result<(usize, Vec<String>)> {
        let Lines { mut entries, damage } = self.read(Scope::Since(0), &[])?;
        let mut problems: Vec<_> = damage.into_iter().map(|damage| damage.message).collect();
        let mut contents = self.contents();
        let mut seen = HashSet::new();
        for state in entries.iter_mut().flat_map(|(_, entry)| entry.states_mut()) {
            let place = match &state.content {
                Content::Saved(blob) => {
                    (blob.file_name(), blob.pack.map_or(0, |(_, offset)| offset))
                }
                Content::Packed(offset, _) => (String::new(), *offset),
                Content::Whole(number) => (number.to_string(), 0),
                _ => continue,
            };
            if seen.insert(place)
                && let Err(error) = contents.open(&state.content)
                && !problems.contains(&error.to_string())
            {
                problems.push(error.to_string());
            }
        }
        Ok((seen.len(), problems))
    }

    pub(crate) fn contents(&self) -> ContentReader {
        ContentReader::new(&self.location.folder)
    }

    /// Every line.
    pub(crate) fn read_all(&self) -> io::Result<Lines> {
        self.journal.read(Default::default(), |_, _| true)
    }

    /// The lines that a scope needs, with the damage among them and at the journal's end.
    pub(super) fn read(&self, scope: Scope<'_>, paths: &[PathBuf]) -> io::Result<Lines> {
        let mut lines = scope.read(&self.journal, paths)?;
        follow_inodes(&mut lines.entries, || self.all_histories());
        let Some(log) = self.location.log.as_ref().filter(|_| !self.location.is_live) else {
            return Ok(lines);
        };
        let length = self.journal.path.metadata().map_or(0, |file| file.len());
        let is_whole = matches!(scope, Scope::Since(_)) && paths.is_empty();
        match log.seal() {
            Some(seal) if self.journal.end.offset < seal.length => {
                let why = format!("it has {length} of its {} bytes", seal.length);
                lines.damage.push(self.journal.cut_short(&why));
            }
            Some(seal) if is_whole && lines.damage.is_empty() && !self.matches(&seal)? => {
                let why = "it is not what the run's log sealed";
                lines.damage.push(self.journal.damage(why, 0..=u64::MAX));
            }
            None if log.last_change().is_some_and(|seq| seq > self.journal.last_seq) => {
                lines.damage.push(self.journal.cut_short("it lacks changes that the log has"));
            }
            _ => {}
        }
        Ok(lines)
    }

    fn all_histories(&self) -> Vec<PathBuf> {
        let Some(runs) = &self.location.runs else { return vec![self.location.folder.clone()] };
        runs.read_dir().into_iter().flatten().flatten().map(|run| run.path().join(FOLDER)).collect()
    }

    fn matches(&self, seal: &JournalSeal) -> io::Result<bool> {
        Ok(JournalSeal::of(&self.location.folder, seal.length)? == *seal)
    }

    /// The names whose steps may be missing. Only a forced undo touches them.
    pub(super) fn doubtful(&self, damage: &[Damage]) -> HashSet<PathBuf> {
        let log = self.location.log.as_ref().filter(|_| !damage.is_empty());
        log.into_iter().flat_map(|log| log.paths_in(damage)).collect()
    }

    pub(super) fn times(&self, scope: Scope<'_>) -> RunTimes<'_> {
        let (began, ended) = match scope {
            Scope::Span(span) => (span.time, span.ended),
            _ => (None, None),
        };
        RunTimes {
            began: began.unwrap_or(self.run_start),
            ended: ended.unwrap_or(self.run_end),
            has_birth_times: self.journal.first_version != 1,
            timeline: &self.journal.timeline,
        }
    }
}
