//! What the commits from before the run hold. A repository's refs are read just before the run
//! first changes it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use reins_git::commits::{Commits, Wanted};
use reins_git::{DOT_GIT, Repository};
use reins_policy::{Policy, Zone};
use reins_sys::Sha256;

use super::reach::Reach;

const MAX_CACHED: usize = 4_096;

#[derive(Default)]
pub struct OldCommits {
    /// By common git directory.
    repositories: RwLock<HashMap<PathBuf, Arc<Commits>>>,
    /// By the digest of the search.
    results: RwLock<HashMap<[u8; 32], bool>>,
}

impl OldCommits {
    pub fn read_refs_before_change(&self, reach: Reach<'_>, path: &Path) {
        // A bare repository's name ends as `.git` does.
        let bytes = path.as_os_str().as_bytes();
        let Some(at) = bytes.array_windows().position(|window| window == b".git/") else { return };
        let git_dir = Path::new(OsStr::from_bytes(&bytes[..at + DOT_GIT.len()]));
        if reach.policy.zone(git_dir) == Zone::Workspace {
            self.of_repository(reach, git_dir);
        }
    }

    fn of_repository(&self, reach: Reach<'_>, common_dir: &Path) -> Arc<Commits> {
        if let Some(commits) = self.repositories.read().get(common_dir) {
            return commits.clone();
        }
        let commits =
            Arc::new(Commits::from_refs(common_dir, &|file| reach.is_older_than_run(file)));
        let mut all = self.repositories.write();
        if all.len() >= MAX_CACHED {
            return commits;
        }
        all.entry(common_dir.to_owned()).or_insert(commits).clone()
    }

    /// Whether one of them has such a version of `path`.
    pub fn contain(&self, reach: Reach<'_>, path: &Path, wanted: Wanted<'_>) -> bool {
        if reach.policy.zone(path) != Zone::Workspace {
            return false;
        }
        let Some(top) = path.ancestors().skip(1).find(|above| above.join(DOT_GIT).exists()) else {
            return false;
        };
        // A folder that exists only in the run's stage may be a working tree, unseen from here.
        let staged = path.ancestors().skip(1).take_while(|above| !above.exists());
        [top].into_iter().chain(staged).any(|top| {
            let relative = path.strip_prefix(top).unwrap_or(path);
            let has_it = |common_dir: &PathBuf| self.search(reach, common_dir, relative, wanted);
            !relative.starts_with(DOT_GIT) && sources_of(reach.policy, top).iter().any(has_it)
        })
    }

    fn search(
        &self,
        reach: Reach<'_>,
        common_dir: &Path,
        relative: &Path,
        wanted: Wanted<'_>,
    ) -> bool {
        let key = Sha256::of(format!("{common_dir:?} {relative:?} {wanted:?}").as_bytes());
        if let Some(found) = self.results.read().get(&key) {
            return *found;
        }
        let Some(git) = reach.trusted_program("git") else { return false };
        let searched = self.of_repository(reach, common_dir).contain(&git, relative, wanted);
        let found = searched.unwrap_or_else(|error| {
            log::warn!("cannot search the commits of {}: {error}", common_dir.display());
            false
        });
        let mut results = self.results.write();
        if results.len() >= MAX_CACHED {
            results.clear();
        }
        results.insert(key, found);
        found
    }
}

/// The common directories whose commits a checkout at `top` may come from: its own, the
/// workspace's, and that of the user's repository which it was cloned from.
fn sources_of(policy: &Policy, top: &Path) -> Vec<PathBuf> {
    let own = Repository::at(top);
    let url = own.as_ref().and_then(|own| own.setting("remote.origin.url"));
    let origin =
        url.and_then(|url| Path::new(url.trim_start_matches("file://")).canonicalize().ok());
    let mut found = Vec::from_iter(own.map(|own| own.common_dir));
    found.extend(policy.repository().map(|repository| repository.common_dir.clone()));
    // An earlier run may have left any commit in a scratch folder.
    if let Some(origin) = origin
        && policy.zone(&origin) != Zone::Scratch
    {
        found.push(Repository::at(&origin).map_or(origin, |repository| repository.common_dir));
    }
    found.dedup();
    found
}
