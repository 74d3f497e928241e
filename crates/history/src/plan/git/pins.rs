//! Finds the refs that must stay where they are, though only the run has moved them: those that
//! mirror a push, and those that lead to the only copy of someone's work.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::{common_dir, work_tree_of};
use reins_git::objects::{ObjectId, Objects};
use reins_git::packs::loose_path;
use reins_git::refs::{self, STASH, as_id};
use reins_git::{Commit, DOT_GIT, MAX_FILE_SIZE, Repository, reflog};
use reins_sys::LogError;

use super::git_dir::{GitDirPlanner, Pin};
use super::ref_values::Ref;
use crate::journal::State;
use crate::plan::compare::{Comparison, Lineage};
use crate::plan::difference::is_within;
use crate::plan::draft::Draft;
use crate::plan::only_copies::OnlyCopies;

type Blobs = Vec<(PathBuf, ObjectId)>;

const REMOTES: &str = "refs/remotes";

/// The remote-tracking refs that a push has moved, with the values that it gave them.
pub fn pushes(
    git_dir: &Path,
    lineages: &[Lineage],
    comparison: &mut Comparison<'_>,
) -> Vec<(PathBuf, Vec<u8>)> {
    let logs = git_dir.join("logs");
    let mut pushes = Vec::new();
    for log in lineages.iter().filter(|log| log.path.starts_with(logs.join(REMOTES))) {
        let [then, now] = [&log.then, &log.now].map(|state| read_log(state.as_ref(), comparison));
        let name = log.path.strip_prefix(&logs).unwrap_or(&log.path);
        let pushed = now.into_iter().filter(|line| line.is_push() && !line.is_in(&then));
        pushes.extend(pushed.map(|line| (git_dir.join(name), line.new)));
    }
    pushes
}

/// Those of a repository's remotes that are bare repositories on this machine, if the run may have
/// pushed to them.
pub fn bare_remotes(git_dir: &Path, lineages: &[Lineage]) -> Vec<PathBuf> {
    let tracking = [git_dir.join(REMOTES), git_dir.join("packed-refs")];
    if !lineages.iter().any(|file| is_within(&file.path, &tracking)) {
        return Vec::new();
    }
    let config = reins_sys::file::read_small(&git_dir.join("config"), 1 << 20).unwrap_or_default();
    let urls = reins_git::config::remote_urls(&config).into_iter().filter_map(|(_, url)| url);
    let top = git_dir.parent().unwrap_or(git_dir);
    let folders =
        urls.filter_map(|url| top.join(url.trim_start_matches("file://")).canonicalize().ok());
    folders.filter(|folder| !folder.ends_with(DOT_GIT) && folder.join("HEAD").is_file()).collect()
}

/// Says why the commit `tip` must stay, if it must, given that the `kept` ones stay anyway.
pub fn reason_to_keep(
    common_dir: &Path,
    tip: &[u8],
    kept: &[Vec<u8>],
    comparison: &mut Comparison<'_>,
    only_copies: &mut OnlyCopies,
) -> io::Result<Option<String>> {
    let top = work_tree(common_dir, only_copies);
    let (Some(tip), Some(top), true) = (as_id(tip), top, only_copies.is_active) else {
        return Ok(None);
    };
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

fn read_log(log: Option<&State>, comparison: &mut Comparison<'_>) -> Vec<reflog::Line> {
    let text = log.and_then(|log| comparison.contents.read(log, MAX_FILE_SIZE).ok()?);
    reflog::parse(&text.unwrap_or_default())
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
    let [old, present] = [&old, &present].map(|texts| {
        Vec::from_iter(
            texts.iter().flat_map(|text| text.split(u8::is_ascii_whitespace)).filter_map(as_id),
        )
    });
    let dropped =
        old.into_iter().filter(|id| !present.contains(id) && id.contains(|digit| digit != '0'));
    let dropped = Vec::from_iter(dropped);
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
            if self.mirrors_push(reference)? {
                self.shared.pins.insert(reference.file.path.clone(), Pin::Pushed);
                if let Ok(name) = reference.name.strip_prefix(REMOTES) {
                    let name = name.display();
                    self.draft
                        .notes
                        .push(format!("{name} stays, since undo cannot take back a push"));
                }
            }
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

    /// True for a remote-tracking ref that was pushed, and for the ref that a local remote took.
    fn mirrors_push(&mut self, reference: &Ref) -> io::Result<bool> {
        let pushes = &self.shared.pushes;
        if !reference.name.starts_with(REMOTES) {
            let is_pusher = pushes.iter().any(|(path, _)| path.starts_with(self.common_dir));
            let has_pushed_value =
                pushes.iter().any(|(_, value)| reference.now.as_ref() == Some(value));
            return Ok(
                has_pushed_value && !is_pusher || self.shared.bare_remotes.contains(self.git_dir)
            );
        }
        if reference.now.is_some() {
            return Ok(pushes.iter().any(|(path, _)| *path == reference.file.path));
        }
        // A push that deletes a branch removes the log too. Removing a remote changes the settings.
        let config = self.comparison.look(&self.common_dir.join("config"))?;
        let remotes = self.comparison.look(&self.common_dir.join(REMOTES))?;
        let [then, now] = [&config.then, &config.now].map(|state| {
            let text = self.read(state.as_ref()).ok().flatten().unwrap_or_default();
            reins_git::config::remote_urls(&text)
        });
        Ok(remotes.now.is_some() && !then.is_empty() && then == now)
    }
}
