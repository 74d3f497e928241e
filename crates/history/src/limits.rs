//! Keeps an undo from bringing back what an earlier one took back. Playing the journal backwards
//! past that earlier undo would restore the work from before the chosen moment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::journal::{BY_REINS, Entry, Step};
use crate::past::{Node, Past};
use crate::timeline::{StandingUndo, Target};

/// How far back the tree may go, and each name.
pub struct Limits {
    /// The first position to rewind.
    pub earliest: usize,
    /// Where each undo of some paths ended, with the names that it changed. Oldest first.
    pending: Vec<(usize, BTreeSet<PathBuf>)>,
    /// Those names, as the latest such undo left them.
    held: BTreeMap<PathBuf, Node>,
}

impl Limits {
    /// For going back to `position`, which `target` stands for.
    pub fn new(entries: &[Entry], undos: &[StandingUndo], position: usize, target: Target) -> Self {
        let mut limits = Self { earliest: position, pending: Vec::new(), held: BTreeMap::new() };
        let is_step = matches!(target, Target::BeforeLastCommand | Target::BeforeLastPrompt);
        if !is_step && !matches!(target, Target::After(_)) {
            return limits;
        }
        let went_further =
            |undo: &&StandingUndo| undo.session.back_to < position && position < undo.entries.start;
        for undo in undos.iter().filter(went_further) {
            if undo.session.has_paths {
                let mut names = names_changed(&entries[undo.entries.clone()]);
                add_earlier_names(&mut names, &entries[position..undo.entries.start]);
                limits.pending.push((undo.entries.end, names));
            } else if is_step && undo.ending.is_some() {
                // A record, in contrast, names a state of the tree, and so can be gone forward to.
                limits.earliest = undo.entries.end;
            }
        }
        limits
    }

    /// To be called before the entry at `position` is rewound.
    pub fn reach(&mut self, position: usize, past: &Past) {
        while let Some((_, names)) = self.pending.pop_if(|(end, _)| position < *end) {
            for name in names {
                self.held.entry(name).or_insert_with_key(|name| past.node(name).without_children());
            }
        }
    }

    /// To be called once all is rewound.
    pub fn apply(self, past: &mut Past) {
        for (name, node) in self.held {
            past.set(&name, node);
        }
    }
}

fn names_changed(session: &[Entry]) -> BTreeSet<PathBuf> {
    let mut names = BTreeSet::new();
    for entry in session {
        if let Entry::Change { seq: BY_REINS, step } = entry {
            names.extend(step.changed_paths().into_iter().map(PathBuf::from));
        }
    }
    names
}

/// Adds the names that the same files had during `entries`.
fn add_earlier_names(names: &mut BTreeSet<PathBuf>, entries: &[Entry]) {
    for entry in entries.iter().rev() {
        let Entry::Change { step: Step::Rename { from, to, .. }, .. } = entry else { continue };
        let at_or_after = names.range(to.path().to_owned()..);
        let moved = at_or_after.map_while(|name| name.strip_prefix(to.path()).ok());
        let earlier = Vec::from_iter(moved.map(|inner| from.path().iter().chain(inner).collect()));
        names.extend::<Vec<PathBuf>>(earlier);
    }
}
