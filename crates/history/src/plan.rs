//! How the tree differs now from an earlier moment.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::FileType;

use crate::contents;
use crate::disk::{Disk, Found};
use crate::journal::{self, Content, Entry, FileId, State, Step, Time};
use crate::past::{Expectation, Node, Past};

/// With no record of when a session ended, its last effect is taken to be this many seconds after
/// its last line.
const SLACK: i64 = 2;

/// A moment in a run's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Before the run.
    Start,
    /// Just after this record.
    After(u64),
    /// Before the last command that changed anything.
    BeforeLastCommand,
    /// Before the latest undo.
    BeforeLastUndo,
}

/// A command of the agent's that changed something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RestorePoint {
    /// Its record.
    pub seq: u64,
    /// Its command line.
    pub command: String,
    /// How many changes came before the next command.
    pub changes: usize,
}

/// What has happened to a name since that moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did not exist.
    Added,
    /// It is gone.
    Removed,
    /// Its content or its kind differs.
    Modified,
    /// Only its mode, owner, times or attributes differ.
    Touched,
}

/// One name that differs.
#[derive(Clone, Debug)]
pub struct Difference {
    /// The name.
    pub path: PathBuf,
    /// How it differs.
    pub outcome: Outcome,
    /// Whether someone changed it after the run.
    pub is_conflict: bool,
    pub(crate) then: Option<State>,
    pub(crate) now: Option<State>,
}

impl Difference {
    /// Whether it is or was a directory, and nothing else.
    pub fn is_directory(&self) -> bool {
        self.then.iter().chain(&self.now).all(State::is_directory)
    }

    /// Whether it is in a `.git` folder.
    pub fn is_gits_own(&self) -> bool {
        self.path.iter().any(|name| name == ".git")
    }

    /// Whether its old content was not saved.
    pub fn is_lost(&self) -> bool {
        self.then.as_ref().is_some_and(|then| then.content == Content::Lost)
    }
}

/// The saved history of a run.
pub struct History {
    pub(crate) folder: PathBuf,
    pub(crate) entries: Vec<Entry>,
    workspace: Option<PathBuf>,
    /// When the last session, the run or an undo, made its last change.
    pub(crate) settled: Time,
}

pub(crate) struct Plan {
    pub differences: Vec<Difference>,
    /// For each file with several names, one of them that will stay.
    pub anchors: HashMap<FileId, PathBuf>,
}

fn time_of(time: SystemTime) -> Time {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos().into())
}

/// Whether an undo or an apply has followed the run.
fn has_later_session(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| matches!(entry, Entry::Settled { .. }))
}

impl History {
    /// Reads the history in `folder`, of a run whose last process went at `ended`.
    pub fn open(
        folder: &Path,
        workspace: Option<&Path>,
        ended: Option<SystemTime>,
    ) -> io::Result<Self> {
        let mut entries = journal::read(folder)?;
        let last_line = folder
            .join(journal::FILE)
            .metadata()
            .map_or((0, 0), |facts| (facts.mtime() + SLACK, facts.mtime_nsec()));
        let settled = ended.filter(|_| !has_later_session(&entries)).map_or(last_line, time_of);
        // A kill between a line and its effect matters only for a rename: the rest say what was.
        if let Some(Entry::Change { step: Step::Rename { from, inode, .. }, .. }) = entries.last()
            && Disk::default()
                .find(from.path())
                .ok()
                .flatten()
                .is_some_and(|found| found.facts.ino() == *inode)
        {
            entries.pop();
            let recorder = crate::Recorder::new(folder.to_owned(), 0);
            ended.map_or(Ok(()), |_| recorder.cancel(1))?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            entries,
            workspace: workspace.map(Path::to_owned),
            settled,
        })
    }

    pub(crate) fn reread(&mut self) -> io::Result<()> {
        journal::read(&self.folder).map(|entries| self.entries = entries)
    }

    /// The entries of an undo or an apply that never finished.
    pub(crate) fn interrupted(&self) -> &[Entry] {
        let settled = self.entries.iter().rposition(|entry| matches!(entry, Entry::Settled { .. }));
        &self.entries[settled.map_or(self.entries.len(), |settled| settled + 1)..]
    }

    fn of_the_run(&self) -> &[Entry] {
        self.entries.split(|entry| matches!(entry, Entry::Undo)).next().unwrap_or_default()
    }

    /// The agent's commands that changed something, oldest first.
    pub fn restore_points(&self) -> Vec<RestorePoint> {
        let mut points: Vec<RestorePoint> = Vec::new();
        for entry in self.of_the_run() {
            match (entry, points.last_mut()) {
                (Entry::Point { seq, command }, _) => {
                    points.push(RestorePoint { seq: *seq, command: command.clone(), changes: 0 })
                }
                (Entry::Change { .. }, Some(point)) => point.changes += 1,
                _ => {}
            }
        }
        points.retain(|point| point.changes > 0);
        points
    }

    /// How many entries came before a moment.
    pub(crate) fn position(&self, moment: Moment) -> io::Result<usize> {
        let run = self.of_the_run();
        let after = |record| {
            run.iter()
                .position(|entry| matches!(entry, Entry::Change { seq, .. } if *seq > record))
                .unwrap_or(run.len())
        };
        match moment {
            Moment::Start => Ok(0),
            Moment::After(record) => Ok(after(record)),
            Moment::BeforeLastCommand => {
                Ok(self.restore_points().last().map_or(0, |point| after(point.seq)))
            }
            Moment::BeforeLastUndo => self
                .entries
                .iter()
                .rposition(|entry| matches!(entry, Entry::Undo))
                .ok_or_else(|| io::Error::other("this run has not been undone")),
        }
    }

    /// What differs from `moment`, at or beneath `paths` if there are any. Parents come first.
    pub fn differences(&self, moment: Moment, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        Ok(self.plan(self.position(moment)?, paths, &mut Disk::unlocking())?.differences)
    }

    pub(crate) fn plan(
        &self,
        position: usize,
        paths: &[PathBuf],
        disk: &mut Disk,
    ) -> io::Result<Plan> {
        let mut until = self.settled;
        // An undo that was interrupted may have been writing its last file for any length of time.
        let mut endless = (!self.interrupted().is_empty()).then_some((i64::MAX, 0));
        let steps = self.entries[position..].iter().rev().filter_map(|entry| match entry {
            Entry::Change { step, .. } => Some((step, endless.take().unwrap_or(until))),
            Entry::Settled { time } => {
                until = *time;
                None
            }
            _ => None,
        });
        let mut past = Past::new(steps);
        self.find_other_names(&mut past, disk);
        let mut walk = Comparison {
            history: self,
            past: &past,
            disk,
            plan: Plan { differences: Vec::new(), anchors: HashMap::new() },
        };
        walk.children(Path::new("/"), &past.root, None)?;
        let mut plan = walk.plan;
        let is_chosen = |difference: &Difference| {
            let is_needed_above = |path: &PathBuf| {
                path.starts_with(&difference.path)
                    && difference.outcome != Outcome::Added
                    && difference.outcome != Outcome::Touched
            };
            paths.is_empty()
                || paths
                    .iter()
                    .any(|path| difference.path.starts_with(path) || is_needed_above(path))
        };
        plan.differences.retain(is_chosen);
        Ok(plan)
    }

    /// A change through one hard link shows in the others, whose names only a search can find.
    fn find_other_names(&self, past: &mut Past, disk: &mut Disk) {
        let Some(workspace) =
            self.workspace.as_ref().filter(|_| past.files.values().any(State::is_shared))
        else {
            return;
        };
        let _ = disk.walk(workspace, &mut |found| {
            if past.files.get(&(found.facts.dev(), found.facts.ino())).is_some_and(State::is_shared)
            {
                past.include(&found.path);
            }
            Ok(())
        });
    }
}

struct Comparison<'a> {
    history: &'a History,
    past: &'a Past,
    disk: &'a mut Disk,
    plan: Plan,
}

impl Comparison<'_> {
    fn children(&mut self, path: &Path, node: &Node, above: Option<Expectation>) -> io::Result<()> {
        let mut names: BTreeSet<_> = node.children.keys().cloned().collect();
        // Only a directory that has moved, come or gone differs in names that the journal lacks.
        if node.live.as_deref() != Some(path) {
            names.extend(self.disk.names_in(path)?);
            names.extend(
                node.live
                    .as_deref()
                    .map(|live| self.disk.names_in(live))
                    .transpose()?
                    .into_iter()
                    .flatten(),
            );
        }
        for name in names {
            let unlisted =
                Node { live: node.live.as_ref().map(|live| live.join(&name)), ..Node::default() };
            self.compare(&path.join(&name), node.children.get(&name).unwrap_or(&unlisted), above)?;
        }
        Ok(())
    }

    /// What the file of `node` was like.
    fn state_then(&mut self, node: &Node) -> io::Result<Option<State>> {
        let found = node.live.as_deref().map(|live| self.disk.find(live)).transpose()?.flatten();
        let live = found.map(|found| self.disk.state(&found)).transpose()?;
        let through_another_name = || {
            self.past
                .files
                .get(&live.as_ref()?.id)
                .filter(|saved| saved.is_shared() && self.is_undisturbed(node))
        };
        let Some(saved) =
            node.saved.and_then(|id| self.past.files.get(&id)).or_else(through_another_name)
        else {
            return Ok(live);
        };
        let content = match (&saved.content, saved.kind()) {
            (Content::Untouched, FileType::RegularFile | FileType::Symlink) => live
                .filter(|live| live.kind() == saved.kind())
                .map_or(Content::Lost, |live| live.content),
            (content, _) => content.clone(),
        };
        Ok(Some(State { content, ..saved.clone() }))
    }

    /// A file that was made after the run may have been given the inode number of a saved one.
    fn is_undisturbed(&self, node: &Node) -> bool {
        let born =
            node.live.as_deref().and_then(|live| live.symlink_metadata().ok()?.created().ok());
        born.is_none_or(|born| time_of(born) <= self.history.settled)
    }

    fn compare(&mut self, path: &Path, node: &Node, above: Option<Expectation>) -> io::Result<()> {
        let found = self.disk.find(path)?;
        let now = found.as_ref().map(|found| self.disk.state(found)).transpose()?;
        let then = self.state_then(node)?;
        let own = self.past.expected.get(path).copied();
        let outcome = match (&then, &now) {
            (None, None) => None,
            (None, Some(_)) => Some(Outcome::Added),
            (Some(_), None) => Some(Outcome::Removed),
            (Some(then), Some(now)) => self.how_they_differ(then, now)?,
        };
        if let (Some(then), Some(now)) = (&then, &now)
            && then.is_shared()
            && (then.id == now.id || outcome.is_none() && now.is_shared())
        {
            self.plan.anchors.insert(then.id, path.to_owned());
        }
        let has_children =
            !node.children.is_empty() || then.iter().chain(&now).any(State::is_directory);
        if let Some(outcome) = outcome {
            let is_conflict = self.is_someone_elses(found.as_ref(), own, above);
            self.plan.differences.push(Difference {
                path: path.to_owned(),
                outcome,
                is_conflict,
                then,
                now,
            });
        }
        drop(found);
        let inherited = match (own, above) {
            (Some(own), Some(above)) => {
                Some(Expectation { has_arrived: own.has_arrived || above.has_arrived, ..own })
            }
            _ => own.or(above),
        };
        if has_children { self.children(path, node, inherited) } else { Ok(()) }
    }

    fn is_someone_elses(
        &self,
        found: Option<&Found>,
        own: Option<Expectation>,
        above: Option<Expectation>,
    ) -> bool {
        let Some(Found { facts, .. }) = found else { return own.is_some_and(|own| own.exists) };
        let until = own.or(above).map_or(self.history.settled, |expectation| expectation.until);
        let is_stranger = own.is_none()
            && above.is_some_and(|above| !above.has_arrived)
            && !self.past.files.contains_key(&(facts.dev(), facts.ino()));
        // A directory's times move whenever a name in it does, and those names speak for themselves.
        is_stranger || !facts.is_dir() && (facts.ctime(), facts.ctime_nsec()) > until
    }

    fn how_they_differ(&mut self, then: &State, now: &State) -> io::Result<Option<Outcome>> {
        let has_same_content = contents::are_same(&self.history.folder, then, now, self.disk)?;
        let has_same_time = then.is_directory() || then.modified == now.modified;
        let has_same_owner = then.owner == now.owner || !rustix::process::geteuid().is_root();
        // Equal content is not enough where names shared one file, or have come to.
        let is_same_file =
            then.id == now.id || then.is_directory() || then.is_shared() == now.is_shared();
        Ok(
            match then.mode == now.mode
                && then.attributes == now.attributes
                && has_same_time
                && has_same_owner
                && is_same_file
            {
                _ if !has_same_content => Some(Outcome::Modified),
                true => None,
                false => Some(Outcome::Touched),
            },
        )
    }
}
