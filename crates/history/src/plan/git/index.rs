//! Takes git's index back entry by entry. Merely looking at a repository rewrites the times that the
//! index caches, which changes nothing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use reins_git::index::{CachedTrees, Index};
use reins_git::{MAX_FILE_SIZE, ObjectFormat};

use super::git_dir::GitDirPlanner;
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

    /// Whether each file that others changed along with its index entry, as a checkout does, held
    /// only the run's work and is now as it was before.
    pub(super) fn switched_only_the_runs_files(&mut self) -> io::Result<bool> {
        let index = self.comparison.look(&self.git_dir.join("index"))?;
        let mut paths = BTreeSet::new();
        for edit in &index.edits {
            let (Some((before, _)), Some((after, _))) =
                (self.read_index(edit.base.as_ref()), self.read_index(edit.found.as_ref()))
            else {
                return Ok(false);
            };
            paths.extend(before.paths_that_differ(&after).cloned());
        }
        let tree = self.git_dir.parent().filter(|_| self.git_dir.ends_with(".git"));
        let Some(tree) = tree else { return Ok(paths.is_empty()) };
        for path in paths {
            let file = self.comparison.look(&tree.join(OsStr::from_bytes(&path)))?;
            let contents = &mut self.comparison.contents;
            if file.edits.len() != 1
                || !contents.are_same_or_absent(file.then.as_ref(), file.now.as_ref())?
            {
                return Ok(false);
            }
        }
        Ok(true)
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
