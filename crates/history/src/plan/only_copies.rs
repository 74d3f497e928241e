//! Keeps an undo from removing the last copy of anyone's work.
//!
//! Where a name does not get all of its old content back, the run may have moved, copied, stashed
//! or committed that content. Whatever holds it then stays. Text is compared by its lines, so that
//! a copy is recognised after the run has changed it.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::work_tree_of;
use reins_git::objects::{ObjectId, Objects};
use reins_git::{Git, Repository, refs};
use reins_sys::LogError;

use super::compare::{Comparison, Lineage};
use super::difference::{Difference, Outcome};
use super::draft::{Draft, is_chosen};
use crate::journal::{Digest, State};
use crate::record::Rebuildable;
use crate::saved::{ContentReader, MAX_MERGED_SIZE, is_text};

/// Fewer lines than this in an otherwise unrelated file are taken for a coincidence.
const MIN_MOVED_LINES: usize = 3;

/// The hashes of a text's lines, or the one hash of any other content.
type Pieces = HashSet<u64>;

pub struct OnlyCopies {
    pub workspace: Option<PathBuf>,
    pub git: Option<Git>,
    /// False for a forced undo, which keeps nothing.
    pub is_active: bool,
    /// Whether someone's stash or commit has been pruned. Any line may then have come from it.
    pub has_lost_commit: bool,
    rebuildable: Rebuildable,
    /// Versions that have not been read yet.
    unread: Vec<Unrestored>,
    at_risk: Vec<AtRisk>,
    /// For each missing piece, the indexes of the versions that have it.
    by_piece: HashMap<u64, Vec<usize>>,
    /// For each working tree, its objects and the commit that was checked out.
    old_commits: HashMap<PathBuf, Option<(Objects, ObjectId)>>,
}

/// A version of a file that undo does not put back as it was.
struct Unrestored {
    path: PathBuf,
    version: State,
    /// The version that it was an edit of, and what the name will hold.
    others: Vec<State>,
}

struct AtRisk {
    path: PathBuf,
    pieces: Pieces,
    /// Those that are not known to be anywhere else.
    missing: Pieces,
    is_checked_against_git: bool,
}

impl OnlyCopies {
    pub fn new(workspace: Option<&Path>, is_active: bool) -> Self {
        Self {
            workspace: workspace.map(Path::to_owned),
            git: Git::installed(),
            is_active,
            has_lost_commit: false,
            rebuildable: Rebuildable::new(workspace),
            unread: Vec::new(),
            at_risk: Vec::new(),
            by_piece: HashMap::new(),
            old_commits: HashMap::new(),
        }
    }

    /// Notes the versions of a name that someone has edited. It will hold `result`.
    pub fn note_edited(&mut self, lineage: &Lineage, result: Option<&State>) {
        self.note(&lineage.path, lineage.then.as_ref(), [result, None]);
        for edit in &lineage.edits {
            self.note(&lineage.path, edit.found.as_ref(), [result, edit.base.as_ref()]);
        }
    }

    /// Notes each file that the run has copied, and that has changed or gone since.
    pub fn note_originals(&mut self, comparison: &mut Comparison<'_>) -> io::Result<()> {
        for copy in &comparison.authors.copies {
            let Lineage { then, now, first_step, .. } = comparison.look(copy.original)?;
            // After a step on it, its own lineage says whose work it held.
            let was_only_read = first_step.is_none_or(|step| step > copy.position);
            let is_as_read = now.as_ref().is_some_and(|now| now.changed < copy.state.changed);
            if was_only_read && !is_as_read {
                self.note(copy.original, Some(copy.state), [then.as_ref(), now.as_ref()]);
            }
        }
        Ok(())
    }

    /// Blocks each difference that would remove the last file with some unrestored content.
    pub fn keep_files(
        &mut self,
        draft: &mut Draft,
        paths: &[PathBuf],
        comparison: &mut Comparison<'_>,
    ) -> io::Result<()> {
        let goes_ahead = |d: &Difference| d.obstacle.is_none() && is_chosen(d, paths);
        let mut moving_back = HashSet::new();
        for difference in &draft.differences {
            if goes_ahead(difference) {
                moving_back.extend(difference.source().map(Path::to_owned));
            } else {
                self.note_left(difference);
            }
        }
        // A file that stays does not get its own old content back, which a third may hold.
        while self.read_noted(&mut comparison.contents) {
            for difference in &mut draft.differences {
                if !goes_ahead(difference)
                    || !matches!(difference.outcome, Outcome::Added | Outcome::Modified)
                    || moving_back.contains(&difference.path)
                    || !self.can_matter(&difference.path)
                {
                    continue;
                }
                let now = pieces_of(difference.now.as_ref(), &mut comparison.contents);
                let after = pieces_of(difference.then.as_ref(), &mut comparison.contents);
                if let Some(path) = self.claim(&now, &after, comparison)? {
                    difference.block(format!("{}; --force overwrites it", self.reason(&path)));
                    self.note_left(difference);
                }
            }
        }
        Ok(())
    }

    /// Those of these blobs that must stay, and why. Each has its path in the working tree `top`.
    pub fn blobs_to_keep(
        &mut self,
        common_dir: &Path,
        top: &Path,
        blobs: &[(PathBuf, ObjectId)],
        comparison: &mut Comparison<'_>,
    ) -> io::Result<Vec<(PathBuf, String)>> {
        let Some(git) = self.git.as_ref().filter(|_| !blobs.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut objects = Objects::open(git, common_dir)?;
        let mut to_keep = Vec::new();
        for (inner, id) in blobs {
            // Git reads a file to commit it, so the journal may know nothing of that version.
            let path = top.join(inner);
            let file = comparison.look(&path)?;
            let may_be_gone = self.has_lost_commit || may_have_unknown_versions(&file, comparison);
            if !may_be_gone && self.by_piece.is_empty() {
                continue;
            }
            let Some(bytes) = objects.blob(id).log_error("read a blob") else {
                // It is too large to compare, or git is stuck.
                to_keep.push((inner.clone(), self.reason(&path)));
                break;
            };
            let bytes = bytes.unwrap_or_default();
            let pieces = pieces_of_bytes(&bytes);
            let is_own = || comparison.authors.has_written(Digest::of_bytes(&bytes));
            if self.has_lost_commit || may_be_gone && !is_own() {
                let kept =
                    pieces_of_all(file.then.iter().chain(&file.now), &mut comparison.contents);
                self.add(path, pieces.clone(), &kept);
            }
            if let Some(path) = self.claim(&pieces, &Pieces::new(), comparison)? {
                to_keep.push((inner.clone(), self.reason(&path)));
            }
        }
        Ok(to_keep)
    }

    /// Blocks each difference that would remove uncommitted lines from a working tree. Nobody can
    /// tell any more which of them a pruned stash or commit had. Returns whether such a file also had
    /// uncommitted lines that it now does not get back.
    pub fn keep_all_in(
        &mut self,
        top: &Path,
        draft: &mut Draft,
        comparison: &mut Comparison<'_>,
    ) -> io::Result<bool> {
        let mut withholds_work = false;
        for difference in &mut draft.differences {
            let path = &difference.path;
            if difference.obstacle.is_some() || !path.starts_with(top) || !self.can_matter(path) {
                continue;
            }
            let now = pieces_of(difference.now.as_ref(), &mut comparison.contents);
            let then = pieces_of(difference.then.as_ref(), &mut comparison.contents);
            let removed = &now - &then;
            if removed.is_empty() {
                continue;
            }
            let committed = self.committed(path, comparison)?;
            if !removed.is_subset(&committed) {
                withholds_work |= !(&then - &now).is_subset(&committed);
                difference.block(
                    "it may hold work whose stash or commit has been pruned; --force overwrites it",
                );
            }
        }
        Ok(withholds_work)
    }

    /// Whether some unrestored content is in no file that stays.
    pub fn is_any_at_risk(&self) -> bool {
        self.at_risk.iter().any(|version| !version.missing.is_empty())
    }

    fn reason(&self, path: &Path) -> String {
        let name =
            self.workspace.as_ref().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path);
        format!("it holds the only copy of work that was in {}", name.display())
    }

    fn can_matter(&self, path: &Path) -> bool {
        self.is_active && !reins_git::is_inside_git_folder(path) && !self.rebuildable.contains(path)
    }

    fn note_left(&mut self, difference: &Difference) {
        self.note(&difference.path, difference.then.as_ref(), [difference.now.as_ref(), None]);
    }

    /// Notes a version that is not put back. What the `others` have of it is not at risk.
    pub fn note(&mut self, path: &Path, version: Option<&State>, others: [Option<&State>; 2]) {
        if let Some(version) = version.filter(|version| version.is_file())
            && !others.contains(&Some(version))
            && self.can_matter(path)
        {
            let others = others.into_iter().flatten().cloned().collect();
            self.unread.push(Unrestored {
                path: path.to_owned(),
                version: version.clone(),
                others,
            });
        }
    }

    /// Returns whether that put more content at risk.
    fn read_noted(&mut self, contents: &mut ContentReader) -> bool {
        let count = self.at_risk.len();
        for Unrestored { path, version, others } in std::mem::take(&mut self.unread) {
            let kept = pieces_of_all(others.iter(), contents);
            self.add(path, pieces_of(Some(&version), contents), &kept);
        }
        self.at_risk.len() > count
    }

    fn add(&mut self, path: PathBuf, pieces: Pieces, kept: &Pieces) {
        let missing = &pieces - kept;
        if missing.is_empty() {
            return;
        }
        for piece in &missing {
            self.by_piece.entry(*piece).or_default().push(self.at_risk.len());
        }
        self.at_risk.push(AtRisk { path, pieces, missing, is_checked_against_git: false });
    }

    /// If turning `now` into `after` would lose content that is at risk, says whose. The caller
    /// then keeps `now`, so nothing in it is at risk any more.
    fn claim(
        &mut self,
        now: &Pieces,
        after: &Pieces,
        comparison: &mut Comparison<'_>,
    ) -> io::Result<Option<PathBuf>> {
        let removed = now - after;
        let sharing = removed.iter().filter_map(|piece| self.by_piece.get(piece)).flatten();
        let sharing = std::collections::BTreeSet::from_iter(sharing.copied());
        for &index in &sharing {
            if !self.at_risk[index].is_held_by(now, &removed) {
                continue;
            }
            if !std::mem::replace(&mut self.at_risk[index].is_checked_against_git, true) {
                let path = self.at_risk[index].path.clone();
                let committed = self.committed(&path, comparison)?;
                self.at_risk[index].missing.retain(|piece| !committed.contains(piece));
            }
            if self.at_risk[index].is_held_by(now, &removed) {
                for &other in &sharing {
                    self.at_risk[other].missing.retain(|piece| !now.contains(piece));
                }
                return Ok(Some(self.at_risk[index].path.clone()));
            }
        }
        Ok(None)
    }

    /// What the commit that was checked out then has at this path. No undo drops that commit.
    fn committed(&mut self, path: &Path, comparison: &mut Comparison<'_>) -> io::Result<Pieces> {
        let (Some(git), Some(top)) = (&self.git, work_tree_of(path)) else {
            return Ok(Pieces::new());
        };
        if !self.old_commits.contains_key(top) {
            let old = Repository::at(top).and_then(|repository| {
                let commit = old_commit(&repository, comparison)?;
                Some((Objects::open(git, &repository.common_dir).log_error("start git")?, commit))
            });
            self.old_commits.insert(top.to_owned(), old);
        }
        let Some(Some((objects, commit))) = self.old_commits.get_mut(top) else {
            return Ok(Pieces::new());
        };
        let bytes = objects.file_in(commit, path.strip_prefix(top).unwrap_or(path));
        Ok(pieces_of_bytes(&bytes.log_error("read a commit").flatten().unwrap_or_default()))
    }
}

impl AtRisk {
    /// Whether a content is this version, changed or not, or has most of what is missing of it.
    fn is_held_by(&self, content: &Pieces, removed: &Pieces) -> bool {
        let lost = self.missing.intersection(removed).count();
        let is_derived = 2 * self.pieces.intersection(content).count() >= self.pieces.len();
        lost > 0 && (is_derived || lost >= MIN_MOVED_LINES && 2 * lost > self.missing.len())
    }
}

/// Whether someone else has changed a file meanwhile, so that it may have held what no step saw.
fn may_have_unknown_versions(file: &Lineage, comparison: &Comparison<'_>) -> bool {
    let Some(then) = &file.then else {
        return comparison.is_untouched(&file.path) || !file.edits.is_empty();
    };
    let is_own = then.content.digest().is_some_and(|digest| comparison.authors.has_written(digest));
    !file.edits.is_empty() || then.changed > comparison.times.began && !is_own
}

/// The commit that `HEAD` led to at the moment that undo goes back to.
fn old_commit(repository: &Repository, comparison: &mut Comparison<'_>) -> Option<ObjectId> {
    let mut read = |path: PathBuf| {
        let then = comparison.look(&path).ok()?.then?;
        comparison.contents.read(&then, reins_git::MAX_FILE_SIZE).ok()?
    };
    let mut value = read(repository.git_dir.join("HEAD"))?;
    if let Some(branch) = refs::symbolic_target(&value) {
        value = match read(repository.common_dir.join(&branch)) {
            Some(loose) => loose,
            None => refs::parse_packed(&read(repository.common_dir.join("packed-refs"))?)
                .remove(&branch)?,
        };
    }
    hex::decode(value.trim_ascii()).ok()
}

/// A content that cannot be read has none.
fn pieces_of(state: Option<&State>, contents: &mut ContentReader) -> Pieces {
    let Some(state) = state.filter(|state| state.is_file()) else { return Pieces::new() };
    match contents.read(state, MAX_MERGED_SIZE) {
        Ok(Some(bytes)) => pieces_of_bytes(&bytes),
        _ => contents.digest(state).ok().flatten().map(hash).into_iter().collect(),
    }
}

fn pieces_of_all<'a>(
    states: impl Iterator<Item = &'a State>,
    contents: &mut ContentReader,
) -> Pieces {
    states.flat_map(|state| pieces_of(Some(state), contents)).collect()
}

fn pieces_of_bytes(bytes: &[u8]) -> Pieces {
    if bytes.len() as u64 > MAX_MERGED_SIZE || !is_text(bytes) {
        return [hash(Digest::of_bytes(bytes))].into();
    }
    let lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty()).map(hash).collect()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
