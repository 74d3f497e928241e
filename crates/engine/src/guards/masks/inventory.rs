//! What the search for secrets knows of other files than the one that is read. Each part is
//! gathered when it is first needed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use reins_git::index::{FileStamp, file_stamps};
use reins_git::layout::work_tree_of;
use reins_git::{ObjectFormat, Repository};
use reins_sys::file::read_small;
use walkdir::WalkDir;

use super::stamp::Stamp;
use crate::decide::RunContext;
use crate::support::secret_files;

/// Looking into this many files costs about as much as reading an index.
const FILES_PER_INDEX: usize = 50;
const MAX_NAMES_PER_PLACE: usize = 100;
const MAX_SEARCHED_NAMES: usize = 100_000;
/// A shorter content could be equal by chance.
const MIN_COPY_BYTES: usize = 12;

pub struct Inventory {
    run: Arc<RunContext>,
    began: SystemTime,
    unknown_files: AtomicUsize,
    /// The working trees whose indexes have been read, and the files in those.
    work_trees: Mutex<HashSet<PathBuf>>,
    tracked: RwLock<HashSet<FileStamp>>,
    /// The files that are guarded by their place or name, each with its size.
    guarded: OnceLock<Vec<(u64, PathBuf)>>,
    links_searched: Once,
}

impl Inventory {
    pub fn new(run: Arc<RunContext>) -> Self {
        Self {
            run,
            began: SystemTime::now(),
            unknown_files: AtomicUsize::new(0),
            work_trees: Mutex::default(),
            tracked: RwLock::default(),
            guarded: OnceLock::new(),
            links_searched: Once::new(),
        }
    }

    /// Whether the index of its repository, from before the run, is known to have the file as it is.
    pub fn is_tracked(&self, path: &Path, stamp: &Stamp) -> bool {
        let changed = stamp.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let wanted =
            [stamp.identity.inode as u32, changed.as_secs() as u32, changed.subsec_nanos()];
        if self.tracked.read().contains(&wanted) {
            return true;
        }
        let unknown_files = self.unknown_files.fetch_add(1, Ordering::Relaxed) + 1;
        if unknown_files.is_multiple_of(FILES_PER_INDEX)
            && let Some(top) = work_tree_of(path)
            && self.work_trees.lock().insert(top.to_owned())
            && let Some(stamps) = self.read_index(top)
        {
            self.tracked.write().extend(stamps);
        }
        false
    }

    fn read_index(&self, top: &Path) -> Option<Vec<FileStamp>> {
        let repository = Repository::at(top)?;
        let path = repository.git_dir.join("index");
        let bytes = read_small(&path, reins_git::MAX_FILE_SIZE as usize).ok()?;
        let metadata = path.metadata().ok()?;
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        if SystemTime::UNIX_EPOCH + changed >= self.began {
            return None;
        }
        let settings =
            read_small(&repository.common_dir.join("config"), reins_git::MAX_FILE_SIZE as usize)
                .ok()?;
        file_stamps(&bytes, ObjectFormat::from_config(&settings))
    }

    /// A guarded file that has this very content.
    pub fn original_of(&self, content: &[u8]) -> Option<PathBuf> {
        if content.len() < MIN_COPY_BYTES {
            return None;
        }
        let guarded = self.guarded.get_or_init(|| self.find_guarded());
        let mut same_size = guarded.iter().filter(|(size, _)| *size == content.len() as u64);
        let (_, original) = same_size.find(|(_, path)| {
            read_small(path, content.len()).is_ok_and(|bytes| bytes == content)
        })?;
        Some(original.clone())
    }

    /// Those directly in a store of the user's, or at the top of the workspace.
    fn find_guarded(&self) -> Vec<(u64, PathBuf)> {
        let policy = &self.run.policy;
        let stores = policy
            .read_guarded_places()
            .into_iter()
            .filter(|place| place.starts_with(&policy.places.home));
        let mut guarded = Vec::new();
        for place in stores.chain(policy.settings.workspace.as_deref()) {
            for entry in
                WalkDir::new(place).max_depth(1).into_iter().flatten().take(MAX_NAMES_PER_PLACE)
            {
                if policy.is_named_like_secret(entry.path())
                    && let Ok(metadata) = entry.path().metadata()
                    && metadata.is_file()
                {
                    guarded.push((metadata.len(), entry.into_path()));
                }
            }
        }
        guarded
    }

    /// Tells the policy of every symlink in the workspace that is named like a secret file.
    pub fn find_secret_links(&self) {
        self.links_searched.call_once(|| {
            secret_files::find_in_workspace(&self.run.policy, MAX_SEARCHED_NAMES, |_| false);
        });
    }
}
