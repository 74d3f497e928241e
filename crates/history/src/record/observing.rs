//! Notes what a ref meant when the run changed it. A new ref file may hide an older value in
//! `packed-refs`, and the index goes with whatever `HEAD` leads to. Someone else may change those
//! files later, and undo must then know what they held.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::layout::{common_dir, git_dir_of_ref};
use reins_git::refs::{STASH, symbolic_target};
use reins_sys::LogError;
use rustix::fs::OFlags;

use super::checkpoints::Epoch;
use crate::journal::{Content, Digest, State, Step};
use crate::saved::{self, ContentWriter, Disk, MAX_PACKED_SIZE, Priority, read_all};

const MAX_REMEMBERED: usize = 10_000;

/// Each file as it was last journalled, and when.
#[derive(Default)]
pub struct Observations(HashMap<PathBuf, (Epoch, Option<State>)>);

impl Observations {
    /// The observations that go before `steps` in the journal.
    pub fn before(&mut self, steps: &[Step], epoch: Epoch, writer: &ContentWriter) -> Vec<Step> {
        let git_dir = steps.last().and_then(|step| git_dir_of_ref(step.path()));
        let Some(git_dir) = git_dir else { return Vec::new() };
        let common_dir = common_dir(git_dir);
        let mut disk = Disk::default();
        let head = git_dir.join("HEAD");
        let branch = read(&mut disk, &head).and_then(|text| symbolic_target(&text));
        let mut paths = vec![common_dir.join("packed-refs"), head];
        paths.extend(branch.map(|name| common_dir.join(name)));
        // The run may be applying a stash, which someone could drop afterwards.
        paths.extend(Some(common_dir.join("logs").join(STASH)).filter(|log| log.exists()));
        paths.retain(|path| steps.iter().all(|step| step.path() != path));
        let observe =
            |path| self.observe(&mut disk, path, epoch, writer).log_error("observe a ref")?;
        paths.into_iter().filter_map(observe).collect()
    }

    /// `None` if the journal has the same already, since the last checkpoint.
    fn observe(
        &mut self,
        disk: &mut Disk,
        path: PathBuf,
        epoch: Epoch,
        writer: &ContentWriter,
    ) -> io::Result<Option<Step>> {
        let found = disk.find(&path)?;
        let is_too_odd = |metadata: &std::fs::Metadata| {
            !metadata.is_file() || metadata.len() > reins_git::MAX_FILE_SIZE
        };
        if found.as_ref().is_some_and(|found| is_too_odd(&found.metadata)) {
            return Ok(None);
        }
        let mut state = found.as_ref().map(|found| disk.state(found)).transpose()?;
        let stamp = |state: &Option<State>| {
            state.as_ref().map(|state| (state.identity(), state.changed, state.size))
        };
        match self.0.get(&path) {
            Some((then, last)) if stamp(last) == stamp(&state) && *then == epoch => {
                return Ok(None);
            }
            Some((_, last)) if stamp(last) == stamp(&state) => state = last.clone(),
            _ => {
                if let (Some(found), Some(state)) = (&found, &mut state) {
                    let file = saved::reopen(&found.file, OFlags::RDONLY)?;
                    let bytes = read_all(&file, &found.metadata)?;
                    let digest = Digest::of_bytes(&bytes);
                    state.content =
                        Content::Saved(writer.pack(&bytes, digest, Priority::Essential)?);
                }
            }
        }
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let step = Step::Observe { path: path.as_path().into(), was: state.clone() };
        self.0.insert(path, (epoch, state));
        Ok(Some(step))
    }
}

fn read(disk: &mut Disk, path: &Path) -> Option<Vec<u8>> {
    let found = disk.find(path).ok()??;
    if !found.metadata.is_file() || found.metadata.len() > MAX_PACKED_SIZE {
        return None;
    }
    read_all(&saved::reopen(&found.file, OFlags::RDONLY).ok()?, &found.metadata).ok()
}
