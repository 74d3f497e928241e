//! The order in which names are changed, so that each step finds its place ready.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use reins_git::layout::looks_like_object;

use super::files;
use super::restorer::Restorer;
use crate::journal::State;
use crate::plan::{Difference, Outcome};

impl Restorer<'_> {
    pub(super) fn change_tree(&mut self, differences: &[Difference]) {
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
            files.partition(|difference| looks_like_object(&difference.path));
        self.each(objects.iter().copied(), Self::put_file);
        self.leave_repositories_that_failed(&objects, differences);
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
}
