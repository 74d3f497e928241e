//! Undo, redo, apply and discard, each with a preview.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use reins_model::text;
use reins_store::{
    ApplyRequest, Changes, Difference, Error, FileGroup, FileGroups, Moment, MovedRef, Outcome,
    Prompts, RefMove, RunDir, UndoRequest, Undone, names_of, undo_step,
};
use serde::{Deserialize, Serialize};

use super::files;
use super::reply::{Failure, Result};
use super::request::PathKey;

const MAX_STEPS: usize = 500;

/// Finds the files of a stage that a person should look at before they are applied, and says why.
pub type StageCheck = fn(&RunDir, &Changes, &[Difference]) -> io::Result<Vec<(PathBuf, String)>>;

#[derive(Deserialize)]
pub struct UndoBody {
    /// With none, every file.
    keys: Vec<PathKey>,
    /// The record of the prompt to go back before. With none, the start of the run.
    prompt: Option<u64>,
    /// Whether to leave the files that only later prompts changed.
    #[serde(default)]
    only_its_files: bool,
    /// Whether to take back that prompt alone, and keep what later ones did.
    #[serde(default)]
    alone: bool,
    /// That of the preview, which this must then match.
    fingerprint: Option<String>,
    #[serde(default)]
    redo: bool,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
pub struct ApplyBody {
    /// With none, the whole stage.
    keys: Vec<PathKey>,
    fingerprint: Option<String>,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
pub struct DiscardBody {
    fingerprint: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Preview {
    /// Those that need attention, and then source before build output.
    steps: Vec<Step>,
    /// How many files are not among the steps.
    unlisted: usize,
    /// How many of git's own files change as well.
    git: usize,
    /// How many names would change.
    possible: usize,
    /// How many would not, because of someone else's work.
    conflicts: usize,
    /// A phrase for each branch or tag that would move.
    refs: Vec<String>,
    /// Sentences about what undo cannot reach.
    notes: Vec<String>,
    /// Whether an apply would be the end of the stage.
    closes_stage: bool,
    fingerprint: String,
}

#[derive(Serialize)]
struct Step {
    verb: &'static str,
    path: String,
    /// What a person should know about it.
    note: Option<String>,
    #[serde(skip)]
    group: FileGroup,
}

/// What an undo or an apply did.
#[derive(Serialize)]
pub struct Report {
    restored: usize,
    /// How many of those names are files, as the preview lists them.
    files: usize,
    refs: Vec<String>,
    /// Each name that stays as it is, with the reason.
    left: Vec<String>,
    notes: Vec<String>,
}

pub fn preview_undo(run: &RunDir, body: UndoBody) -> Result<Preview> {
    let changes = run.changes()?;
    let request = body.into_request(run, &changes)?;
    let preview = changes.preview(&request)?;
    let mut notes = match request.moment {
        _ if !request.paths.is_empty() => Vec::new(),
        Moment::Start => run.lasting_effects(0..=u64::MAX),
        Moment::After(seq) => run.lasting_effects(seq..=u64::MAX),
        Moment::Checkpoint(seq) => {
            let turn =
                Prompts::of(vec![run.clone()]).turns.into_iter().find(|turn| turn.contains(seq));
            run.lasting_effects(seq..=turn.map_or(u64::MAX, |turn| turn.last_seq))
        }
        _ => Vec::new(),
    };
    notes.extend(preview.notes.iter().map(|note| without_flag(note)));
    let plan = preview.differences;
    let conflicts = plan.iter().filter(|difference| difference.obstacle().is_some()).count();
    let mut file_groups = FileGroups::of_all(run, &plan);
    let steps = plan.iter().filter_map(|difference| {
        let (verb, note) = undo_step(difference);
        Step::new(run, &mut file_groups, difference, verb, note.map(without_flag))
    });
    let listed = Preview::new(steps.collect(), plan.len() - conflicts, conflicts);
    Ok(Preview { refs: phrases(&preview.refs), notes, fingerprint: preview.fingerprint, ..listed })
}

pub fn undo(run: &RunDir, body: UndoBody) -> Result<Report> {
    let _pause = reins_control::pause(run)?;
    let changes = run.changes()?;
    Ok(changes.undo(&body.into_request(run, &changes)?)?.into())
}

pub fn preview_apply(run: &RunDir, body: ApplyBody, check: StageCheck) -> Result<Preview> {
    let changes = run.changes()?;
    let mut request = body.into_request(&changes)?;
    let (plan, conflicts) = match changes.plan_apply(&request) {
        Err(Error::Conflicts(conflicts)) => {
            request.force = true;
            (changes.plan_apply(&request)?, conflicts)
        }
        plan => (plan?, Vec::new()),
    };
    let mut doubts: HashMap<_, _> = check(run, &changes, &plan)?.into_iter().collect();
    let mut file_groups = FileGroups::of_all(run, &plan);
    let unopposed = plan.iter().filter(|difference| !conflicts.contains(&difference.path));
    let mut steps = Vec::from_iter(unopposed.filter_map(|difference| {
        let verb = staged_verb(difference);
        Step::new(run, &mut file_groups, difference, verb, doubts.remove(&difference.path))
    }));
    steps.extend(conflicts.iter().map(|path| Step {
        verb: "conflict",
        path: run.name_of(path),
        note: Some("it has changed since the stage began".into()),
        group: FileGroup::Source,
    }));
    // An apply is all or nothing.
    let possible = if conflicts.is_empty() { plan.len() } else { 0 };
    Ok(Preview {
        refs: phrases(&changes.refs_moved_by(&plan)?),
        closes_stage: changes.would_close_stage(&request),
        fingerprint: changes.fingerprint(&plan)?,
        ..Preview::new(steps, possible, conflicts.len())
    })
}

pub fn apply(run: &RunDir, body: ApplyBody) -> Result<Report> {
    let _pause = reins_control::pause(run)?;
    let changes = run.changes()?;
    let request = body.into_request(&changes)?;
    let plan = changes.plan_apply(&request)?;
    Ok(changes.apply(&request, plan)?.into())
}

/// All that an apply could still bring in.
pub fn preview_discard(run: &RunDir) -> Result<Preview> {
    let changes = run.changes()?;
    let plan = changes.plan_apply(&ApplyRequest { force: true, ..ApplyRequest::default() })?;
    let mut file_groups = FileGroups::of_all(run, &plan);
    let steps = plan.iter().filter_map(|difference| {
        Step::new(run, &mut file_groups, difference, staged_verb(difference), None)
    });
    let listed = Preview::new(steps.collect(), plan.len(), 0);
    let refs = phrases(&changes.refs_moved_by(&plan)?);
    Ok(Preview { refs, fingerprint: changes.fingerprint(&plan)?, ..listed })
}

pub fn discard(run: &RunDir, body: DiscardBody) -> Result<()> {
    if let Some(seen) = body.fingerprint
        && seen != preview_discard(run)?.fingerprint
    {
        return Err(Error::Stale.into());
    }
    Ok(run.discard_stage()?)
}

impl UndoBody {
    fn into_request(self, run: &RunDir, changes: &Changes) -> Result<UndoRequest> {
        let mut request = UndoRequest::default();
        request.force = self.force;
        request.fingerprint = self.fingerprint;
        request.paths = self.keys.into_iter().map(|key| key.0).collect();
        request.moment = match self.prompt {
            _ if self.redo => Moment::BeforeLastUndo,
            Some(seq) if self.alone => Moment::Checkpoint(files::checkpoint(run, changes, seq)?.0),
            Some(seq) => Moment::After(seq),
            None => Moment::Start,
        };
        if let Some(seq) = self.prompt.filter(|_| self.only_its_files) {
            let own = Moment::Checkpoint(files::checkpoint(run, changes, seq)?.0);
            let changed = changes.listing(own, &[], |file| !file.is_gits_own())?.differences;
            if changed.is_empty() {
                return Err(Failure::not_found("that prompt left no file changed"));
            }
            request.paths.extend(changed.iter().flat_map(names_of).map(Into::into));
        }
        if !self.redo {
            add_other_names(&mut request.paths, changes, request.moment)?;
        }
        Ok(request)
    }
}

impl ApplyBody {
    fn into_request(self, changes: &Changes) -> Result<ApplyRequest> {
        let mut paths = self.keys.into_iter().map(|key| key.0).collect();
        add_other_names(&mut paths, changes, Moment::Start)?;
        Ok(ApplyRequest { paths, force: self.force, fingerprint: self.fingerprint })
    }
}

/// Half of a rename would leave the file under neither name, or under both.
fn add_other_names(paths: &mut Vec<PathBuf>, changes: &Changes, moment: Moment) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    for difference in changes.listing(moment, &[], |_| true)?.differences {
        if difference.renamed_from().is_some() && paths.contains(&difference.path) {
            paths.extend(names_of(&difference).map(Into::into));
        }
    }
    Ok(())
}

fn staged_verb(difference: &Difference) -> &'static str {
    match difference.outcome {
        Outcome::Added => "add",
        Outcome::Removed => "remove",
        Outcome::Modified | Outcome::Touched => "change",
    }
}

/// A reason may end in advice for the command line. The page has a checkbox for that.
fn without_flag(reason: &str) -> String {
    match reason.rsplit_once("; ") {
        Some((cause, advice)) if advice.contains("--force") => cause.to_owned(),
        _ => reason.to_owned(),
    }
}

fn phrases(refs: &[RefMove]) -> Vec<String> {
    refs.iter().map(|moved| MovedRef::from(moved).summary).collect()
}

impl Step {
    /// `None` for a folder, which goes with its files, unless there is something to say about it.
    fn new(
        run: &RunDir,
        file_groups: &mut FileGroups<'_>,
        difference: &Difference,
        verb: &'static str,
        note: Option<String>,
    ) -> Option<Self> {
        if difference.is_directory() && note.is_none() {
            return None;
        }
        let group = file_groups.of(difference);
        Some(Self { verb, path: run.name_of(&difference.path), note, group })
    }
}

impl Preview {
    fn new(mut steps: Vec<Step>, possible: usize, conflicts: usize) -> Self {
        let git = steps
            .extract_if(.., |step| step.group == FileGroup::Git && step.note.is_none())
            .count();
        steps.sort_by_key(|step| (step.note.is_none(), step.group));
        let unlisted = steps.len().saturating_sub(MAX_STEPS);
        steps.truncate(MAX_STEPS);
        Self { steps, unlisted, git, possible, conflicts, ..Self::default() }
    }
}

impl From<Undone> for Report {
    fn from(undone: Undone) -> Self {
        let left = undone
            .left
            .iter()
            .map(|(path, why)| format!("{}: {}", text::of_path(path), without_flag(why)));
        let mut notes = undone.damage;
        if !undone.to_rebuild.is_empty() {
            notes.push("some build output was not saved, for want of room; build it again".into());
        }
        for path in &undone.discarded {
            let path = text::of_path(path);
            notes.push(format!("there was no room to keep {path}, so a redo will lack it"));
        }
        notes.extend(undone.notes);
        let files =
            undone.restored.iter().filter(|name| !name.is_directory() && !name.is_gits_own());
        Self {
            restored: undone.restored.len(),
            files: files.count(),
            refs: phrases(&undone.refs),
            left: left.collect(),
            notes,
        }
    }
}
