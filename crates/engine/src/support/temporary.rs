//! Files and folders that last only as long as the run.

use std::path::PathBuf;

use reins_sys::LogError;

/// A file or folder that is removed when this is dropped, if it exists by then.
pub struct RemoveOnDrop(pub PathBuf);

impl RemoveOnDrop {
    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        let Ok(metadata) = self.0.symlink_metadata() else { return };
        let remove = if metadata.is_dir() { std::fs::remove_dir_all } else { std::fs::remove_file };
        remove(&self.0).log_error("remove a temporary file");
    }
}

/// A folder that is removed when this is dropped, unless the run has put something in it.
pub struct RemoveIfEmpty(pub PathBuf);

impl Drop for RemoveIfEmpty {
    fn drop(&mut self) {
        std::fs::remove_dir(&self.0).log_error("remove a folder that was made for the run");
    }
}
