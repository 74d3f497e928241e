//! Notes what a ref meant when the run changed it. A new ref file may hide an older value in
//! `packed-refs`, and the index goes with whatever `HEAD` leads to. Someone else may change those
//! files later, and undo must then know what they held.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use reins_sys::LogError;
use rustix::fs::OFlags;

use super::checkpoints::Epoch;
use super::{Recorder, saving};
use crate::contents::{Digest, Priority};
use crate::disk::{self, Disk};
use crate::journal::Step;
use crate::repository;
use crate::state::{Content, State};

const MAX_REMEMBERED: usize = 10_000;

/// Each file as it was last journalled, and when.
#[derive(Default)]
pub struct Observations(HashMap<PathBuf, (Epoch, Option<State>)>);

impl Recorder {
    pub(super) fn observe_repositories(&self, steps: &[Step]) -> Vec<Step> {
        let git_dir = steps.last().and_then(|step| repository::git_dir_of_ref(step.path()));
        let Some(git_dir) = git_dir else { return Vec::new() };
        let common_dir = repository::common_dir(git_dir);
        let mut disk = Disk::default();
        let head = git_dir.join("HEAD");
        let branch = read(&mut disk, &head).and_then(|text| repository::symbolic_target(&text));
        let mut paths = vec![common_dir.join("packed-refs"), head];
        paths.extend(branch.map(|name| common_dir.join(name)));
        paths.retain(|path| steps.iter().all(|step| step.path() != path));
        let observe = |path: PathBuf| self.observe(&mut disk, path).log_error("observe a ref")?;
        paths.into_iter().filter_map(observe).collect()
    }

    /// `None` if the journal has the same already, since the last checkpoint.
    fn observe(&self, disk: &mut Disk, path: PathBuf) -> io::Result<Option<Step>> {
        let epoch = self.checkpoints.lock().epoch;
        let found = disk.find(&path)?;
        let is_too_odd = |metadata: &std::fs::Metadata| {
            !metadata.is_file() || metadata.len() > repository::MAX_FILE_SIZE
        };
        if found.as_ref().is_some_and(|found| is_too_odd(&found.metadata)) {
            return Ok(None);
        }
        let mut state = found.as_ref().map(|found| disk.state(found)).transpose()?;
        let stamp = |state: &Option<State>| {
            state.as_ref().map(|state| (state.identity(), state.changed, state.size))
        };
        let mut observations = self.observations.lock();
        match observations.0.get(&path) {
            Some((then, last)) if stamp(last) == stamp(&state) && *then == epoch => {
                return Ok(None);
            }
            Some((_, last)) if stamp(last) == stamp(&state) => state = last.clone(),
            _ => {
                if let (Some(found), Some(state)) = (&found, &mut state) {
                    let file = disk::reopen(&found.file, OFlags::RDONLY)?;
                    let bytes = saving::read_all(&file, &found.metadata)?;
                    let digest = Digest::of_bytes(&bytes);
                    state.content =
                        Content::Saved(self.saver.pack(&bytes, digest, Priority::Essential)?);
                }
            }
        }
        if observations.0.len() >= MAX_REMEMBERED {
            observations.0.clear();
        }
        let step = Step::Observe { path: path.as_path().into(), was: state.clone() };
        observations.0.insert(path, (epoch, state));
        Ok(Some(step))
    }
}

fn read(disk: &mut Disk, path: &Path) -> Option<Vec<u8>> {
    let found = disk.find(path).ok()??;
    if !found.metadata.is_file() || found.metadata.len() > saving::MAX_PACKED_SIZE {
        return None;
    }
    saving::read_all(&disk::reopen(&found.file, OFlags::RDONLY).ok()?, &found.metadata).ok()
}
