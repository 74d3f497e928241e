//! A run's saved history: what it changed, and taking that back.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use reins_sys::LogError;

use crate::authors::Authors;
use crate::compare::Comparison;
use crate::contents::Contents;
use crate::difference::Difference;
use crate::journal::{
    self, BY_REINS, Damage, Entry, Journal, JournalLock, JournalSeal, Session, SessionKind,
};
use crate::limits::Limits;
use crate::merge::Purpose;
use crate::past::{Force, Past};
use crate::plan::Plan;
use crate::restore::{self, Report, Restorer};
use crate::state::{self, Content, END_OF_TIME, State, Time, time_of};
use crate::timeline::{self, Partial, Target};
use crate::{Recorder, repository, target};

/// With no record of when a run ended, its last effect is taken to be this many seconds after its
/// last line.
const SLACK_SECONDS: i64 = 2;
/// How long an undo waits for a change of the run's, or for another undo.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a history is, and what its reader must know about the run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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
    /// What the run's log says of the journal.
    pub seal: Option<JournalSeal>,
}

/// What to take back. The default is the whole run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UndoRequest {
    /// What to go back to.
    pub moment: Target,
    /// Only what is at or under these absolute paths, if there are any.
    pub paths: Vec<PathBuf>,
    /// Whether to overwrite other people's edits to files too, after saving them.
    pub force: bool,
}

impl Default for UndoRequest {
    fn default() -> Self {
        Self { moment: Target::Start, paths: Vec::new(), force: false }
    }
}

/// The saved history of a run. Reading it changes nothing.
pub struct History {
    pub(crate) location: Location,
    pub(crate) entries: Vec<Entry>,
    damage: Vec<Damage>,
    doubtful: HashSet<PathBuf>,
    /// The journal's length when it was read.
    length: u64,
    /// The last lines, which a writer that was killed never carried out.
    unperformed: Vec<Entry>,
    /// The position and time of each `settled` line.
    settlements: Vec<(usize, Time)>,
    run_end: Time,
    /// The name that the journal has for a workspace that has been renamed.
    former_workspace: Option<PathBuf>,
    has_birth_times: bool,
}

impl History {
    /// Reads the whole journal.
    pub fn read(location: &Location) -> io::Result<Self> {
        Self::read_about(location, &[])
    }

    /// Reads only as much as [`History::changes`] needs for these paths, which is much quicker.
    pub fn read_about(location: &Location, paths: &[PathBuf]) -> io::Result<Self> {
        let metadata = location.folder.join(journal::FILE).metadata().ok();
        let is_renamed = location.original_workspace.is_some()
            && location.original_workspace != location.workspace;
        let paths = if is_renamed { &[] } else { paths };
        let mut journal = Journal::read(&location.folder, paths, location.seal.as_ref())?;

        let last_name = journal.entries.iter().rev().find_map(|entry| match entry {
            Entry::Moved { to, .. } => Some(to.path().to_owned()),
            _ => None,
        });
        let mut former_workspace = last_name.or(location.original_workspace.clone());
        former_workspace.take_if(|name| location.workspace.as_ref().is_none_or(|now| now == name));
        if let (Some(from), Some(to)) = (&former_workspace, &location.workspace) {
            journal.relocate(from, to);
        }

        let Journal { mut entries, damage } = journal;
        let mut unperformed = Vec::new();
        for position in journal::unperformed_steps(&entries) {
            unperformed.push(std::mem::replace(&mut entries[position], Entry::Skipped));
        }
        let settlement = |(position, entry): (usize, &Entry)| match entry {
            Entry::Settled { time, .. } => Some((position, *time)),
            _ => None,
        };
        let settlements: Vec<_> = entries.iter().enumerate().filter_map(settlement).collect();
        let last_line =
            metadata.as_ref().map(|file| (file.mtime() + SLACK_SECONDS, file.mtime_nsec()));
        let run_end = match (location.ended, settlements.first()) {
            _ if location.is_live => END_OF_TIME,
            (Some(ended), _) => time_of(ended),
            (None, Some((_, time))) => *time,
            (None, None) => last_line.unwrap_or_default(),
        };
        Ok(Self {
            location: location.clone(),
            has_birth_times: !matches!(entries.first(), Some(Entry::Format { version: 1 })),
            entries,
            damage,
            doubtful: HashSet::new(),
            length: metadata.map_or(0, |file| file.len()),
            unperformed,
            settlements,
            run_end,
            former_workspace,
        })
    }

    /// The parts of the journal that cannot be read. The rest can still be shown and undone.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Names what the damaged lines were about. Only a forced undo touches those paths.
    pub fn distrust(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.doubtful.extend(paths);
    }

    /// Checks every saved content against its hash. Returns how many there are, and a sentence
    /// for each damaged file, the journal included.
    pub fn verify(&self) -> (usize, Vec<String>) {
        let mut problems: Vec<_> =
            self.damage.iter().map(|damage| damage.message.clone()).collect();
        let mut contents = Contents::new(&self.location.folder);
        let mut seen = HashSet::new();
        for state in self.entries.iter().filter_map(Entry::state) {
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
        (seen.len(), problems)
    }

    /// What the run has changed since `target`, at or beneath `paths` if there are any. Other
    /// people's edits are left out. Parents come first.
    pub fn changes(&self, target: Target, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        let request = UndoRequest { moment: target, paths: paths.to_vec(), force: false };
        let mut contents = Contents::new(&self.location.folder);
        Ok(self.plan(&request, Purpose::Diff, &mut contents)?.1.differences)
    }

    /// What [`History::take_back`] would do.
    pub fn preview(&self, request: &UndoRequest) -> io::Result<Vec<Difference>> {
        let mut contents = Contents::new(&self.location.folder);
        Ok(self.plan(request, purpose_of(request), &mut contents)?.1.differences)
    }

    /// Undoes the run, or a part of it. Whatever that removes or overwrites is saved first. A live
    /// run's changes wait meanwhile.
    pub fn take_back(mut self, request: &UndoRequest) -> io::Result<Report> {
        let mut contents = Contents::new(&self.location.folder);
        if self.entries.is_empty() {
            self.positions(request)?;
            return Ok(Report::default());
        }
        let (recorder, _lock) = self.lock()?;
        let (back_to, plan) = self.plan(request, purpose_of(request), &mut contents)?;
        let is_redo = request.moment == Target::BeforeLastUndo;
        let has_work = plan.differences.iter().any(|difference| difference.obstacle.is_none());
        // A step back is noted even if it changes nothing, so that the next one goes further.
        let is_step = !matches!(request.moment, Target::Start | Target::After(_));
        let session = Session {
            kind: if is_redo { SessionKind::Redo } else { SessionKind::Undo },
            back_to,
            is_forced: request.force,
            has_paths: !request.paths.is_empty(),
        };
        let is_recorded = has_work || is_step && back_to < self.entries.len();
        let mut restorer = Restorer::new(&recorder, contents, is_recorded.then_some(session));
        restorer.opening = self.opening();
        restorer.carry_out(plan)
    }

    /// Carries out a stage's differences, saving what they replace as a run's changes are saved.
    pub fn bring_in(mut self, mut staged: Vec<Difference>) -> io::Result<Report> {
        let (recorder, _lock) = self.lock()?;
        // The restorer makes each name as `then` says, so the two sides change places.
        let reverse = |difference: &mut Difference| {
            std::mem::swap(&mut difference.then, &mut difference.now);
            difference.outcome = difference.outcome.reversed();
        };
        for difference in &mut staged {
            reverse(difference);
        }
        let session = Session {
            kind: SessionKind::Apply,
            back_to: self.entries.len(),
            is_forced: false,
            has_paths: false,
        };
        let contents = Contents::new(&self.location.folder);
        let mut restorer = Restorer::new(&recorder, contents, Some(session));
        restorer.opening = self.opening();
        let mut report = restorer.carry_out(Plan { differences: staged, ..Plan::default() })?;
        for difference in &mut report.restored {
            reverse(difference);
        }
        Ok(report)
    }

    /// Takes the journal's lock, and reads what has been added while waiting for it.
    fn lock(&mut self) -> io::Result<(Recorder, JournalLock)> {
        let recorder = Recorder::new(self.location.folder.clone(), u64::MAX);
        let file = recorder.journal()?.file();
        let started = Instant::now();
        let lock = loop {
            if let Some(lock) = JournalLock::try_take(file.clone()) {
                break lock;
            }
            if started.elapsed() > LOCK_TIMEOUT {
                return Err(io::Error::other(
                    "another undo or apply of this run is in progress, or the run is suspended",
                ));
            }
            std::thread::sleep(Duration::from_micros(200));
        };
        // A live run may have been in the middle of a change.
        if self.location.is_live || file.metadata()?.len() != self.length {
            let doubtful = std::mem::take(&mut self.doubtful);
            *self = Self { doubtful, ..Self::read(&self.location)? };
        }
        for entry in &self.unperformed {
            restore::remove_temporary_of(entry);
        }
        Ok((recorder, lock))
    }

    /// The lines that close whatever came before a new session.
    fn opening(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        if !self.unperformed.is_empty() {
            entries.push(Entry::Cancel { count: self.unperformed.len() });
        }
        if !matches!(self.entries.last(), Some(Entry::Settled { .. })) {
            let is_after_run = self.settlements.is_empty() && !self.location.is_live;
            let time = if is_after_run { self.run_end } else { state::now() };
            entries.push(Entry::Settled { time, ending: None });
        }
        if let (Some(from), Some(to)) = (&self.former_workspace, &self.location.workspace) {
            entries.push(Entry::Moved { from: from.as_path().into(), to: to.as_path().into() });
        }
        entries
    }

    /// Returns the position that the request goes back to, and the plan for getting there.
    fn plan(
        &self,
        request: &UndoRequest,
        purpose: Purpose,
        contents: &mut Contents,
    ) -> io::Result<(usize, Plan)> {
        let positions = self.positions(request)?;
        let is_step =
            matches!(request.moment, Target::BeforeLastCommand | Target::BeforeLastPrompt);
        for position in positions {
            if !is_step {
                return Ok((position, self.plan_from(position, request, purpose, contents)?));
            }
            // A command may have left nothing behind, if it removed its own temporary files.
            let whole = UndoRequest { paths: Vec::new(), ..request.clone() };
            let plan = self.plan_from(position, &whole, purpose, contents)?;
            if plan.differences.is_empty() {
                continue;
            }
            if request.paths.is_empty() {
                return Ok((position, plan));
            }
            return Ok((position, self.plan_from(position, request, purpose, contents)?));
        }
        Ok((self.entries.len(), Plan::default()))
    }

    fn plan_from(
        &self,
        position: usize,
        request: &UndoRequest,
        purpose: Purpose,
        contents: &mut Contents,
    ) -> io::Result<Plan> {
        // To a redo, what a live run has done since the undo is like anyone else's edit.
        let is_redo = request.moment == Target::BeforeLastUndo;
        let entries = self.entries.iter().enumerate().filter(|(at, entry)| {
            let is_by_run = matches!(entry, Entry::Change { seq, .. } if *seq != BY_REINS);
            !(is_redo && is_by_run && *at >= position)
        });
        let authors = Authors::new(entries.clone());

        let undos = timeline::standing_undos(&self.entries, Partial::IsDone);
        let forced = Vec::from_iter(undos.iter().filter(|undo| undo.session.is_forced));
        let mut limits = Limits::new(&self.entries, &undos, position, request.moment);
        let earliest = limits.earliest;
        let mut past = Past::new();
        for (at, entry) in entries.rev().take_while(|(at, _)| *at >= earliest) {
            limits.reach(at, &past);
            if let Entry::Change { step, .. } = entry {
                let is_forced = forced.iter().any(|undo| undo.entries.contains(&at));
                let force = if is_forced { Force::Forced } else { Force::Unforced };
                past.rewind(at, step, authors.edits.get(&at), force);
            }
        }
        limits.apply(&mut past);
        self.find_other_names(&mut past, contents);
        let comparison = Comparison::new(self, &authors, &past, contents);
        Plan::new(comparison, &request.paths, purpose, &self.doubtful)
    }

    /// The positions that a request may go back to, the likeliest first.
    fn positions(&self, request: &UndoRequest) -> io::Result<Vec<usize>> {
        let partial = if request.force { Partial::IsUnfinished } else { Partial::IsDone };
        target::positions(&self.entries, request.moment, partial)
    }

    /// A change through one hard link shows in the others, whose names only a search can find.
    fn find_other_names(&self, past: &mut Past, contents: &mut Contents) {
        let Some(workspace) = &self.location.workspace else { return };
        let is_in_question = |entry: &Entry| match entry {
            Entry::Change { step, .. } => {
                // Git links each new object into place, and then removes the first name.
                entry.state().is_some_and(State::is_shared)
                    && !repository::looks_like_object(step.path())
            }
            _ => false,
        };
        if !past.has_shared_files() || !self.entries.iter().any(is_in_question) {
            return;
        }
        let search = contents.disk.walk(workspace, &mut |found| {
            let state =
                self.identified(State::new(&found.metadata, Vec::new(), Content::Untouched));
            if past.is_shared(state.identity()) {
                past.include(&found.path);
            }
            Ok(())
        });
        search.log_error("search for hard links");
    }

    /// A live file's state, as this journal would identify it. Format 1 has no birth times, so
    /// there only a file that was born after the run is told from one with the same number.
    pub(crate) fn identified(&self, mut state: State) -> State {
        if !self.has_birth_times {
            state.born.take_if(|born| *born <= self.run_end);
        }
        state
    }

    /// The time after which the run made no change.
    pub(crate) fn run_end(&self) -> Time {
        self.run_end
    }

    /// The time after which the run or the session of the step at `position` made no change.
    pub(crate) fn settled_after(&self, position: usize) -> Time {
        if !matches!(self.entries[position], Entry::Change { seq: BY_REINS, .. }) {
            return self.run_end;
        }
        let next = self.settlements.partition_point(|(at, _)| *at < position);
        // An interrupted session may have been writing its last file for any length of time.
        self.settlements.get(next).map_or(END_OF_TIME, |(_, time)| *time)
    }

    /// The time after which neither the run nor any session made a change.
    pub(crate) fn last_activity(&self) -> Time {
        let last = self.entries.iter().rposition(|entry| matches!(entry, Entry::Change { .. }));
        last.map_or(self.run_end, |position| self.settled_after(position))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.location.folder
    }
}

fn purpose_of(request: &UndoRequest) -> Purpose {
    if request.force { Purpose::ForcedUndo } else { Purpose::Undo }
}
