//! Plans each part of one git directory: its refs, objects, index and other files.

use std::collections::HashMap;
use std::io;

use reins_git::{Part, layout};

use super::git_dir::GitDirPlanner;
use super::ref_values::Head;
use crate::plan::compare::Lineage;
use crate::plan::difference::{Difference, Outcome};

impl GitDirPlanner<'_, '_> {
    pub(super) fn plan(&mut self, lineages: Vec<Lineage>) -> io::Result<()> {
        if self.is_removed_by_others()? {
            let conflict = Difference::conflict(self.git_dir, "someone else has removed it");
            self.draft.differences.push(conflict);
            return Ok(());
        }
        let mut parts: HashMap<Part, Vec<Lineage>> = HashMap::new();
        for lineage in lineages {
            let inner = lineage.path.strip_prefix(self.git_dir).unwrap_or(&lineage.path);
            parts.entry(Part::of(inner)).or_default().push(lineage);
        }
        let mut take = |part| parts.remove(&part).unwrap_or_default();
        let ref_files = take(Part::Refs);
        let logs = take(Part::Logs);

        let refs = self.plan_refs(&ref_files, &logs)?;
        for lineage in take(Part::Objects) {
            self.restore_object(lineage, refs.is_exact)?;
        }
        for lineage in take(Part::Index) {
            self.plan_index(&lineage, refs.head, refs.keeps_commit)?;
        }
        // A rebase or a merge that is under way belongs with HEAD.
        let operation = take(Part::Operation);
        if refs.head == Head::GoesBack && operation.iter().all(|lineage| lineage.edits.is_empty()) {
            self.plan_as_files(&operation)?;
        }
        let mut scratch = take(Part::Scratch);
        scratch.retain(|lineage| lineage.edits.is_empty() && refs.is_exact);
        self.plan_as_files(&scratch)?;
        // A commit that someone has built on may be missing its parents without these.
        let mut add_only = take(Part::AddOnly);
        add_only.retain(|lineage| lineage.now.is_none() || lineage.then.is_some() && refs.is_exact);
        self.plan_as_files(&add_only)?;
        self.plan_as_files(&take(Part::Other))?;
        self.attach_remarks();
        Ok(())
    }

    fn is_removed_by_others(&mut self) -> io::Result<bool> {
        let head = self.comparison.look(&self.git_dir.join("HEAD"))?;
        let folder = self.comparison.look(self.git_dir)?;
        let was_touched = folder.first_step.is_some() || head.first_step.is_some();
        let is_removed_by_run = was_touched && head.then.is_some() && head.last().is_none();
        Ok(folder.now.is_none() && !is_removed_by_run)
    }

    fn restore_object(&mut self, lineage: Lineage, is_exact: bool) -> io::Result<()> {
        let Some(then) = &lineage.then else {
            self.draft.staying.push(lineage.path);
            return Ok(());
        };
        // Git's caches of its objects may name some that have been pruned since.
        let is_cache = !then.is_directory() && !layout::holds_objects(&lineage.path);
        if is_cache && (lineage.now.is_some() || !self.objects.is_wholly_restored()) {
            return Ok(());
        }
        // An object that the run wrote and then packed need not have been saved.
        if then.content.is_missing() && lineage.now.is_none() && !self.objects.is_wholly_restored()
        {
            return Ok(());
        }
        let difference = Difference::between(
            &lineage.path,
            lineage.then,
            lineage.now,
            &mut self.comparison.contents,
        )?;
        let is_wanted =
            |difference: &Difference| is_exact || difference.outcome != Outcome::Touched;
        self.draft.differences.extend(difference.filter(is_wanted));
        Ok(())
    }
}
