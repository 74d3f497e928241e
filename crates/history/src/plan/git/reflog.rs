//! Reflogs in a repository that someone else has used too. They are added to, never rewound. The
//! exception is the stash, whose log is the list of its entries.

use std::io;
use std::path::Path;

use reins_git::reflog::{Line, format, parse};
use reins_git::refs::STASH;

use super::git_dir::GitDirPlanner;
use super::ref_values::{Ref, Value};
use crate::journal::{self, State};
use crate::plan::compare::Lineage;

impl GitDirPlanner<'_, '_> {
    /// Whether restoring these logs would name only objects that exist.
    pub(super) fn logs_are_sound(&mut self, logs: &[Lineage]) -> io::Result<bool> {
        for lineage in logs {
            let then = self.read(lineage.then.as_ref())?.unwrap_or_default();
            let now = self.read(lineage.now.as_ref())?.unwrap_or_default();
            if !now.starts_with(&then) && !parse(&then).iter().all(|line| self.is_sound(line)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a branch's log shows that `old` is an ancestor of `new`.
    pub(super) fn only_gained_commits(
        &mut self,
        branch: &Path,
        old: &[u8],
        new: &[u8],
    ) -> io::Result<bool> {
        let log = self.comparison.look(&self.common_dir.join("logs").join(branch))?;
        let lines = self.lines(log.now.as_ref())?;
        let up_to_new = lines.iter().rev().skip_while(|line| line.new != new);
        Ok(up_to_new.take_while(|line| line.drops_no_commit()).any(|line| line.old == old))
    }

    /// Brings a ref's log in line with the value that undo gives the ref.
    pub(super) fn plan_log(&mut self, reference: &Ref) -> io::Result<()> {
        let depth = reference.name.iter().count();
        let git_dir = reference.file.path.ancestors().nth(depth).unwrap_or(self.git_dir);
        let log = self.comparison.look(&git_dir.join("logs").join(&reference.name))?;
        if log.now.as_ref().is_some_and(State::is_directory) {
            return Ok(());
        }
        let Some(target) = &reference.target else {
            self.write(&log, None);
            return Ok(());
        };
        let Some(now) = &reference.now else {
            let mut lines = self.lines(log.then.as_ref()).unwrap_or_default();
            lines.retain(|line| self.is_sound(line));
            if !lines.is_empty() {
                self.write(&log, Some(format(&lines)));
            }
            return Ok(());
        };
        let is_direct = |value: &[u8]| value.iter().all(u8::is_ascii_hexdigit);
        if let Some(mut text) = self.read(log.now.as_ref())?
            && is_direct(now)
            && is_direct(target)
        {
            let line = Line::by_reins(now.clone(), target.clone(), journal::now().0, "reins undo");
            text.extend(format(&[line]));
            self.write(&log, Some(text));
        }
        Ok(())
    }

    /// The stash entries that stay, and those of the run's that undo would drop.
    pub(super) fn sort_stashes(&mut self) -> io::Result<(Vec<Line>, Vec<Line>)> {
        let log = self.comparison.look(&self.git_dir.join("logs").join(STASH))?;
        let staying = self.stashes_after_undo(&log)?;
        let mut dropped = self.lines(log.now.as_ref())?;
        dropped.retain(|entry| !entry.is_in(&staying));
        Ok((staying, dropped))
    }

    /// Those from then, with what others have pushed and dropped since.
    fn stashes_after_undo(&mut self, log: &Lineage) -> io::Result<Vec<Line>> {
        let mut entries = self.lines(log.then.as_ref())?;
        for edit in &log.edits {
            // With the run's version unknown, every entry counts as theirs.
            let before = self.lines(edit.base.as_ref()).unwrap_or_default();
            let after = self.lines(edit.found.as_ref())?;
            entries.retain(|entry| entry.is_in(&after) || !entry.is_in(&before));
            for entry in after {
                if !entry.is_in(&before) && !entry.is_in(&entries) {
                    entries.push(entry);
                }
            }
        }
        Ok(entries)
    }

    /// Plans the stash's entries, with the `kept` ones of the run's. Returns the value for its ref.
    pub(super) fn plan_stash(&mut self, log: &Path, kept: &[Line]) -> io::Result<Value> {
        let log = self.comparison.look(log)?;
        let present = self.lines(log.now.as_ref())?;
        let mut entries = self.stashes_after_undo(&log)?;
        for entry in kept {
            let newer =
                &present[present.iter().take_while(|own| !own.is_same_entry(entry)).count()..];
            let place = entries.iter().position(|other| other.is_in(newer));
            entries.insert(place.unwrap_or(entries.len()), entry.clone());
        }
        let count = entries.len();
        entries.retain(|entry| self.objects.contains_hex(&entry.new));
        let is_unchanged = entries.len() == present.len()
            && entries.iter().zip(&present).all(|(entry, other)| entry.is_same_entry(other));

        let mut previous = vec![b'0'; 2 * self.objects.format.id_length()];
        for entry in &mut entries {
            entry.old = std::mem::replace(&mut previous, entry.new.clone());
        }
        if !is_unchanged {
            self.write(&log, Some(format(&entries)).filter(|text| !text.is_empty()));
        }
        if entries.len() < count {
            let why = "an entry that the run dropped has been pruned";
            self.remarks.push((log.path, why.into()));
        }
        Ok(entries.pop().map(|entry| entry.new))
    }

    fn lines(&mut self, state: Option<&State>) -> io::Result<Vec<Line>> {
        Ok(parse(&self.read(state)?.unwrap_or_default()))
    }

    fn is_sound(&self, line: &Line) -> bool {
        self.objects.contains_hex(&line.old) && self.objects.contains_hex(&line.new)
    }
}
