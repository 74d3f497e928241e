//! Plans an apply. A real file that changed after the stage began is a conflict, unless an earlier
//! apply or undo changed it, or git has merely repacked it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::folder::Stage;
use super::git;
use crate::journal::{Digest, Entry, Identity, SessionKind, State};
use crate::plan::{
    Authors, Difference, Expected, History, Location, is_within, pair_renames,
    with_whole_repositories,
};
use crate::record::is_temporary;
use crate::saved::ContentReader;

impl Stage {
    /// What an apply of `paths`, or of everything, has to do. `history` is the run's.
    pub fn plan(&self, paths: &[PathBuf], history: &History) -> io::Result<Vec<Difference>> {
        let paths = with_whole_repositories(self.with_new_names(paths)?);
        let mut differences = self.differences(&paths)?;
        differences.retain(|difference| !is_temporary(&difference.path));
        self.excuse_own_work(&mut differences, history)?;
        for folder in &self.notes.earlier_histories {
            let location =
                Location { folder: folder.clone(), log: None, ..history.location.clone() };
            self.excuse_own_work(&mut differences, &History::open(&location)?)?;
        }
        let mut contents = history.contents();
        git::excuse_unmoved_refs(self, &mut differences, &mut contents)?;
        git::reconcile(self, &mut differences, &mut contents);
        Ok(differences)
    }

    /// Makes a plan with conflicts fit to be forced. Other people's files are overwritten, after
    /// being saved, but their commits stay on their branches.
    pub fn force(plan: &mut Vec<Difference>) {
        git::spare_moved_refs(plan);
    }

    /// Adds the names that files at these paths were moved to. Half a move would only remove a file.
    fn with_new_names(&self, paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
        let mut whole = paths.to_vec();
        if paths.is_empty() {
            return Ok(whole);
        }
        let mut all = self.differences(&[])?;
        pair_renames(&self.folder, &mut all)?;
        for file in all {
            let is_moved_away = file.renamed_from().is_some_and(|from| is_within(from, paths));
            if is_moved_away && !is_within(&file.path, paths) {
                whole.push(file.path);
            }
        }
        Ok(whole)
    }

    fn excuse_own_work(&self, differences: &mut [Difference], history: &History) -> io::Result<()> {
        let entries = history.read_all()?.entries;
        let mut own = OwnWork {
            stage: self,
            history,
            authors: Authors::new(entries.iter().map(|(position, entry)| (*position, entry))),
            folders: HashSet::new(),
            inodes: HashSet::new(),
            edits: HashSet::new(),
            contents: history.contents(),
        };
        let mut written = HashSet::new();
        for (_, entry) in entries.iter().chain(&history.unperformed) {
            if let Entry::Written { state, .. } = entry {
                written.extend(state.content.digest());
            }
            let Entry::Change { step, .. } = entry else { continue };
            own.folders.extend(step.path().ancestors());
            own.inodes.extend(step.was().map(State::identity));
            let newer = step.was().filter(|was| was.modified > self.began);
            own.edits.extend(
                newer.and_then(|was| was.content.digest()).filter(|d| !written.contains(d)),
            );
        }
        for difference in differences.iter_mut().filter(|difference| difference.is_conflict) {
            difference.is_conflict = !own.explains(&difference.path, difference.then.as_ref())?;
        }
        Ok(())
    }
}

/// What applies and undos have done to the real tree.
struct OwnWork<'a> {
    stage: &'a Stage,
    history: &'a History,
    authors: Authors<'a>,
    /// Each name that they changed, and the folders above it.
    folders: HashSet<&'a Path>,
    /// The files that they changed. Removing one name of a file changes the `ctime` of the others.
    inodes: HashSet<Identity>,
    /// The contents that they overwrote, though someone had written those after the stage began.
    edits: HashSet<Digest>,
    contents: ContentReader,
}

impl OwnWork<'_> {
    fn explains(&mut self, path: &Path, real: Option<&State>) -> io::Result<bool> {
        let expected = self.authors.expected(path);
        let Some(real) = real else { return Ok(expected == Expected::Absent) };
        if real.is_directory() {
            return Ok(self.folders.contains(path));
        }
        let is_old = real.modified <= self.stage.began;
        let version = match expected {
            Expected::Written(index) => Some(self.authors.version(index)),
            _ => self.authors.version_of_inode(real),
        };
        let Some(version) = version else {
            return Ok(is_old
                && (expected == Expected::Inherited || self.inodes.contains(&real.identity())));
        };
        let Some(session) = self.history.journal.timeline.session_at(version.position) else {
            return Ok(false);
        };
        let Some(written) = version.state else {
            // It was killed while it rewrote the file.
            return Ok(!session.is_complete());
        };
        // An undo may have put back someone's edit that a forced apply overwrote.
        let is_edit = session.request.kind == SessionKind::Undo
            && written.content.digest().is_some_and(|digest| self.edits.contains(&digest));
        Ok(!is_edit && self.contents.are_same(written, real)?)
    }
}
