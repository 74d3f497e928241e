//! The items of the first release, in terms of today's.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The first release's name for [`Mutation`](crate::Mutation).
pub use crate::Mutation as Change;
use crate::journal::{Entry, Step};
use crate::{
    CheckpointKind, Difference, FileDiff, History, Location, Recorder, Report, Target, UndoRequest,
    timeline,
};

/// A moment in a run's history. [`Target`] has these and more.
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

impl From<Moment> for Target {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Start => Self::Start,
            Moment::After(record) => Self::After(record),
            Moment::BeforeLastCommand => Self::BeforeLastCommand,
            Moment::BeforeLastUndo => Self::BeforeLastUndo,
        }
    }
}

/// A command of the agent's that changed something. See [`Checkpoint`](crate::Checkpoint).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RestorePoint {
    /// Its record.
    pub seq: u64,
    /// Its command line.
    pub command: String,
    /// How many changes came before the next command.
    pub changes: usize,
}

/// What an undo did. See [`Report`].
#[derive(Debug, Default)]
pub struct Undone {
    /// The names that are as they were again.
    pub restored: Vec<Difference>,
    /// The names that were left alone, and why.
    pub left: Vec<(PathBuf, String)>,
}

impl From<Report> for Undone {
    fn from(report: Report) -> Self {
        let mut left = report.left;
        let unsaved = |path| (path, "its old content was not saved".to_owned());
        left.extend(report.to_rebuild.into_iter().map(unsaved));
        Self { restored: report.restored, left }
    }
}

impl Recorder {
    /// A [`Recorder::checkpoint`] for a command, which the record `seq` describes.
    pub fn restore_point(&self, seq: u64, command: &str) {
        self.checkpoint(seq, CheckpointKind::Command, command);
    }
}

impl History {
    /// [`History::read`], for a run whose last process went at `ended`. Damage is an error.
    pub fn open(
        folder: &Path,
        workspace: Option<&Path>,
        ended: Option<SystemTime>,
    ) -> io::Result<Self> {
        let workspace = workspace.map(Path::to_owned);
        let history = Self::read(&Location {
            folder: folder.to_owned(),
            workspace,
            ended,
            ..Location::default()
        })?;
        match history.damage().first() {
            Some(damage) => Err(io::Error::other(damage.message.clone())),
            None => Ok(history),
        }
    }

    /// The commands among the [`History::checkpoints`].
    pub fn restore_points(&self) -> Vec<RestorePoint> {
        let mut points = Vec::new();
        for span in timeline::spans(&self.entries) {
            let changes = timeline::significant_steps(&self.entries, &span).count();
            if span.kind == CheckpointKind::Command && changes > 0 {
                points.push(RestorePoint { seq: span.seq, command: span.label, changes });
            }
        }
        points
    }

    /// [`History::changes`].
    pub fn differences(&self, moment: Moment, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        self.changes(moment.into(), paths)
    }

    /// Compares a file as it was with how it is.
    pub fn diff(&self, difference: &Difference) -> io::Result<FileDiff> {
        crate::diff_in(self.folder(), difference)
    }

    /// [`History::take_back`].
    pub fn undo(self, moment: Moment, paths: &[PathBuf], force: bool) -> io::Result<Undone> {
        let request = UndoRequest { moment: moment.into(), paths: paths.to_vec(), force };
        self.take_back(&request).map(Into::into)
    }

    /// [`History::bring_in`].
    pub fn apply(self, staged: Vec<Difference>) -> io::Result<Undone> {
        self.bring_in(staged).map(Into::into)
    }

    /// The names that an interrupted apply has been at. [`Stage::plan`](crate::Stage::plan) allows
    /// for them.
    pub fn half_applied(&self) -> HashSet<&Path> {
        let settled = self.entries.iter().rposition(|entry| matches!(entry, Entry::Settled { .. }));
        let unsettled = &self.entries[settled.unwrap_or(self.entries.len())..];
        let paths = unsettled.iter().filter_map(|entry| match entry {
            Entry::Change { step: step @ (Step::Create { .. } | Step::Delete { .. }), .. } => {
                Some(step.path())
            }
            _ => None,
        });
        paths.collect()
    }
}
