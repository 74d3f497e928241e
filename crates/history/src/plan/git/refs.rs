//! Takes a git directory's refs back.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::is_lock;
use reins_git::refs::{STASH, as_id, symbolic_target, without_refs};

use super::git_dir::GitDirPlanner;
use super::ref_values::{Head, Packed, Ref, Value};
use crate::journal::State;
use crate::plan::compare::Lineage;
use crate::plan::difference::Difference;

/// Holds commits that the run took off a branch that cannot go back.
const KEPT: &str = "refs/reins/kept";
const CHECKED_OUT: &str = "someone else has it checked out";

pub struct RefsPlan {
    /// Whether nobody else has touched them, so that their files are restored byte for byte.
    pub is_exact: bool,
    pub head: Head,
    /// Whether `HEAD` will lead to the commit that it leads to now.
    pub keeps_commit: bool,
}

impl GitDirPlanner<'_, '_> {
    pub(super) fn plan_refs(
        &mut self,
        files: &[Lineage],
        logs: &[Lineage],
    ) -> io::Result<RefsPlan> {
        let is_unedited = files.iter().chain(logs).all(|lineage| lineage.edits.is_empty());
        let reftable = self.git_dir.join("reftable");
        if files.iter().any(|lineage| lineage.path.starts_with(&reftable)) {
            return self.plan_reftable(files, &reftable, is_unedited);
        }
        let packed = self.read_packed()?;
        let names = self.changed_names(files, &packed);
        let unpinned =
            self.read_refs(names.iter().map(PathBuf::as_path).chain([Path::new("HEAD")]), &packed)?;
        let kept_stashes = self.pin(&unpinned)?;
        let mut refs = self.read_refs(names.iter().map(PathBuf::as_path), &packed)?;
        let (head, mut plan) = self.plan_head(&packed)?;
        self.keep_checked_out(&mut refs, &head)?;
        refs.push(head);

        plan.is_exact = is_unedited
            && kept_stashes.is_empty()
            && refs.iter().all(|reference| reference.target == reference.then)
            && self.logs_are_sound(logs)?;
        if plan.is_exact {
            self.plan_as_files(files)?;
            self.plan_as_files(logs)?;
            return Ok(plan);
        }

        let stash_log = self.git_dir.join("logs").join(STASH);
        refs.retain(|reference| reference.name != Path::new(STASH));
        if logs.iter().any(|lineage| lineage.path == stash_log) {
            let mut stash = self.read_ref(Path::new(STASH), &packed)?;
            stash.target = self.plan_stash(&stash_log, &kept_stashes)?;
            stash.obstacle.take_if(|_| kept_stashes.is_empty());
            refs.push(stash);
        }
        self.write_refs(&refs, &packed)?;
        for branch in refs.iter().filter(|reference| reference.name.starts_with("refs/heads")) {
            self.keep_displaced(branch, &packed)?;
        }
        // Git recognises its directory by `refs`, even an empty one.
        let is_lost_folder = |lineage: &&Lineage| {
            lineage.now.is_none()
                && lineage.then.as_ref().is_some_and(State::is_directory)
                && lineage
                    .path
                    .strip_prefix(self.git_dir)
                    .is_ok_and(|inner| inner.iter().count() <= 2)
        };
        let folders: Vec<_> = files.iter().filter(is_lost_folder).cloned().collect();
        self.plan_as_files(&folders)?;
        // A lock that the run left would keep git from every ref that it guards.
        let locks = files.iter().filter(|file| is_lock(&file.path) && file.edits.is_empty());
        self.plan_as_files(&Vec::from_iter(locks.cloned()))?;
        Ok(plan)
    }

    fn read_refs<'n>(
        &mut self,
        names: impl Iterator<Item = &'n Path>,
        packed: &Packed,
    ) -> io::Result<Vec<Ref>> {
        names.map(|name| self.read_ref(name, packed)).collect()
    }

    /// A reftable holds all refs in a few binary files, so it goes back whole or not at all.
    fn plan_reftable(
        &mut self,
        files: &[Lineage],
        folder: &Path,
        is_exact: bool,
    ) -> io::Result<RefsPlan> {
        if is_exact {
            self.plan_as_files(files)?;
            return Ok(RefsPlan { is_exact, head: Head::GoesBack, keeps_commit: false });
        }
        let why = "someone else has changed the refs in it, so they all stay";
        self.draft.differences.push(Difference::conflict(folder, why));
        Ok(RefsPlan { is_exact, head: Head::Stays, keeps_commit: true })
    }

    /// The refs, apart from `HEAD`, whose values may differ.
    fn changed_names(&self, files: &[Lineage], packed: &Packed) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::new();
        for lineage in files {
            let is_file = lineage.then.iter().chain(&lineage.now).any(State::is_file);
            if let Ok(name) = lineage.path.strip_prefix(self.git_dir)
                && name.starts_with("refs")
                && is_file
                && !is_lock(name)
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
    fn plan_head(&mut self, packed: &Packed) -> io::Result<(Ref, RefsPlan)> {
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
            head.obstacle = Some("its branch stays, or the old one is gone".into());
        }
        let commit_then = old.as_ref().map_or(&head.then, |branch| &branch.then);
        let commit_now = present.as_ref().map_or(&head.now, |branch| &branch.now);
        let commit_after = wanted.as_ref().map_or(&head.target, |branch| &branch.target);
        // On another branch at the same commit, the index still goes back with the files.
        let fate = if commit_after == commit_then {
            Head::GoesBack
        } else if commit_after == commit_now {
            Head::Stays
        } else {
            Head::GoesBackToTheirs
        };
        let keeps_commit = commit_after == commit_now;
        Ok((head, RefsPlan { is_exact: false, head: fate, keeps_commit }))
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
            if self.shared.continued.contains(&git_dir) {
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
                reference.obstacle = Some(CHECKED_OUT.into());
            }
        }
        Ok(())
    }

    /// If the run amended, reset or rebased a branch that someone then built on, the commits that
    /// it dropped cannot go back there. They get a ref of their own.
    fn keep_displaced(&mut self, branch: &Ref, packed: &Packed) -> io::Result<()> {
        for (old, built_on) in &branch.displaced {
            let Some(id) = as_id(old) else { continue };
            if branch.target.as_ref() == Some(old)
                || !self.objects.contains_hex(old)
                || self.only_gained_commits(&branch.name, old, built_on)?
            {
                continue;
            }
            let name = Path::new(KEPT).join(&id[..12]);
            let file = self.comparison.look(&self.common_dir.join(&name))?;
            let is_planned = self.draft.staying.contains(&file.path);
            if file.now.is_some() || packed.now.contains_key(&name) || is_planned {
                continue;
            }
            self.write(&file, Some([old, &b"\n"[..]].concat()));
            let why = format!("the commits that the run took off it are at {}", name.display());
            self.remarks.push((branch.file.path.clone(), why));
        }
        Ok(())
    }

    fn write_refs(&mut self, refs: &[Ref], packed: &Packed) -> io::Result<()> {
        let mut unpacked = BTreeSet::new();
        for reference in refs {
            let path = &reference.file.path;
            self.remarks.extend(reference.obstacle.clone().map(|why| (path.clone(), why)));
            if reference.target == reference.now {
                continue;
            }
            let text = reference.target.as_ref().map(|value| [value, &b"\n"[..]].concat());
            if text.is_some() || reference.file.now.as_ref().is_some_and(State::is_file) {
                self.write(&reference.file, text);
            }
            if reference.target.is_none() && packed.now.contains_key(&reference.name) {
                unpacked.insert(reference.name.clone());
            }
            if reference.name != Path::new(STASH) {
                self.plan_log(reference)?;
            }
        }
        if !unpacked.is_empty() {
            let text = self.read(packed.lineage.now.as_ref())?.unwrap_or_default();
            self.write(&packed.lineage, Some(without_refs(&text, &unpacked)));
        }
        Ok(())
    }
}
