//! Makes builds notice a file whose content goes back, as they do after `git checkout`.

use std::path::Path;

use reins_git::Git;

use super::difference::{Difference, Outcome};
use crate::journal;
use crate::record::Rebuildable;

/// Gives the current time to the source files that a plan rewrites. Ignored files and build output
/// keep their old time, so that they do not look fresh.
pub fn give_new_times(differences: &mut [Difference], workspace: &Path) {
    let rebuildable = Rebuildable::new(Some(workspace));
    let is_rewritten = |difference: &&mut Difference| {
        difference.outcome == Outcome::Modified
            && difference.obstacle.is_none()
            && difference.path.starts_with(workspace)
            && !difference.is_gits_own()
            && !rebuildable.contains(&difference.path)
    };
    let rewritten = Vec::from_iter(differences.iter_mut().filter(is_rewritten));
    let paths = rewritten.iter().map(|difference| difference.path.as_path());
    let ignored = Git::installed().map(|git| git.ignored(paths)).unwrap_or_default();
    let sources = rewritten.into_iter().filter(|difference| !ignored.contains(&difference.path));
    let mut states = Vec::from_iter(sources.filter_map(|difference| difference.then.as_mut()));

    // They keep their order, since some of them may have been built from the others.
    states.sort_by_key(|state| state.modified);
    let now = journal::system_time(journal::now());
    for (rank, state) in states.into_iter().enumerate() {
        state.modified = journal::time_of(now + std::time::Duration::from_nanos(rank as u64));
    }
}
