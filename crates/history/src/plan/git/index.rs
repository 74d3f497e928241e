//! Takes git's index back entry by entry. Merely looking at a repository rewrites the times that the
//! index caches, which changes nothing.

use std::io;

use reins_git::index::{CachedTrees, Index};
use reins_git::{MAX_FILE_SIZE, ObjectFormat};

use super::git_dir::GitDirPlanner;
use super::pins::work_tree;
use super::ref_values::Head;
use crate::journal::State;
use crate::plan::compare::Lineage;
use crate::plan::difference::Difference;
use crate::saved::ContentReader;

impl GitDirPlanner<'_, '_> {
    pub(super) fn plan_index(
        &mut self,
        lineage: &Lineage,
        head: Head,
        keeps_commit: bool,
    ) -> io::Result<()> {
        // The index goes with the commit that HEAD leads to.
        let wanted = match (head, lineage.edits.last()) {
            (Head::GoesBack, _) | (Head::GoesBackToTheirs, None) => lineage.then.as_ref(),
            (_, Some(edit)) => edit.found.as_ref(),
            (Head::Stays, None) => return Ok(()),
        };
        let edits = if head == Head::GoesBack { &lineage.edits[..] } else { &[] };
        let Some((mut target, cached_trees)) = self.read_index(wanted) else {
            return self.plan_unreadable_index(lineage);
        };
        let Some((present, _)) = self.read_index(lineage.now.as_ref()).or_else(|| {
            // The run may have left it damaged.
            lineage.edits.is_empty().then(Default::default)
        }) else {
            return self.plan_unreadable_index(lineage);
        };

        let unmerged = target.clone();
        for edit in edits {
            match (self.read_index(edit.base.as_ref()), self.read_index(edit.found.as_ref())) {
                (Some((before, _)), Some((after, _))) => target.carry_over(&before, &after),
                (_, Some((after, _))) if after == target => {}
                _ => return self.plan_unreadable_index(lineage),
            }
        }
        target.keep_existing(&present, |object| self.objects.contains(object));
        // If the run committed what it staged, its commits have been asked the same question.
        if keeps_commit {
            self.keep_only_copies(&mut target, &present, lineage)?;
        }
        if target == present && !lineage.edits.is_empty() {
            return Ok(());
        }
        if target == unmerged && cached_trees.iter().all(|tree| self.objects.contains(tree)) {
            let now = lineage.now.clone();
            let difference = Difference::between(
                &lineage.path,
                wanted.cloned(),
                now,
                &mut self.comparison.contents,
            )?;
            self.draft.differences.extend(difference);
        } else if target != present {
            self.write(lineage, Some(target.to_bytes(self.objects.format)));
        }
        Ok(())
    }

    /// Keeps each entry that has the only copy of someone's work.
    fn keep_only_copies(
        &mut self,
        target: &mut Index,
        present: &Index,
        lineage: &Lineage,
    ) -> io::Result<()> {
        let top = work_tree(self.common_dir, self.only_copies);
        let Some(top) = top.filter(|_| self.only_copies.is_active) else { return Ok(()) };
        let dropped = Vec::from_iter(
            present.files_not_in(target).map(|(path, id)| (path.to_owned(), id.to_vec())),
        );
        let kept =
            self.only_copies.blobs_to_keep(self.common_dir, &top, &dropped, self.comparison)?;
        for (path, why) in kept {
            target.copy_from(present, &path);
            self.remarks.push((lineage.path.clone(), why));
        }
        Ok(())
    }

    /// A split or sparse index, or one whose version by the run was not saved.
    fn plan_unreadable_index(&mut self, lineage: &Lineage) -> io::Result<()> {
        if lineage.edits.is_empty() {
            return self.plan_as_files(std::slice::from_ref(lineage));
        }
        let why = "someone else has changed it, and it cannot be merged; see `git status`";
        self.draft.differences.push(Difference::conflict(&lineage.path, why));
        Ok(())
    }

    fn read_index(&mut self, state: Option<&State>) -> Option<(Index, CachedTrees)> {
        read(state, self.objects.format, &mut self.comparison.contents)
    }
}

/// Whether every edit of an index left its entries as they were.
pub fn has_only_refreshes(lineage: &Lineage, contents: &mut ContentReader) -> bool {
    let mut entries = |state: Option<&State>| {
        [ObjectFormat::Sha1, ObjectFormat::Sha256]
            .into_iter()
            .find_map(|format| Some(read(state, format, contents)?.0))
    };
    lineage.edits.iter().all(|edit| {
        entries(edit.base.as_ref())
            .is_some_and(|before| Some(before) == entries(edit.found.as_ref()))
    })
}

/// A missing index is an empty one.
pub fn read(
    state: Option<&State>,
    format: ObjectFormat,
    contents: &mut ContentReader,
) -> Option<(Index, CachedTrees)> {
    let Some(state) = state else { return Some(Default::default()) };
    Index::parse(&contents.read(state, MAX_FILE_SIZE).ok()??, format)
}
