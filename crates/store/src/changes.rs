//! What a run changed, wherever that is kept.

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_history::{
    Checkpoint, CheckpointKind, Difference, FileDiff, History, Listing, Location, Outcome, Preview,
    RefMove, Report as Undone, SessionSummary, Stage, StalePreview, Target as Moment, UndoRequest,
};

use crate::command::command_text;
use crate::error::{Error, Result};
use crate::masked::MaskedPaths;
use crate::records::JournalRecords;
use crate::run_dir::RunDir;
use crate::stage_ending::StageEnding;

/// Where a run's changes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangesKind {
    /// In the workspace, with the old contents saved.
    Journalled,
    /// In a stage, waiting to be applied.
    Staged,
    /// In the workspace. The old contents have been removed, so nothing can be shown or undone.
    Collected,
}

/// What [`Changes::apply`] is to bring in. The default is the whole stage.
#[derive(Clone, Debug, Default)]
pub struct ApplyRequest {
    /// Only what is at or under these absolute paths, if there are any.
    pub paths: Vec<PathBuf>,
    /// Whether to overwrite files that have changed since the stage began, after saving them.
    pub force: bool,
    /// That of an earlier plan. If the apply would now do anything else, it does nothing.
    pub fingerprint: Option<String>,
}

/// The state of a run's journal and saved contents.
#[derive(Debug)]
pub struct Verification {
    /// How many saved contents were checked.
    pub contents: usize,
    /// A sentence for each damaged file.
    pub damage: Vec<String>,
}

/// Shows, undoes and applies one run's changes. It works on a live run too.
pub struct Changes {
    run: RunDir,
    stage: Option<Stage>,
    masked: MaskedPaths,
    /// Read before any plan is made: a run that ends later may have staged more than the plan has.
    was_live: bool,
}

impl RunDir {
    /// What it changed.
    pub fn changes(&self) -> Result<Changes> {
        let was_live = self.is_live();
        let masked = MaskedPaths::of(self);
        Ok(Changes { run: self.clone(), stage: self.stage()?, masked, was_live })
    }
}

impl Changes {
    /// Where the changes are.
    pub fn kind(&self) -> ChangesKind {
        if self.stage.is_some() {
            ChangesKind::Staged
        } else if self.run.collected_marker().exists() {
            ChangesKind::Collected
        } else {
            ChangesKind::Journalled
        }
    }

    /// Every name that the run has changed since `moment`, at or under `paths` if there are any.
    /// Other people's edits are left out.
    pub fn differences(&self, moment: Moment, paths: &[PathBuf]) -> Result<Vec<Difference>> {
        Ok(self.read_differences(moment, paths)?.differences)
    }

    /// Like [`Changes::differences`], but as a diff shows them: without folders, with renames as
    /// one difference, and with only the names that `is_wanted` accepts.
    pub fn listing(
        &self,
        moment: Moment,
        paths: &[PathBuf],
        is_wanted: impl Fn(&Difference) -> bool,
    ) -> Result<Listing> {
        let mut listing = self.read_differences(moment, paths)?;
        listing
            .differences
            .retain(|difference| !difference.is_directory() && is_wanted(difference));
        reins_history::pair_renames(&self.run.history_folder(), &mut listing.differences)?;
        Ok(listing)
    }

    /// Has [`Changes::diff`] show a placeholder for each secret of this file.
    pub fn mask(&mut self, path: &Path) {
        self.masked.add(path);
    }

    /// How the content of a difference differs, with its counts of lines.
    pub fn diff(&self, difference: &Difference) -> Result<FileDiff> {
        let compare = |old: &[u8], new: &[u8]| self.masked.compare(difference, old, new);
        Ok(reins_history::diff_by(&self.run.history_folder(), difference, &compare)?)
    }

    /// A file's whole text before and after, masked as in its diff. `None` unless both are UTF-8.
    pub fn texts(&self, difference: &Difference) -> Result<Option<[String; 2]>> {
        let texts = std::cell::Cell::new(None);
        let keep = |old: &[u8], new: &[u8]| {
            let contents = self.masked.hide(difference, old, new);
            texts.set(contents.map(|both| both.map(|each| String::from_utf8(each.into()))));
            FileDiff::default()
        };
        reins_history::diff_by(&self.run.history_folder(), difference, &keep)?;
        Ok(texts.take().and_then(|[old, new]| Some([old.ok()?, new.ok()?])))
    }

    /// The record of the first prompt among these that changed something.
    pub fn checkpoint_in(&self, records: RangeInclusive<u64>) -> Result<Option<u64>> {
        Ok(self.history()?.prompt_in(&records))
    }

    /// The prompts and commands from the record `seq` on that changed something, oldest first, each
    /// with its files. A command's label is without the agent's shell wrapper.
    pub fn checkpoints_from(&self, seq: u64) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = self.history()?.checkpoints_from(seq)?;
        for checkpoint in &mut checkpoints {
            if checkpoint.kind == CheckpointKind::Command {
                checkpoint.label = command_text(&checkpoint.label);
            }
        }
        Ok(checkpoints)
    }

    /// The undos, redos and applies that changed something, oldest first.
    pub fn sessions(&self) -> Result<Vec<SessionSummary>> {
        Ok(self.history()?.sessions()?)
    }

    /// What [`Changes::undo`] would do.
    pub fn preview(&self, request: &UndoRequest) -> Result<Preview> {
        Ok(self.history()?.preview(request)?)
    }

    /// Takes changes back. Whatever that removes or overwrites is saved first. A live run's changes
    /// wait meanwhile, and it goes on afterwards.
    pub fn undo(&self, request: &UndoRequest) -> Result<Undone> {
        let is_stale =
            |error: &io::Error| error.get_ref().is_some_and(|cause| cause.is::<StalePreview>());
        let mut undone = match self.history()?.take_back(request) {
            Err(error) if is_stale(&error) => return Err(Error::Stale),
            other => other?,
        };
        if undone.restored.is_empty() && self.stage.is_some() {
            undone.notes.push("its changes are still staged; `reins discard` drops them".into());
        }
        if !undone.restored.is_empty()
            && request.moment != Moment::BeforeLastUndo
            && self.run.applied_commit_marker().exists()
        {
            let note = "the commit of `reins apply --commit` stays on its branch; see `git log`";
            undone.notes.push(note.into());
        }
        Ok(undone)
    }

    /// What [`Changes::apply`] would do. Unless it is forced, any conflict is an error.
    pub fn plan_apply(&self, request: &ApplyRequest) -> Result<Vec<Difference>> {
        let stage = self.stage.as_ref().ok_or_else(|| Error::NoStage(self.run.title()))?;
        let mut plan = stage.plan(&request.paths, &self.history()?)?;
        if request.force {
            Stage::force(&mut plan);
            return Ok(plan);
        }
        let conflicts = plan.iter().filter(|difference| difference.is_conflict);
        let conflicts: Vec<_> = conflicts.map(|difference| difference.path.clone()).collect();
        if conflicts.is_empty() { Ok(plan) } else { Err(Error::Conflicts(conflicts)) }
    }

    /// The branches and tags that applying a plan would move.
    pub fn refs_moved_by(&self, plan: &[Difference]) -> Result<Vec<RefMove>> {
        Ok(self.history()?.refs_brought_in(plan))
    }

    /// For [`ApplyRequest::fingerprint`].
    pub fn fingerprint(&self, plan: &[Difference]) -> Result<String> {
        Ok(reins_history::fingerprint(plan, &self.refs_moved_by(plan)?))
    }

    /// Whether the stage goes once this request has been carried out.
    pub fn would_close_stage(&self, request: &ApplyRequest) -> bool {
        request.paths.is_empty() && !self.was_live
    }

    /// Carries out the plan for a request. The stage goes once all of it is in and its run is over.
    pub fn apply(self, request: &ApplyRequest, plan: Vec<Difference>) -> Result<Undone> {
        let stage = self.stage.as_ref().ok_or_else(|| Error::NoStage(self.run.title()))?;
        if let Some(seen) = &request.fingerprint
            && *seen != self.fingerprint(&plan)?
        {
            return Err(Error::Stale);
        }
        let applied = self.history()?.bring_in(plan)?;
        if applied.left.is_empty() && self.would_close_stage(request) {
            stage.flush_real_folders()?;
            self.run.remove_stage(StageEnding::Applied)?;
        }
        Ok(applied)
    }

    /// Where the staged content of a file that an apply would write is.
    pub fn staged_path(&self, difference: &Difference) -> Option<PathBuf> {
        let is_written = difference.outcome != Outcome::Removed && !difference.is_directory();
        self.stage.as_ref().filter(|_| is_written)?.staged_path(&difference.path)
    }

    /// Checks the journal against the log's seal, and each saved content against its hash.
    pub fn verify(&self) -> Result<Verification> {
        let (contents, damage) = self.history()?.verify()?;
        Ok(Verification { contents, damage })
    }

    fn read_differences(&self, moment: Moment, paths: &[PathBuf]) -> Result<Listing> {
        if let Some(stage) = &self.stage {
            if moment != Moment::Start {
                return Err(Error::StageHasNoPast);
            }
            return Ok(Listing { differences: stage.differences(paths)?, damage: Vec::new() });
        }
        Ok(self.history()?.changes(moment, paths)?)
    }

    fn history(&self) -> Result<History> {
        let run = &self.run;
        if run.collected_marker().exists() {
            return Err(Error::Collected(run.title()));
        }
        let is_journalled = !run.was_staged() && self.stage.is_none();
        let log = JournalRecords {
            folder: run.folder.clone(),
            workspace: run.original_workspace().filter(|_| is_journalled).map(Into::into),
        };
        Ok(History::open(&Location {
            folder: run.history_folder(),
            workspace: run.workspace().map(Into::into),
            original_workspace: run.original_workspace().map(Into::into),
            ended: run.ended(),
            is_live: run.is_live(),
            runs: run.folder.parent().map(Into::into),
            log: Some(Arc::new(log)),
        })?)
    }
}
