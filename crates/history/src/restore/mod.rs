//! Carries out a plan. Every step is journalled before its effect, like a run's, and each file is
//! replaced by a rename. So the work can be interrupted, repeated and undone.

mod files;
mod metadata;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use reins_sys::LogError;

use crate::contents::Contents;
use crate::difference::{Difference, Outcome};
use crate::disk::Disk;
use crate::journal::{self, BY_REINS, Ending, Entry, Session};
use crate::plan::Plan;
use crate::state::{self, Identity, State};
use crate::{Recorder, repository};

/// A file has this name, in the folder that it is for, until it is complete.
const TEMPORARY_NAME: &str = ".reins-unfinished";
/// A file that is to move back waits under such a name while its present one is given to another.
const PARKED_PREFIX: &str = ".reins-parked-";

/// What an undo or an apply did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The names that were changed as planned.
    pub restored: Vec<Difference>,
    /// The names that were not, and why.
    pub left: Vec<(PathBuf, String)>,
    /// Build output that was not saved, and so has to be built again.
    pub to_rebuild: Vec<PathBuf>,
    /// Large files of the run's that were not saved, for want of room. A redo will lack them.
    pub discarded: Vec<PathBuf>,
    /// Other things to tell the person, as sentences.
    pub notes: Vec<String>,
    /// Sentences about the damaged parts of the journal.
    pub damage: Vec<String>,
}

pub struct Restorer<'a> {
    recorder: &'a Recorder,
    contents: Contents,
    /// `None` if there is nothing to do but report.
    session: Option<Session>,
    /// The lines that go before the session's first.
    pub opening: Vec<Entry>,
    anchors: HashMap<Identity, PathBuf>,
    /// The files that may be moved back rather than copied: their names in the plan, and now.
    movable: HashMap<PathBuf, PathBuf>,
    /// Names in the plan whose files have been moved or removed.
    vacated: HashSet<PathBuf>,
    /// Saved files that were moved back into the tree for want of room, and where they went.
    returned: HashMap<String, PathBuf>,
    skipped: HashSet<PathBuf>,
    report: Report,
}

impl<'a> Restorer<'a> {
    pub fn new(recorder: &'a Recorder, contents: Contents, session: Option<Session>) -> Self {
        Self {
            recorder,
            contents,
            session,
            opening: Vec::new(),
            anchors: HashMap::new(),
            movable: HashMap::new(),
            vacated: HashSet::new(),
            returned: HashMap::new(),
            skipped: HashSet::new(),
            report: Report::default(),
        }
    }

    pub fn carry_out(mut self, plan: Plan) -> io::Result<Report> {
        let Plan { mut differences, anchors } = plan;
        self.anchors = anchors;
        for difference in &differences {
            if let Some(why) = &difference.obstacle {
                self.leave(&difference.path, why.clone());
            } else if difference.is_rebuildable() {
                self.skipped.insert(difference.path.clone());
                self.report.to_rebuild.push(difference.path.clone());
            } else if difference.is_lost() {
                self.leave(&difference.path, "its old content was not saved".into());
            }
        }
        let has_work = differences.len() > self.skipped.len();
        let is_step = self.session.is_some_and(|session| session.back_to > 0);
        if let Some(session) = self.session.filter(|_| has_work || is_step) {
            let opening = std::mem::take(&mut self.opening);
            self.recorder.write(opening.into_iter().chain([Entry::Session(session)]))?;
            self.change_tree(&differences);
            let is_complete = self.report.left.is_empty();
            let ending = Some(if is_complete { Ending::Complete } else { Ending::Partial });
            self.recorder.write([Entry::Settled { time: state::now(), ending }])?;
        }
        differences.retain(|difference| !self.skipped.contains(&difference.path));
        for difference in &differences {
            self.report
                .left
                .extend(difference.remark.clone().map(|why| (difference.path.clone(), why)));
        }
        self.report.restored = differences;
        Ok(self.report)
    }

    fn change_tree(&mut self, differences: &[Difference]) {
        let is_directory = |state: &Option<State>| state.as_ref().is_some_and(State::is_directory);
        // A rename cannot replace a folder with a file, nor a file with a folder.
        let clashes = differences.iter().filter(|difference| {
            difference.outcome == Outcome::Modified
                && is_directory(&difference.then) != is_directory(&difference.now)
                && !self.skipped.contains(&difference.path)
        });
        let clashes: HashSet<_> = clashes.map(|difference| difference.path.as_path()).collect();
        let outermost_clash = |difference: &Difference| {
            let clash = difference.path.ancestors().filter(|path| clashes.contains(path)).last();
            clash.map(Path::to_owned)
        };
        let is_in_clash = |difference: &&Difference| {
            !clashes.is_empty() && difference.now.is_some() && outermost_clash(difference).is_some()
        };

        let sources: HashSet<_> = differences.iter().filter_map(Difference::source).collect();
        let is_leaving = |difference: &&Difference| {
            sources.contains(&*difference.path) && !files::is_done_in_place(difference)
        };
        self.each(differences.iter().filter(is_leaving), |restorer, difference| {
            let beside = outermost_clash(difference);
            let beside = beside.or(difference.then.as_ref().map(|_| difference.path.clone()));
            restorer.make_movable(difference, beside.as_deref())
        });
        self.each(differences.iter().rev().filter(is_in_clash), Self::remove);

        let directories = differences.iter().filter(|difference| is_directory(&difference.then));
        self.each(directories.clone(), Self::make_directory);
        let files = differences.iter().filter(|d| d.then.is_some() && !is_directory(&d.then));
        let (objects, others): (Vec<_>, Vec<_>) =
            files.partition(|difference| repository::looks_like_object(&difference.path));
        self.each(objects.iter().copied(), Self::put_file);
        self.spare_repositories_without(&objects, differences);
        self.each(others.into_iter(), Self::put_file);

        for difference in differences {
            if let Some(source) = difference.source()
                && self.skipped.contains(&difference.path)
                && let Some(name) = self.movable.get(source).cloned()
            {
                self.leave(&name, "it could not be moved back".into());
            }
        }
        let added = differences.iter().rev().filter(|difference| difference.then.is_none());
        self.each(added, Self::remove);
        self.each(directories.rev(), Self::finish_directory);
    }

    /// No ref or index may come to name an object that could not be put back.
    fn spare_repositories_without(&mut self, objects: &[&Difference], differences: &[Difference]) {
        let failed = objects.iter().filter(|object| self.skipped.contains(&object.path));
        let git_dirs: HashSet<_> =
            failed.filter_map(|o| repository::git_dir_of_object(&o.path)).collect();
        for git_dir in git_dirs {
            self.leave(git_dir, "some of its objects could not be restored".into());
            let inside =
                differences.iter().filter(|difference| difference.path.starts_with(git_dir));
            self.skipped.extend(inside.map(|difference| difference.path.clone()));
        }
    }

    fn each<'d>(
        &mut self,
        differences: impl Iterator<Item = &'d Difference>,
        mut act: impl FnMut(&mut Self, &Difference) -> io::Result<()>,
    ) {
        for difference in differences {
            if !self.skipped.contains(&difference.path)
                && let Err(error) = act(self, difference)
            {
                self.leave(&difference.path, error.to_string());
            }
        }
    }

    fn leave(&mut self, path: &Path, why: String) {
        if self.skipped.insert(path.to_owned()) {
            self.report.left.push((path.to_owned(), why));
        }
    }
}

pub fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name == TEMPORARY_NAME || name.as_encoded_bytes().starts_with(PARKED_PREFIX.as_bytes())
}

/// Removes the unfinished file of a step that was never carried out.
pub fn remove_temporary_of(entry: &Entry) {
    let Entry::Change { seq: BY_REINS, step } = entry else { return };
    let path = step.path().with_file_name(TEMPORARY_NAME);
    if let Ok(Some((directory, name))) = Disk::unlocking().place(&path) {
        rustix::fs::unlinkat(directory, name, rustix::fs::AtFlags::empty())
            .log_error("remove an unfinished file");
    }
}

/// Skips the last steps of a session that was killed, if it never carried them out. Returns how
/// many there were.
pub fn clean_up_interrupted(entries: &mut [Entry]) -> usize {
    let positions = journal::unperformed_steps(entries);
    for position in &positions {
        remove_temporary_of(&std::mem::replace(&mut entries[*position], Entry::Skipped));
    }
    positions.len()
}
