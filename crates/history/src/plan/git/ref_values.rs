//! Works out the value that undo gives a ref. Whether a value is in a file of its own or in
//! `packed-refs` makes no difference.
//!
//! A ref goes back to its old value, unless someone else has given it one since. Then it goes to
//! the last value that they gave it, so no commit of theirs ever leaves it.

use std::io;
use std::path::{Path, PathBuf};

use reins_git::refs::{STASH, Table, is_per_worktree, parse_packed};

use super::git_dir::{GitDirPlanner, Pin};
use crate::journal::State;
use crate::plan::authors::Edit;
use crate::plan::compare::Lineage;
use crate::plan::difference::is_damage;

const BUILT_ON: &str =
    "someone else, or a later prompt, has moved it since, and that work stays on it";
const PRUNED: &str = "the commit that it pointed to has been pruned";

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

/// `packed-refs`, through time.
pub struct Packed {
    pub lineage: Lineage,
    pub then: Table,
    /// Each edit's position, and the tables before and after it.
    edits: Vec<(usize, Table, Table)>,
    pub now: Table,
}

pub struct Ref {
    pub name: PathBuf,
    pub file: Lineage,
    pub then: Value,
    pub now: Value,
    /// What undo makes of it.
    pub target: Value,
    /// Why `target` still has some of the run's work.
    pub obstacle: Option<String>,
    /// Each value of someone else's that the run moved it from, and the value that they then built on.
    pub displaced: Vec<(Vec<u8>, Vec<u8>)>,
}

impl GitDirPlanner<'_, '_> {
    pub(super) fn read_packed(&mut self) -> io::Result<Packed> {
        let lineage = self.comparison.look(&self.common_dir.join("packed-refs"))?;
        let mut table = |state: Option<&State>| {
            self.read(state).map(|text| parse_packed(&text.unwrap_or_default()))
        };
        let mut edits = Vec::new();
        for edit in &lineage.edits {
            let found = table(edit.found.as_ref())?;
            // With the run's version unknown, every value counts as theirs.
            let base = table(edit.base.as_ref()).unwrap_or_default();
            edits.push((edit.position, base, found));
        }
        Ok(Packed {
            then: table(lineage.then.as_ref())?,
            now: table(lineage.now.as_ref())?,
            edits,
            lineage,
        })
    }

    pub(super) fn read_ref(&mut self, name: &Path, packed: &Packed) -> io::Result<Ref> {
        let folder = if is_per_worktree(name) { self.git_dir } else { self.common_dir };
        let file = self.comparison.look(&folder.join(name))?;
        let then = self.loose_value(file.then.as_ref())?.or(packed.then.get(name).cloned());
        let now = self.loose_value(file.now.as_ref())?.or(packed.now.get(name).cloned());

        let mut target = then.clone();
        let mut obstacle = None;
        let mut displaced = Vec::new();
        for (_, before, after) in self.moves_by_others(name, &file, packed, &then, &now)? {
            if before != target {
                obstacle = Some(BUILT_ON.to_owned());
                displaced.extend(target.zip(before));
            }
            target = after;
        }
        if target != now && target.as_ref().is_some_and(|value| !self.objects.contains_hex(value)) {
            target = now.clone();
            self.has_lost_commit |= name != Path::new(STASH);
            obstacle = Some(PRUNED.to_owned());
        } else if target == then || target.is_none() {
            obstacle = None;
        }
        if let Some(pin) = self.shared.pins.get(&file.path) {
            target = now.clone();
            obstacle = if let Pin::OnlyCopy(why) = pin { Some(why.clone()) } else { None };
        }
        Ok(Ref { name: name.to_owned(), file, then, now, target, obstacle, displaced })
    }

    /// Each time that someone else changed a ref's value: its position, and the two values.
    fn moves_by_others(
        &mut self,
        name: &Path,
        file: &Lineage,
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
