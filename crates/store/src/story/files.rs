//! Gives a run's turns their files.

use std::collections::HashMap;

use reins_git::DOT_GIT;
use reins_history::{
    Checkpoint, CheckpointKind, Difference, Outcome, RefMove, Target as Moment, UndoState,
};
use reins_model::{PromptSource, text};

use super::event::Event;
use super::turn::{MAX_LISTED, Turn, TurnFile, UndoPoint};
use crate::{Changes, ChangesKind, FileGroup, FileGroups, Result, RunDir};

const MAX_NAMED_FOR_COMMAND: usize = 4;

/// How much is found out about each turn's files.
#[derive(Clone, Copy)]
pub enum FileDetail {
    /// Only their names.
    Names,
    /// Also the changed lines of so many, which takes reading them.
    Lines(usize),
}

/// `turns` are all of `run`, oldest first.
pub fn add(run: &RunDir, turns: &mut [&mut Turn], detail: FileDetail) -> Result<()> {
    let changes = run.changes()?;
    if changes.kind() == ChangesKind::Collected {
        return Ok(());
    }
    let mut by_turn = by_checkpoint(run, &changes, turns)?;
    // What an apply brought in follows no checkpoint, and nor need all of a run without prompts.
    let was_staged = changes.kind() == ChangesKind::Staged || run.was_staged();
    if was_staged || turns[0].is_whole_run() && !turns[0].is_undone {
        by_turn = by_record(run, &changes, turns)?;
    }
    let mut groups = FileGroups::of_all(run, by_turn.iter().flatten());
    for (turn, differences) in turns.iter_mut().zip(by_turn) {
        let mut files = Vec::from_iter(differences.iter().map(|file| (groups.of(file), file)));
        files.retain(|(group, _)| *group != FileGroup::Git);
        files.sort_by_key(|(group, file)| (*group, !file.path.starts_with(run.base())));
        let output = files.iter().filter(|(group, _)| *group == FileGroup::Output);
        turn.file_count = files.len();
        turn.build_output_count = output.clone().count();
        turn.build_output_places = groups.places(output.map(|(_, file)| &*file.path));
        for (index, (group, difference)) in files.into_iter().enumerate().take(MAX_LISTED) {
            let is_counted = matches!(detail, FileDetail::Lines(count) if index < count);
            let diff = if is_counted { changes.diff(difference).ok() } else { None };
            let diff = diff.filter(|diff| diff.obstacle.is_none());
            turn.files.push(TurnFile {
                path: run.name_of(&difference.path),
                old_path: difference.renamed_from().map(|path| run.name_of(path)),
                outcome: outcome_of(difference),
                added: diff.as_ref().map(|diff| diff.added),
                removed: diff.as_ref().map(|diff| diff.removed),
                is_build_output: group == FileGroup::Output,
            });
        }
    }
    Ok(())
}

fn outcome_of(difference: &Difference) -> &'static str {
    match difference.outcome {
        _ if difference.renamed_from().is_some() => "renamed",
        Outcome::Added => "added",
        Outcome::Removed => "removed",
        Outcome::Modified | Outcome::Touched => "modified",
    }
}

/// A checkpoint belongs to the turn that holds its record, be that the Enter's or the hook's.
fn by_checkpoint(
    run: &RunDir,
    changes: &Changes,
    turns: &mut [&mut Turn],
) -> Result<Vec<Vec<Difference>>> {
    let mut files = vec![Vec::<Difference>::new(); turns.len()];
    let mut groups = FileGroups::new(run);
    for checkpoint in changes.checkpoints_from(turns[0].seq)? {
        let Some(index) = position(turns, checkpoint.seq) else { continue };
        let turn = &mut *turns[index];
        if checkpoint.kind == CheckpointKind::Command {
            turn.undo_points.push(undo_point(run, &mut groups, &checkpoint));
        }
        // A prompt's files include those of its commands.
        if checkpoint.kind == CheckpointKind::Command && turn.source != PromptSource::Start {
            continue;
        }
        let is_first = turn.checkpoint.is_none();
        turn.checkpoint.get_or_insert(checkpoint.seq);
        turn.changes_git |= checkpoint.changes_git;
        let has_undone =
            turn.state() != UndoState::Standing || checkpoint.state != UndoState::Standing;
        turn.is_undone = checkpoint.state == UndoState::Undone && (is_first || turn.is_undone);
        turn.is_partly_undone = has_undone && !turn.is_undone;
        turn.refs.extend(checkpoint.refs.iter().filter(|moved| is_local(moved)).map(Into::into));
        files[index].extend(checkpoint.files);
        files[index].sort_by(|one, other| one.path.cmp(&other.path));
        files[index].dedup_by(|one, other| one.path == other.path);
    }
    Ok(files)
}

/// A push also moves a remote-tracking ref, and a bare repository's own. It is told as an effect.
fn is_local(moved: &RefMove) -> bool {
    !moved.name.starts_with("refs/remotes/") && moved.git_dir.iter().any(|name| name == DOT_GIT)
}

fn undo_point(run: &RunDir, groups: &mut FileGroups<'_>, checkpoint: &Checkpoint) -> UndoPoint {
    let named = checkpoint
        .files
        .iter()
        .filter(|file| groups.of(file) == FileGroup::Source)
        .take(MAX_NAMED_FOR_COMMAND);
    UndoPoint {
        seq: checkpoint.seq,
        time: checkpoint.time.and_then(|time| time.try_into().ok()),
        command: checkpoint.label.clone(),
        files: named.map(|file| run.name_of(&file.path)).collect(),
        file_count: checkpoint.files.len(),
        changes_git: checkpoint.changes_git,
        state: checkpoint.state,
    }
}

/// Without checkpoints, a file belongs to the turn that last changed it.
fn by_record(run: &RunDir, changes: &Changes, turns: &[&mut Turn]) -> Result<Vec<Vec<Difference>>> {
    let last_changes = if turns[0].is_whole_run() { HashMap::new() } else { last_changes(run)? };
    let mut files = vec![Vec::new(); turns.len()];
    for difference in changes.listing(Moment::Start, &[], |file| !file.is_gits_own())?.differences {
        let seq = last_changes.get(&*text::of_path(&difference.path));
        if let Some(index) = position(turns, seq.copied().unwrap_or(u64::MAX)) {
            files[index].push(difference);
        }
    }
    Ok(files)
}

fn last_changes(run: &RunDir) -> Result<HashMap<String, u64>> {
    let mut last = HashMap::new();
    let mut log = run.log()?.skipping_damage();
    while let Some((record, _)) = log.next_record()? {
        if Event::of(&record) == Some(Event::Change) {
            last.insert(record.target.into_owned(), record.seq);
        }
    }
    Ok(last)
}

fn position(turns: &[&mut Turn], seq: u64) -> Option<usize> {
    let index = turns.partition_point(|turn| turn.seq <= seq).checked_sub(1)?;
    turns[index].contains(seq).then_some(index)
}
