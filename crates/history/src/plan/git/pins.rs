//! Finds the refs that must stay where they are, though only the run has moved them: those that
//! mirror a push, and those that lead to the only copy of someone's work.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::{common_dir, work_tree_of};
use reins_git::objects::{ObjectId, Objects};
use reins_git::packs::loose_path;
use reins_git::refs::{self, STASH, as_id};
use reins_git::{Commit, MAX_FILE_SIZE, Repository, reflog};
use reins_sys::LogError;

use super::git_dir::{GitDirPlanner, Pin};
use super::pushes::{REMOTES, read_log};
use super::ref_values::Ref;
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::draft::Draft;
use crate::plan::only_copies::OnlyCopies;

type Blobs = Vec<(PathBuf, ObjectId)>;

/// Says why the commit `tip` must stay, if it must, given that the `kept` ones stay anyway.
pub fn reason_to_keep(
    common_dir: &Path,
    tip: &[u8],
    kept: &[Vec<u8>],
    comparison: &mut Comparison<'_>,
    only_copies: &mut OnlyCopies,
) -> io::Result<Option<String>> {
    if !only_copies.is_active {
        return Ok(None);
    }
    let top = work_tree(common_dir, only_copies);
    let (Some(tip), Some(top)) = (as_id(tip), top) else { return Ok(None) };
    let kept = Vec::from_iter(kept.iter().filter_map(|value| as_id(value)));
    let Some((commits, blobs)) = only_reached_by(common_dir, &[tip], &kept, only_copies) else {
        let why = "it may hold the only copy of someone's work, and git cannot tell";
        return Ok(only_copies.is_any_at_risk().then(|| why.into()));
    };
    // The run may have merged a branch that someone has deleted since.
    if let Some(commit) =
        commits.iter().find(|commit| is_by_others(common_dir, commit.id.as_bytes(), comparison))
    {
        return Ok(Some(format!(
            "only it leads to {}, which the run did not commit",
            &commit.id[..12]
        )));
    }
    let to_keep = only_copies.blobs_to_keep(common_dir, &top, &blobs, comparison)?;
    Ok(to_keep.into_iter().next().map(|(_, why)| why))
}

/// The commits by others that the run checked out or reset to.
pub fn checked_out(git_dir: &Path, log: &Lineage, comparison: &mut Comparison<'_>) -> Vec<Vec<u8>> {
    let then = read_log(log.then.as_ref(), comparison);
    let mut lines = read_log(log.last(), comparison);
    lines.retain(|line| {
        !line.is_in(&then) && is_by_others(common_dir(git_dir), &line.new, comparison)
    });
    lines.into_iter().map(|line| line.new).collect()
}

fn is_by_others(common_dir: &Path, commit: &[u8], comparison: &Comparison<'_>) -> bool {
    let Some(id) = as_id(commit).and_then(|id| hex::decode(id).ok()) else { return false };
    comparison.authors.is_others_object(&loose_path(&common_dir.join("objects"), &id))
}

/// Notes the commits that no ref leads to any more, and that undo does not bring back: the run may
/// have put their content into files. `old` are texts with the ids of the commits in question.
pub fn note_dropped_commits(
    git_dir: &Path,
    old: Vec<Vec<u8>>,
    comparison: &mut Comparison<'_>,
    only_copies: &mut OnlyCopies,
    draft: &mut Draft,
) -> io::Result<()> {
    if old.is_empty() {
        return Ok(());
    }
    let stashes =
        reins_sys::file::read_small(&git_dir.join("logs").join(STASH), MAX_FILE_SIZE as usize);
    let stashes = stashes.unwrap_or_default();
    let common_dir = common_dir(git_dir);
    let present = Vec::from_iter(refs::read_all(common_dir).into_values().chain([stashes]));
    let present = ids_in(&present);
    let mut dropped = ids_in(&old);
    let is_null = |id: &str| id.bytes().all(|digit| digit == b'0');
    dropped.retain(|id| !present.contains(id) && !is_null(id));
    let (Some(top), Some(git)) = (work_tree(common_dir, only_copies), &only_copies.git) else {
        return Ok(());
    };
    if dropped.is_empty() {
        return Ok(());
    }
    let mut objects = Objects::open(git, common_dir)?;
    let mut read = |id: &ObjectId| objects.blob(id).ok().flatten();
    if dropped.iter().flat_map(hex::decode).any(|id| read(&id).is_none()) {
        only_copies.has_lost_commit = true;
        only_copies.keep_all_in(&top, draft, comparison)?;
        return Ok(());
    }
    let (_, blobs) =
        only_reached_by(common_dir, &dropped, &present, only_copies).unwrap_or_default();
    for (inner, id) in blobs {
        let version = read(&id).map(|bytes| State::of_bytes(bytes, None));
        only_copies.note(&top.join(inner), version.as_ref(), [None, None]);
    }
    Ok(())
}

fn ids_in(texts: &[Vec<u8>]) -> Vec<&str> {
    let words = texts.iter().flat_map(|text| text.split(u8::is_ascii_whitespace));
    words.filter_map(as_id).collect()
}

/// The commits that `tips` lead to and `excluded` do not, and their files.
fn only_reached_by(
    common_dir: &Path,
    tips: &[&str],
    excluded: &[&str],
    only_copies: &OnlyCopies,
) -> Option<(Vec<Commit>, Blobs)> {
    let git = only_copies.git.as_ref()?;
    let commits = git.commits(common_dir, tips, excluded).log_error("list commits")?;
    let blobs = git.files_in(common_dir, &commits).log_error("list the files of commits")?;
    Some((commits, blobs))
}

/// The commits that are also on a remote.
pub fn fetched(common_dir: &Path) -> Vec<Vec<u8>> {
    let mut refs = refs::read_all(common_dir);
    refs.retain(|name, _| name.starts_with(REMOTES));
    refs.into_values().chain(refs::read_fetch_head(common_dir)).collect()
}

/// The working tree in which a repository's commits were most likely made.
pub fn work_tree(common_dir: &Path, only_copies: &OnlyCopies) -> Option<PathBuf> {
    let own = only_copies.workspace.as_deref().and_then(Repository::at);
    match own.filter(|own| own.common_dir == common_dir) {
        Some(own) => Some(own.top),
        None => {
            work_tree_of(common_dir).filter(|top| common_dir.parent() == Some(top)).map(Into::into)
        }
    }
}

impl GitDirPlanner<'_, '_> {
    /// Pins those of `refs` that must stay, and returns the stash entries that must.
    pub(super) fn pin(&mut self, refs: &[Ref]) -> io::Result<Vec<reflog::Line>> {
        let moving =
            Vec::from_iter(refs.iter().filter(|reference| reference.target != reference.now));
        for reference in &moving {
            self.pin_if_pushed(reference)?;
        }

        let mut after_undo = refs::read_all(self.common_dir);
        for reference in &moving {
            match &reference.target {
                Some(value) => after_undo.insert(reference.name.clone(), value.clone()),
                None => after_undo.remove(&reference.name),
            };
        }
        after_undo.remove(Path::new(STASH));
        let (staying_stashes, dropped_stashes) = self.sort_stashes()?;
        let (staying_stashes, pruned): (Vec<_>, Vec<_>) =
            staying_stashes.into_iter().partition(|entry| self.objects.contains_hex(&entry.new));
        self.has_lost_commit |= !pruned.is_empty();
        self.only_copies.has_lost_commit |= self.has_lost_commit;
        let mut kept = fetched(self.common_dir);
        kept.extend(
            after_undo.into_values().chain(staying_stashes.into_iter().map(|line| line.new)),
        );

        let mut seen = HashSet::new();
        for reference in moving {
            let is_own = !reference.name.starts_with(REMOTES) && reference.name != Path::new(STASH);
            if let Some(tip) = reference.now.as_ref().filter(|_| is_own)
                && seen.insert(tip)
                && let Some(why) = self.reason_to_keep(tip, &kept)?
            {
                self.shared.pins.insert(reference.file.path.clone(), Pin::OnlyCopy(why));
                kept.push(tip.clone());
            }
        }
        let mut kept_stashes = Vec::new();
        for entry in dropped_stashes {
            if let Some(why) = self.reason_to_keep(&entry.new, &kept)? {
                self.shared.pins.insert(self.common_dir.join(STASH), Pin::OnlyCopy(why));
                kept_stashes.push(entry);
            }
        }
        Ok(kept_stashes)
    }

    fn reason_to_keep(&mut self, tip: &[u8], kept: &[Vec<u8>]) -> io::Result<Option<String>> {
        reason_to_keep(self.common_dir, tip, kept, self.comparison, self.only_copies)
    }
}
