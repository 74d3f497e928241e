//! Tells build output from source, so that a list of changes can start with what people wrote.

use std::path::Path;

use reins_history::Difference;

use crate::RunDir;

const FOLDERS: &str = include_str!("../data/build-output.txt");

impl RunDir {
    /// Sorts into the workspace's source, files outside it, and build output.
    pub(crate) fn sort_source_first(&self, differences: &mut [Difference]) {
        differences.sort_by_cached_key(|difference| {
            let is_outside = !difference.path.starts_with(self.base());
            (self.is_build_output(difference), is_outside)
        });
    }

    /// Whether a changed file is in a folder of the workspace that usually holds build output.
    pub fn is_build_output(&self, difference: &Difference) -> bool {
        let is_output = |path: &Path| {
            let inner = path.strip_prefix(self.base()).ok();
            let folder =
                if difference.is_directory() { inner } else { inner.and_then(Path::parent) };
            folder.into_iter().flatten().any(|name| {
                reins_history::is_rebuildable_folder(name)
                    || FOLDERS.lines().any(|line| name == line)
            })
        };
        // Source that was moved among the output has gone from the source.
        is_output(&difference.path) && difference.renamed_from().is_none_or(is_output)
    }
}
