//! Measures how much the run's own files have grown, so that the disk guard blames nobody else.
//!
//! Writes are not trapped. Growth is a file's size now, less its size when the run opened it or
//! when the measurement last restarted.

use std::collections::{HashMap, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::{Action, Change};
use reins_supervisor::Tree;

use crate::guards::observer::{Observer, Performed};
use crate::support::{FileId, file_id};

/// Files that are closed by now are known from this many of the latest opens.
const MAX_SAMPLED: usize = 256;
const MAX_SIZES: usize = 20_000;

pub struct RecentWrites {
    tree: Arc<Tree>,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    /// The latest opens, newest first.
    sample: VecDeque<Open>,
    /// How many opens there have been, in the sample or not.
    count: u64,
    /// What each file occupied at first, by device and inode. A new file has no entry.
    initial_bytes: HashMap<FileId, u64>,
}

#[derive(Clone)]
struct Open {
    pid: i32,
    path: PathBuf,
    is_new: bool,
}

/// What the run has added to one filesystem.
#[derive(Default)]
pub struct Growth {
    pub bytes: u64,
    pub inodes: u64,
    /// The files that grew or are new, with the fastest growing first.
    pub files: Vec<GrownFile>,
}

pub struct GrownFile {
    pub pid: i32,
    pub path: PathBuf,
    pub bytes: u64,
}

impl RecentWrites {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, state: Mutex::default() }
    }

    /// Takes in the files that the command inherited, such as its redirected output.
    pub fn note_inherited(&self) {
        let files = Tree::files_open_for_writing(self.tree.command);
        let mut state = self.state.lock();
        for (_, metadata) in files {
            state.remember_size(&metadata);
        }
    }

    /// The growth of the files that `is_counted` picks, since the last measurement.
    pub fn measure(&self, is_counted: impl Fn(&Path, &Metadata) -> bool) -> Growth {
        let state = self.state.lock().clone();
        let mut growth = Growth::default();
        let mut sizes = HashMap::new();
        let mut grown_by = |metadata: &Metadata| {
            let is_first_sight = sizes.insert(file_id(metadata), occupied(metadata)).is_none();
            let initial = state.initial_bytes.get(&file_id(metadata)).copied().unwrap_or(0);
            if is_first_sight { occupied(metadata).saturating_sub(initial) } else { 0 }
        };

        for pid in self.tree.members() {
            for (path, metadata) in Tree::files_open_for_writing(pid) {
                let bytes = if is_counted(&path, &metadata) { grown_by(&metadata) } else { 0 };
                if bytes > 0 {
                    growth.bytes += bytes;
                    growth.files.push(GrownFile { pid, path, bytes });
                }
            }
        }

        // Each sampled open stands for this many.
        let weight = state.count.div_ceil(MAX_SAMPLED as u64);
        let root = PathBuf::from(format!("/proc/{}/root", self.tree.command));
        for Open { pid, path, is_new } in state.sample.iter().cloned() {
            let as_seen = root.join(path.strip_prefix("/").unwrap_or(&path));
            let Ok(metadata) = as_seen.symlink_metadata() else { continue };
            if !is_counted(&path, &metadata) {
                continue;
            }
            let bytes = grown_by(&metadata);
            growth.bytes += bytes * weight;
            growth.inodes += u64::from(is_new) * weight;
            if bytes > 0 || is_new {
                growth.files.push(GrownFile { pid, path, bytes });
            }
        }

        self.restart(sizes);
        growth.files.sort_by_key(|file| std::cmp::Reverse(file.bytes));
        growth
    }

    fn restart(&self, sizes: HashMap<FileId, u64>) {
        let mut state = self.state.lock();
        state.sample.clear();
        state.count = 0;
        state.initial_bytes.extend(sizes);
    }
}

impl Observer for RecentWrites {
    fn performed(&self, &Performed { action, affected, call, .. }: &Performed<'_>) {
        let Action::Write { path, change } = action else { return };
        if matches!(change, Change::Access | Change::Attributes) {
            return;
        }
        let mut state = self.state.lock();
        if let Some(file) = affected.changed() {
            state.remember_size(file.metadata());
        }
        state.count += 1;
        state.sample.truncate(MAX_SAMPLED - 1);
        let is_new = *change != Change::Content;
        state.sample.push_front(Open { pid: call.pid(), path: path.into(), is_new });
    }
}

impl State {
    fn remember_size(&mut self, metadata: &Metadata) {
        if self.initial_bytes.len() >= MAX_SIZES {
            // Forgetting a size overstates the file's growth by that much, so keep the large ones.
            let average = self.initial_bytes.values().sum::<u64>() / MAX_SIZES as u64;
            self.initial_bytes.retain(|_, bytes| *bytes > average * 2);
        }
        self.initial_bytes.entry(file_id(metadata)).or_insert(occupied(metadata));
    }
}

fn occupied(metadata: &Metadata) -> u64 {
    metadata.blocks() * 512
}
