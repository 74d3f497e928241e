//! The state of one undo or apply, and which names it has had to leave.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::report::Report;
use crate::journal::Identity;
use crate::plan::{Difference, RefMove};
use crate::record::Recorder;
use crate::saved::{ContentReader, Disk};

pub struct Restorer<'a> {
    pub recorder: &'a Recorder,
    pub contents: ContentReader,
    /// For each file that had several names, one of them that leads to it.
    pub anchors: HashMap<Identity, PathBuf>,
    /// The files that may be moved back rather than copied: their names in the plan, and now.
    pub movable: HashMap<PathBuf, PathBuf>,
    /// Names in the plan whose files have been moved or removed.
    pub vacated: HashSet<PathBuf>,
    /// Saved files that were moved back into the tree for want of room, and where they went.
    pub returned: HashMap<String, PathBuf>,
    /// Each file that was made anew: its old identity, and its new one.
    pub new_inodes: Vec<(Identity, Identity)>,
    pub skipped: HashSet<PathBuf>,
    pub report: Report,
}

impl<'a> Restorer<'a> {
    pub fn new(
        recorder: &'a Recorder,
        mut contents: ContentReader,
        anchors: HashMap<Identity, PathBuf>,
    ) -> Self {
        contents.disk = Disk::for_writing();
        Self {
            recorder,
            contents,
            anchors,
            movable: HashMap::new(),
            vacated: HashSet::new(),
            returned: HashMap::new(),
            new_inodes: Vec::new(),
            skipped: HashSet::new(),
            report: Report::default(),
        }
    }

    /// Leaves whatever is known beforehand to be impossible.
    pub fn leave_impossible(&mut self, differences: &[Difference], is_live: bool) {
        self.leave_unready_repositories(differences, is_live);
        for difference in differences {
            if let Some(why) = &difference.obstacle {
                self.leave(&difference.path, why.clone());
            } else if difference.is_rebuildable() {
                self.skipped.insert(difference.path.clone());
                self.report.to_rebuild.push(difference.path.clone());
            } else if difference.is_lost() {
                self.leave(&difference.path, "its old content was not saved".into());
            }
        }
    }

    pub fn will_try(&self, difference: &Difference) -> bool {
        !self.skipped.contains(&difference.path)
    }

    pub fn leave(&mut self, path: &Path, why: String) {
        if self.skipped.insert(path.to_owned()) {
            self.report.left.push((path.to_owned(), why));
        }
    }

    /// Reports those of the planned differences and moves that were carried out.
    pub fn finish(mut self, mut differences: Vec<Difference>, mut refs: Vec<RefMove>) -> Report {
        differences.retain(|difference| self.will_try(difference));
        for difference in &differences {
            self.report
                .left
                .extend(difference.remark.clone().map(|why| (difference.path.clone(), why)));
        }
        refs.retain(|moved| {
            let file = moved.git_dir.join(&moved.name);
            !self
                .report
                .left
                .iter()
                .any(|(left, _)| self.skipped.contains(left) && file.starts_with(left))
        });
        Report { restored: differences, refs, ..self.report }
    }
}
