//! What the search for secrets knows of other files than the one that is read. Each part is
//! gathered when it is first needed.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use reins_git::ObjectFormat;
use reins_git::index::{FileStamp, file_stamps};
use reins_sys::file::read_small;
use walkdir::WalkDir;

use super::stamp::Stamp;
use crate::decide::RunContext;
use crate::support::secret_files;

/// Until this many files have been asked about, looking into them costs less than reading the index.
const MIN_FILES_FOR_INDEX: usize = 200;
const MAX_NAMES_PER_PLACE: usize = 100;
const MAX_SEARCHED_NAMES: usize = 100_000;
/// A shorter content could be equal by chance.
const MIN_COPY_BYTES: usize = 12;

pub struct Inventory {
    run: Arc<RunContext>,
    began: SystemTime,
    files_asked_about: AtomicUsize,
    tracked: OnceLock<HashSet<FileStamp>>,
    /// The files that are guarded by their place or name, each with its size.
    guarded: OnceLock<Vec<(u64, PathBuf)>>,
    links_searched: Once,
}

impl Inventory {
    pub fn new(run: Arc<RunContext>) -> Self {
        Self {
            run,
            began: SystemTime::now(),
            files_asked_about: AtomicUsize::new(0),
            tracked: OnceLock::new(),
            guarded: OnceLock::new(),
            links_searched: Once::new(),
        }
    }

    /// Whether git's index from before the run has the file as it is.
    pub fn is_tracked(&self, stamp: &Stamp) -> bool {
        if self.tracked.get().is_none()
            && self.files_asked_about.fetch_add(1, Ordering::Relaxed) < MIN_FILES_FOR_INDEX
        {
            return false;
        }
        let changed = stamp.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let wanted =
            [stamp.identity.inode as u32, changed.as_secs() as u32, changed.subsec_nanos()];
        self.tracked.get_or_init(|| self.read_index().unwrap_or_default()).contains(&wanted)
    }

    fn read_index(&self) -> Option<HashSet<FileStamp>> {
        let repository = self.run.policy.repository()?;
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
        Some(file_stamps(&bytes, ObjectFormat::from_config(&settings))?.into_iter().collect())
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
