//! What a run changed, wherever that is kept.

use std::path::{Path, PathBuf};

use reins_history::{
    CheckpointKind, Difference, FileDiff, History, Location, Outcome, Stage, UndoRequest,
};
use reins_sys::LogError;

use crate::masked::MaskedPaths;
use crate::{Checkpoint, Error, Moment, Result, RunDir, Undone, command_text, records};

/// Where a run's changes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct ApplyRequest {
    /// Only what is at or under these absolute paths, if there are any.
    pub paths: Vec<PathBuf>,
    /// Whether to overwrite files that have changed since the stage began, after saving them.
    pub force: bool,
}

/// The files that a run changed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listing {
    /// In the order of their paths. A file that was moved is there once, under its new name.
    pub differences: Vec<Difference>,
    /// Sentences about damaged parts of the journal, whose changes may be missing.
    pub damage: Vec<String>,
}

/// The state of a run's journal and saved contents.
#[derive(Debug)]
#[non_exhaustive]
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

    /// How the content of a difference differs, with its counts of lines.
    pub fn diff(&self, difference: &Difference) -> Result<FileDiff> {
        let compare = |old: &[u8], new: &[u8]| self.masked.compare(difference, old, new);
        Ok(reins_history::diff_by(&self.run.history_folder(), difference, &compare)?)
    }

    /// The prompts and commands that changed something, oldest first, each with its files.
    /// A command's label is without the agent's shell wrapper.
    /// [`Changes::diff`] counts a file's lines.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = self.history(&[])?.checkpoints()?;
        for checkpoint in &mut checkpoints {
            reins_history::pair_renames(&self.run.history_folder(), &mut checkpoint.files)?;
            if checkpoint.kind == CheckpointKind::Command {
                checkpoint.label = command_text(&checkpoint.label);
            }
        }
        Ok(checkpoints)
    }

    /// What [`Changes::undo`] would do.
    pub fn preview_undo(&self, request: &UndoRequest) -> Result<Vec<Difference>> {
        Ok(self.history(&[])?.preview(request)?)
    }

    /// Takes changes back. Whatever that removes or overwrites is saved first. A live run's changes
    /// wait meanwhile, and it goes on afterwards.
    pub fn undo(&self, request: &UndoRequest) -> Result<Undone> {
        let history = self.history(&[])?;
        let damage = history.damage().iter().map(|damage| damage.message.clone()).collect();
        let mut undone = history.take_back(request)?;
        undone.damage = damage;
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
        let mut plan = stage.plan(&self.with_new_names(&request.paths)?, &self.history(&[])?)?;
        if request.force {
            Stage::force(&mut plan);
            return Ok(plan);
        }
        let conflicts = plan.iter().filter(|difference| difference.is_conflict);
        let conflicts: Vec<_> = conflicts.map(|difference| difference.path.clone()).collect();
        if conflicts.is_empty() { Ok(plan) } else { Err(Error::Conflicts(conflicts)) }
    }

    /// Carries out the plan for a request. The stage goes once all of it is in and its run is over.
    pub fn apply(self, request: &ApplyRequest, plan: Vec<Difference>) -> Result<Undone> {
        let stage = self.stage.as_ref().ok_or_else(|| Error::NoStage(self.run.title()))?;
        let applied = self.history(&[])?.bring_in(plan)?;
        if applied.left.is_empty() && request.paths.is_empty() && !self.was_live {
            stage.flush_real_folders()?;
            self.run.discard_stage()?;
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
        let (contents, damage) = self.history(&[])?.verify();
        Ok(Verification { contents, damage })
    }

    /// Adds the names that files at these paths were moved to. Half a move would only remove a file.
    fn with_new_names(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut whole = paths.to_vec();
        if paths.is_empty() {
            return Ok(whole);
        }
        let mut moves =
            records::moves(&self.run.folder).log_error("read a run's moves").unwrap_or_default();
        // The moves of a resumed stage's earlier runs are known only by their contents.
        for file in self.listing(Moment::Start, &[], |_| true)?.differences {
            moves.extend(file.renamed_from().map(|from| (from.to_owned(), file.path.clone())));
        }
        for (from, to) in moves {
            let is_chosen = |name: &Path| whole.iter().any(|path| name.starts_with(path));
            if is_chosen(&from) && !is_chosen(&to) {
                whole.push(to);
            }
        }
        Ok(whole)
    }

    fn read_differences(&self, moment: Moment, paths: &[PathBuf]) -> Result<Listing> {
        if let Some(stage) = &self.stage {
            if moment != Moment::Start {
                return Err(Error::StageHasNoPast);
            }
            return Ok(Listing { differences: stage.differences(paths)?, damage: Vec::new() });
        }
        // Finding the last prompt or command takes every line.
        let needs_every_line = !matches!(moment, Moment::Start | Moment::After(_));
        let history = self.history(if needs_every_line { &[] } else { paths })?;
        let damage = history.damage().iter().map(|damage| damage.message.clone()).collect();
        Ok(Listing { differences: history.changes(moment, paths)?, damage })
    }

    /// With `paths`, only what a diff of those needs is read.
    fn history(&self, paths: &[PathBuf]) -> Result<History> {
        let run = &self.run;
        if run.collected_marker().exists() {
            return Err(Error::Collected(run.title()));
        }
        let mut location = Location::default();
        location.folder = run.history_folder();
        location.workspace = run.workspace().map(Into::into);
        location.original_workspace = run.original_workspace().map(Into::into);
        location.is_live = run.is_live();
        location.ended = run.ended();
        // A damaged log is no reason to keep anyone from their files.
        location.seal =
            records::journal_seal(&run.folder).log_error("read the journal's seal").flatten();

        let mut history = History::read_about(&location, paths)?;
        if !history.damage().is_empty() {
            let doubtful = records::changed_in(&run.folder, history.damage());
            history.distrust(doubtful.unwrap_or_else(|_| vec!["/".into()]));
        }
        Ok(history)
    }
}
