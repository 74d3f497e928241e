//! Takes refs back by their values. Whether a value is in a file of its own or in `packed-refs`
//! makes no difference.
//!
//! A ref goes back to its old value, unless someone else has given it one since. Then it goes to
//! the last value that they gave it, so no commit of theirs ever leaves it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::refs::{STASH, Table, is_per_worktree, parse_packed, symbolic_target, without_refs};

use super::Repository;
use crate::authors::Edit;
use crate::compare::Story;
use crate::difference::{Difference, is_damage};
use crate::state::State;

/// Holds commits that the run took off a branch that cannot go back.
const KEPT: &str = "refs/reins/kept";

/// An object's name in hex, or `ref: NAME`. `None` where the ref does not exist.
pub type Value = Option<Vec<u8>>;

/// What becomes of the commit that `HEAD` leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum Head {
    GoesBack,
    /// Someone else chose it, and the run has moved on from there since.
    GoesBackToTheirs,
    Stays,
}

pub struct RefsPlan {
    /// Whether nobody else has touched them, so that their files are restored byte for byte.
    pub is_exact: bool,
    pub head: Head,
}

/// `packed-refs`, through time.
pub struct Packed {
    story: Story,
    then: Table,
    /// Each edit's position, and the tables before and after it.
    edits: Vec<(usize, Table, Table)>,
    now: Table,
}

pub struct Ref {
    pub name: PathBuf,
    pub file: Story,
    pub then: Value,
    pub now: Value,
    /// What undo makes of it.
    pub target: Value,
    /// Why `target` still has some of the run's work.
    obstacle: Option<&'static str>,
    /// Each value of someone else's that the run moved it from, and the value that they then built on.
    pub displaced: Vec<(Vec<u8>, Vec<u8>)>,
}

const BUILT_ON: &str = "someone else has moved it since the run did, and their work stays on it";
const CHECKED_OUT: &str = "someone else has it checked out";
const LEFT_BEHIND: &str =
    "someone has switched away from it, and it may have the only copy of their uncommitted work";
const PRUNED: &str = "the commit that it pointed to has been pruned";

impl Repository<'_, '_> {
    pub(super) fn plan_refs(&mut self, files: &[Story], logs: &[Story]) -> io::Result<RefsPlan> {
        let is_unedited = files.iter().chain(logs).all(|story| story.edits.is_empty());
        let reftable = self.git_dir.join("reftable");
        if files.iter().any(|story| story.path.starts_with(&reftable)) {
            return self.plan_reftable(files, &reftable, is_unedited);
        }
        let packed = self.read_packed()?;
        let mut refs = Vec::new();
        for name in self.changed_names(files, &packed) {
            refs.push(self.read_ref(&name, &packed)?);
        }
        let (head, head_fate) = self.plan_head(&packed)?;
        self.keep_checked_out(&mut refs, &head)?;
        self.keep_left_behind(&mut refs, &head)?;
        refs.push(head);

        let is_exact = is_unedited
            && refs.iter().all(|reference| reference.target == reference.then)
            && self.logs_are_sound(logs)?;
        if is_exact {
            self.plan_as_files(files)?;
            self.plan_as_files(logs)?;
            return Ok(RefsPlan { is_exact, head: head_fate });
        }

        let stash_log = self.git_dir.join("logs").join(STASH);
        refs.retain(|reference| reference.name != Path::new(STASH));
        if logs.iter().any(|story| story.path == stash_log) {
            let mut stash = self.read_ref(Path::new(STASH), &packed)?;
            stash.target = self.plan_stash(&stash_log)?;
            stash.obstacle = None;
            refs.push(stash);
        }
        self.write_refs(&refs, &packed)?;
        for branch in refs.iter().filter(|reference| reference.name.starts_with("refs/heads")) {
            self.keep_displaced(branch, &packed)?;
        }
        // Git recognises its directory by `refs`, even an empty one.
        let is_lost_folder = |story: &&Story| {
            story.now.is_none()
                && story.then.as_ref().is_some_and(State::is_directory)
                && story
                    .path
                    .strip_prefix(self.git_dir)
                    .is_ok_and(|inner| inner.iter().count() <= 2)
        };
        let folders: Vec<_> = files.iter().filter(is_lost_folder).cloned().collect();
        self.plan_as_files(&folders)?;
        Ok(RefsPlan { is_exact, head: head_fate })
    }

    /// A reftable holds all refs in a few binary files, so it goes back whole or not at all.
    fn plan_reftable(
        &mut self,
        files: &[Story],
        folder: &Path,
        is_exact: bool,
    ) -> io::Result<RefsPlan> {
        if is_exact {
            self.plan_as_files(files)?;
            return Ok(RefsPlan { is_exact, head: Head::GoesBack });
        }
        let why = "someone else has changed the refs in it, so they all stay";
        self.draft.differences.push(Difference::conflict(folder, why));
        Ok(RefsPlan { is_exact, head: Head::Stays })
    }

    /// The refs, apart from `HEAD`, whose values may differ.
    fn changed_names(&self, files: &[Story], packed: &Packed) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::new();
        for story in files {
            let is_file = story.then.iter().chain(&story.now).any(State::is_file);
            let is_lock = story.path.extension().is_some_and(|extension| extension == "lock");
            if let Ok(name) = story.path.strip_prefix(self.git_dir)
                && name.starts_with("refs")
                && is_file
                && !is_lock
            {
                names.insert(name.to_owned());
            }
        }
        if self.git_dir == self.common_dir {
            let listed = packed.then.keys().chain(packed.now.keys());
            names.extend(
                listed.filter(|name| packed.then.get(*name) != packed.now.get(*name)).cloned(),
            );
        }
        names.retain(|name| !name.starts_with(KEPT));
        names
    }

    /// `HEAD` stays on a branch that someone else has worked on.
    fn plan_head(&mut self, packed: &Packed) -> io::Result<(Ref, Head)> {
        let mut head = self.read_ref(Path::new("HEAD"), packed)?;
        let mut branch = |value: &Value| {
            let name = value.as_deref().and_then(symbolic_target);
            name.map(|name| self.read_ref(&name, packed)).transpose()
        };
        let old = branch(&head.then)?;
        let present = branch(&head.now)?;
        let mut wanted = branch(&head.target)?;
        let is_theirs = |branch: &Ref| branch.target != branch.then && branch.target.is_some();
        let is_gone = |branch: &Ref| branch.target.is_none() && branch.then.is_some();
        if head.now.is_some()
            && head.target != head.now
            && (present.as_ref().is_some_and(is_theirs) || wanted.as_ref().is_some_and(is_gone))
        {
            wanted = branch(&head.now)?;
            head.target = head.now.clone();
            head.obstacle = Some("someone else has worked on its branch, or removed the old one");
        }
        let commit_then = old.as_ref().map_or(&head.then, |branch| &branch.then);
        let commit_now = present.as_ref().map_or(&head.now, |branch| &branch.now);
        let commit_after = wanted.as_ref().map_or(&head.target, |branch| &branch.target);
        let fate = if commit_after == commit_then && head.target == head.then {
            Head::GoesBack
        } else if commit_after == commit_now {
            Head::Stays
        } else {
            Head::GoesBackToTheirs
        };
        Ok((head, fate))
    }

    /// A branch is not removed from under anyone.
    fn keep_checked_out(&mut self, refs: &mut [Ref], head: &Ref) -> io::Result<()> {
        let mut in_use = Vec::new();
        let mut worked_on = Vec::new();
        if head.target != head.then {
            in_use.extend(head.target.as_deref().and_then(symbolic_target));
        }
        let worktrees = self.git_dir.join("worktrees");
        for name in self.comparison.contents.disk.names_in(&worktrees)? {
            let git_dir = worktrees.join(name);
            let other = self.comparison.look(&git_dir.join("HEAD"))?;
            let branch = self.read(other.now.as_ref())?.as_deref().and_then(symbolic_target);
            if self.kept.contains(&git_dir) {
                worked_on.extend(branch);
            } else if other.then.is_some() && other.first_step.is_none() || !other.edits.is_empty()
            {
                in_use.extend(branch);
            }
        }
        for reference in refs.iter_mut().filter(|reference| reference.target != reference.now) {
            let would_vanish = reference.target.is_none() && in_use.contains(&reference.name);
            if would_vanish || reference.now.is_some() && worked_on.contains(&reference.name) {
                reference.target = reference.now.clone();
                reference.obstacle = Some(CHECKED_OUT);
            }
        }
        Ok(())
    }

    /// The run may have committed someone's uncommitted work. If they have switched away since,
    /// that branch has the only copy.
    fn keep_left_behind(&mut self, refs: &mut [Ref], head: &Ref) -> io::Result<()> {
        let mut left_behind = Vec::new();
        for edit in &head.file.edits {
            let before = self.loose_value_by_run(edit.base.as_ref())?;
            if before != self.loose_value(edit.found.as_ref())? {
                left_behind.extend(before.as_deref().and_then(symbolic_target));
            }
        }
        if left_behind.is_empty() || self.switched_only_the_runs_files()? {
            return Ok(());
        }
        for reference in refs.iter_mut().filter(|reference| left_behind.contains(&reference.name)) {
            if reference.now.is_some() && reference.target != reference.now {
                reference.target = reference.now.clone();
                reference.obstacle = Some(LEFT_BEHIND);
            }
        }
        Ok(())
    }

    /// If the run amended, reset or rebased a branch that someone then built on, the commits that
    /// it dropped cannot go back there. They get a ref of their own.
    fn keep_displaced(&mut self, branch: &Ref, packed: &Packed) -> io::Result<()> {
        for (old, built_on) in &branch.displaced {
            let Some(digits) = old.get(..12).filter(|_| old.iter().all(u8::is_ascii_hexdigit))
            else {
                continue;
            };
            if branch.target.as_ref() == Some(old)
                || !self.objects.contains_hex(old)
                || self.only_gained_commits(&branch.name, old, built_on)?
            {
                continue;
            }
            let name = Path::new(KEPT).join(&*String::from_utf8_lossy(digits));
            let file = self.comparison.look(&self.common_dir.join(&name))?;
            let is_planned = self.draft.staying.contains(&file.path);
            if file.now.is_some() || packed.now.contains_key(&name) || is_planned {
                continue;
            }
            self.write(&file, Some([old, &b"\n"[..]].concat()));
            let why = format!("the commits that the run took off it are at {}", name.display());
            let mut differences = self.draft.differences.iter_mut();
            if let Some(left) = differences.find(|left| left.path == branch.file.path) {
                for text in left.obstacle.iter_mut().chain(&mut left.remark) {
                    *text = format!("{text}; {why}");
                }
            }
        }
        Ok(())
    }

    fn write_refs(&mut self, refs: &[Ref], packed: &Packed) -> io::Result<()> {
        let mut unpacked = BTreeSet::new();
        for reference in refs {
            let path = &reference.file.path;
            let is_locked = || {
                let mut lock = path.clone().into_os_string();
                lock.push(".lock");
                Path::new(&lock).exists()
            };
            if reference.target == reference.now {
                let left = reference.obstacle.map(|why| Difference::conflict(path, why));
                self.draft.differences.extend(left);
                continue;
            }
            if is_locked() {
                self.draft.differences.push(Difference::conflict(path, "git has it locked"));
                continue;
            }
            let text = reference.target.as_ref().map(|value| [value, &b"\n"[..]].concat());
            if text.is_some() || reference.file.now.as_ref().is_some_and(State::is_file) {
                self.write(&reference.file, text);
                if let Some(written) = self.draft.differences.last_mut() {
                    written.remark = reference.obstacle.map(str::to_owned);
                }
            }
            if reference.target.is_none() && packed.now.contains_key(&reference.name) {
                unpacked.insert(reference.name.clone());
            }
            if reference.name != Path::new(STASH) {
                self.plan_log(reference)?;
            }
        }
        if !unpacked.is_empty() {
            let text = self.read(packed.story.now.as_ref())?.unwrap_or_default();
            self.write(&packed.story, Some(without_refs(&text, &unpacked)));
        }
        Ok(())
    }

    fn read_packed(&mut self) -> io::Result<Packed> {
        let story = self.comparison.look(&self.common_dir.join("packed-refs"))?;
        let mut table = |state: Option<&State>| {
            self.read(state).map(|text| parse_packed(&text.unwrap_or_default()))
        };
        let mut edits = Vec::new();
        for edit in &story.edits {
            let found = table(edit.found.as_ref())?;
            // With the run's version unknown, every value counts as theirs.
            let base = table(edit.base.as_ref()).unwrap_or_default();
            edits.push((edit.position, base, found));
        }
        Ok(Packed {
            then: table(story.then.as_ref())?,
            now: table(story.now.as_ref())?,
            edits,
            story,
        })
    }

    fn read_ref(&mut self, name: &Path, packed: &Packed) -> io::Result<Ref> {
        let folder = if is_per_worktree(name) { self.git_dir } else { self.common_dir };
        let file = self.comparison.look(&folder.join(name))?;
        let then = self.loose_value(file.then.as_ref())?.or(packed.then.get(name).cloned());
        let now = self.loose_value(file.now.as_ref())?.or(packed.now.get(name).cloned());

        let mut target = then.clone();
        let mut obstacle = None;
        let mut displaced = Vec::new();
        for (_, before, after) in self.moves_by_others(name, &file, packed, &then, &now)? {
            if before != target {
                obstacle = Some(BUILT_ON);
                displaced.extend(target.zip(before));
            }
            target = after;
        }
        if target != now && target.as_ref().is_some_and(|value| !self.objects.contains_hex(value)) {
            target = now.clone();
            obstacle = Some(PRUNED);
        } else if target == then || target.is_none() {
            obstacle = None;
        }
        Ok(Ref { name: name.to_owned(), file, then, now, target, obstacle, displaced })
    }

    /// Each time that someone else changed a ref's value: its position, and the two values.
    fn moves_by_others(
        &mut self,
        name: &Path,
        file: &Story,
        packed: &Packed,
        then: &Value,
        now: &Value,
    ) -> io::Result<Vec<(usize, Value, Value)>> {
        let mut moves = Vec::new();
        // Packing a value that the run gave it is no move.
        let mut by_run = vec![then.clone(), self.loose_value_by_run(file.last())?];
        for edit in &file.edits {
            let (packed_before, packed_after) = packed.around(edit.position, name);
            let loose = self.loose_value_by_run(edit.base.as_ref())?;
            by_run.push(loose.clone());
            let before = loose.or(packed_before);
            let after = self.loose_value(edit.found.as_ref())?.or(packed_after);
            moves.push((edit.position, before, after));
        }
        for (position, before, after) in &packed.edits {
            let value = after.get(name).cloned();
            let is_hidden = if *position == Edit::LATEST {
                file.now.is_some() || file.last().is_some()
            } else {
                file.then.is_some() && file.first_step.is_none_or(|first| *position < first)
                    || value.is_some() && by_run.contains(&value)
            };
            if !is_hidden {
                let value = if *position == Edit::LATEST { now.clone() } else { value };
                moves.push((*position, before.get(name).cloned(), value));
            }
        }
        moves.retain(|(_, before, after)| before != after);
        moves.sort_by_key(|(position, ..)| *position);
        Ok(moves)
    }

    fn loose_value(&mut self, state: Option<&State>) -> io::Result<Value> {
        Ok(self.read(state)?.map(|text| text.trim_ascii().to_vec()))
    }

    /// Where the run's version was not saved, its value is like no other.
    fn loose_value_by_run(&mut self, state: Option<&State>) -> io::Result<Value> {
        match self.loose_value(state) {
            Err(error) if is_damage(&error) => Ok(Some(b"unknown".to_vec())),
            other => other,
        }
    }
}

impl Packed {
    /// A ref's packed value before and after whatever others did up to `position`.
    fn around(&self, position: usize, name: &Path) -> (Value, Value) {
        let value = |table: &Table| table.get(name).cloned();
        let last_edit = self.edits.iter().rfind(|(at, ..)| *at <= position);
        if position == Edit::LATEST {
            let unseen = last_edit.filter(|(at, ..)| *at == Edit::LATEST);
            return (value(unseen.map_or(&self.now, |(_, before, _)| before)), value(&self.now));
        }
        match last_edit {
            Some((_, before, after)) => (value(before), value(after)),
            None => (value(&self.then), value(&self.then)),
        }
    }
}
