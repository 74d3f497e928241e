//! Follows a tree that something outside the supervisor can change, such as a container. All of it
//! is saved beforehand, and the difference is journalled afterwards.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use reins_model::canonical;
use reins_sys::LogError;
use rustix::fs::{FileType, OFlags};
use walkdir::WalkDir;

use super::mutation::{Mutation, Prepared};
use super::recorder::Recorder;
use crate::journal::{Bytes, Content, Digest, Identity, State, Step, create_folder, identity_of};
use crate::saved::{self, ContentReader, Disk};

/// In the history's folder, so that the difference can be found even after a kill. Each line has a
/// path and its state, and the last line for a path counts. The number is the format's version.
const FILE: &str = "snapshot-1.jsonl";
/// No more build output than this is saved, since it can be made again.
const MAX_BUILD_OUTPUT_BYTES: u64 = 64 << 20;

/// What is known to be in some trees, with each content saved.
#[derive(Default)]
pub struct Snapshot {
    /// By path. Comparing the bytes is many times quicker than comparing the names.
    files: BTreeMap<OsString, State>,
    /// The files that another user owned when they were first saved.
    others: HashSet<Identity>,
    build_output_bytes: u64,
    /// Not yet in [`FILE`].
    unwritten: Vec<PathBuf>,
}

/// How a tree differs from its snapshot.
#[derive(Default)]
pub struct TreeChanges {
    /// In the order in which they can be journalled.
    pub changes: Vec<TreeChange>,
    /// The topmost names that another user has come to own, each with that user's id.
    pub taken: Vec<(PathBuf, u32)>,
}

/// What has happened to one name.
pub struct TreeChange {
    /// The name.
    pub path: PathBuf,
    /// What has happened.
    pub kind: TreeChangeKind,
    /// For a new folder, all that is in it but folders.
    pub beneath: Vec<PathBuf>,
    /// Whether it may be a person's work, which only a forced undo takes back. True at first.
    pub is_uncertain: bool,
}

/// What can happen to a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeChangeKind {
    /// It is new.
    Created,
    /// It is another file now.
    Replaced,
    /// Its content has changed in place.
    Modified,
    /// Only its mode has changed.
    Access,
    /// Only its times or its owner have, which is not journalled.
    Touched,
    /// It is gone.
    Deleted,
}

impl Snapshot {
    /// The topmost name, at or above `path` and beneath `top`, whose folder is known.
    pub fn topmost_new<'a>(&self, top: &Path, path: &'a Path) -> &'a Path {
        let unknown = path.ancestors().take_while(|name| *name != top && self.get(name).is_none());
        unknown.last().unwrap_or(path)
    }

    fn get(&self, path: &Path) -> Option<&State> {
        self.files.get(path.as_os_str())
    }

    /// `top` and all beneath it, each folder before what is in it.
    fn beneath<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a Path, &'a State)> {
        let inside = self.files.range(top.join("").into_os_string()..);
        let known = self.files.get_key_value(top.as_os_str()).into_iter().chain(inside);
        let known = known.map(|(path, state)| (Path::new(path), state));
        known.take_while(move |(path, _)| canonical::is_within(path, top))
    }

    fn set(&mut self, path: PathBuf, state: Option<State>) {
        match state {
            Some(state) => self.files.insert(path.clone().into(), state),
            None => self.files.remove(path.as_os_str()),
        };
        self.unwritten.push(path);
    }

    /// Compares `top`, and all beneath it but what `is_skipped`, with what is known.
    pub fn compare(&self, top: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> TreeChanges {
        let user = rustix::process::geteuid();
        let mut found = TreeChanges::default();
        let mut seen = HashSet::<&OsStr>::default();
        let unread = walk(top, is_skipped, &mut |path, metadata| {
            let is_taken =
                metadata.uid() != user.as_raw() && !self.others.contains(&identity_of(metadata));
            let is_beneath = |(above, owner): &(PathBuf, u32)| {
                path.starts_with(above) && *owner == metadata.uid()
            };
            if is_taken && !user.is_root() && !found.taken.last().is_some_and(is_beneath) {
                found.taken.push((path.to_owned(), metadata.uid()));
            }
            let is_new = |change: &&mut TreeChange| {
                matches!(change.kind, TreeChangeKind::Created | TreeChangeKind::Replaced)
                    && path.starts_with(&change.path)
            };
            if let Some(folder) = found.changes.last_mut().filter(is_new) {
                folder.beneath.extend((!metadata.is_dir()).then(|| path.to_owned()));
                return;
            }
            let known = self.files.get_key_value(path.as_os_str());
            seen.extend(known.map(|(path, _)| path.as_os_str()));
            let kind = known
                .map_or(Some(TreeChangeKind::Created), |(_, was)| change_of(path, was, metadata));
            found.changes.extend(kind.map(|kind| TreeChange::new(path, kind)));
        });
        let is_gone =
            |path: &&Path| !seen.contains(path.as_os_str()) && !is_beneath_any(path, &unread);
        let deleted = self.beneath(top).map(|(path, _)| path).filter(is_gone);
        let deleted =
            Vec::from_iter(deleted.map(|path| TreeChange::new(path, TreeChangeKind::Deleted)));
        // What is in a folder goes before the folder does.
        found.changes.splice(0..0, deleted.into_iter().rev());
        found
    }
}

impl TreeChange {
    fn new(path: &Path, kind: TreeChangeKind) -> Self {
        Self { path: path.to_owned(), kind, beneath: Vec::new(), is_uncertain: true }
    }
}

impl Recorder {
    /// Makes the snapshot hold `top` as it is now, and journals nothing. Returns the first file
    /// that could not be saved, and why.
    pub fn save_tree(
        &self,
        snapshot: &mut Snapshot,
        top: &Path,
        is_skipped: &dyn Fn(&Path) -> bool,
    ) -> Option<(PathBuf, String)> {
        let mut disk = Disk::default();
        let mut outcome = Prepared::default();
        let mut gone =
            HashSet::from_iter(snapshot.beneath(top).map(|(path, _)| OsString::from(path)));
        let unread = walk(top, is_skipped, &mut |path, metadata| {
            gone.remove(path.as_os_str());
            if snapshot.get(path).is_some_and(|was| has_stamp_of(was, metadata)) {
                return;
            }
            match self.save_one(snapshot, &mut disk, path, &mut outcome) {
                Ok(state) => snapshot.set(path.to_owned(), state),
                Err(error) => outcome.note_unsaved(path, &error),
            }
        });
        for folder in
            unread.iter().filter(|path| !is_skipped(path) && !self.rebuildable.contains(path))
        {
            outcome.note_unsaved(folder, &io::ErrorKind::PermissionDenied.into());
        }
        for path in gone {
            snapshot.set(path.into(), None);
        }
        outcome.unsaved
    }

    /// Notes the files beneath `top` that other users own, so that they stay theirs.
    pub fn note_owners(&self, snapshot: &mut Snapshot, top: &Path) {
        let user = rustix::process::geteuid().as_raw();
        let states = snapshot.beneath(top).map(|(_, state)| state);
        let others =
            Vec::from_iter(states.filter(|state| state.owner.0 != user).map(State::identity));
        snapshot.others.extend(others);
    }

    fn save_one(
        &self,
        snapshot: &mut Snapshot,
        disk: &mut Disk,
        path: &Path,
        outcome: &mut Prepared,
    ) -> io::Result<Option<State>> {
        let Some(found) = disk.find(path)? else { return Ok(None) };
        let is_build_output = found.metadata.is_file() && self.rebuildable.contains(path);
        if is_build_output {
            if snapshot.build_output_bytes + found.metadata.len() > MAX_BUILD_OUTPUT_BYTES {
                return Ok(Some(State::new(&found.metadata, Vec::new(), Content::Rebuildable)));
            }
            snapshot.build_output_bytes += found.metadata.len();
        }
        let prepared = self.prepare(&[Mutation::Content(found.subject())]);
        if !is_build_output {
            outcome.unsaved = outcome.unsaved.take().or(prepared.unsaved);
        }
        Ok(prepared.steps.last().and_then(Step::was).cloned())
    }

    /// Whether `path` is build output, or a folder of it.
    pub fn is_build_output(&self, path: &Path) -> bool {
        self.rebuildable.contains(path) || !path.is_file() && self.rebuildable.covers(path)
    }

    /// What a regular file held when it was saved.
    pub fn saved_content(&self, snapshot: &Snapshot, path: &Path) -> Option<(Vec<u8>, u32)> {
        let state = snapshot.get(path)?;
        let source = ContentReader::new(&self.folder).open(&state.content).ok()??;
        Some((source.to_vec().ok()?, state.mode))
    }

    /// Journals a change that has happened, and drops the name from the snapshot. `seq` is its
    /// record. As with [`Recorder::hold`], one thread at a time may call this.
    pub fn journal_tree_change(
        &self,
        seq: u64,
        snapshot: &mut Snapshot,
        change: &TreeChange,
    ) -> io::Result<()> {
        let path = change.path.as_path();
        let create = Step::Create { path: path.into(), whole: true };
        let steps = match (change.kind, snapshot.get(path).cloned()) {
            (TreeChangeKind::Touched, _) => return Ok(()),
            (TreeChangeKind::Created, _) | (_, None) => vec![create],
            (TreeChangeKind::Replaced, Some(was)) => {
                vec![Step::Delete { path: path.into(), was }, create]
            }
            (TreeChangeKind::Deleted, Some(was)) => vec![Step::Delete { path: path.into(), was }],
            (TreeChangeKind::Modified, Some(was)) => vec![Step::Modify { path: path.into(), was }],
            (TreeChangeKind::Access, Some(was)) => {
                vec![Step::Modify { path: path.into(), was: was.with_content(Content::Untouched) }]
            }
        };
        let _hold = self.wait_for_undo()?;
        self.commit(
            seq,
            Prepared { steps, is_uncertain: change.is_uncertain, ..Prepared::default() },
        )?;
        let found = Disk::default().find(path).log_error("find a changed file").flatten();
        match (change.kind, found) {
            // What is in a folder stays as it is known.
            (TreeChangeKind::Access, Some(found)) if found.metadata.is_dir() => {
                snapshot.set(
                    path.to_owned(),
                    Some(State::new(&found.metadata, Vec::new(), Content::Untouched)),
                );
                return Ok(());
            }
            // It may be another user's, and closed to this one.
            (TreeChangeKind::Modified, Some(found)) => {
                self.journal_version(&found).log_error("hash a file");
            }
            (TreeChangeKind::Created | TreeChangeKind::Replaced, Some(_)) => {
                self.placed(path).log_error("hash new files");
            }
            _ => {}
        }
        snapshot.set(path.to_owned(), None);
        Ok(())
    }

    fn journal_version(&self, found: &saved::Found) -> io::Result<()> {
        if let Some(opening) = self.opened(&found.path, &found.metadata) {
            self.closed(&opening, &saved::reopen(&found.file, OFlags::RDONLY)?)?;
        }
        Ok(())
    }

    /// Lets [`Recorder::load_snapshot`] find the snapshot as it is now.
    pub fn store_snapshot(&self, snapshot: &mut Snapshot) -> io::Result<()> {
        if snapshot.unwritten.is_empty() {
            return Ok(());
        }
        create_folder(&self.folder)?;
        let file =
            File::options().create(true).append(true).mode(0o600).open(self.folder.join(FILE))?;
        let mut out = BufWriter::new(file);
        for path in std::mem::take(&mut snapshot.unwritten) {
            serde_json::to_writer(&mut out, &(Bytes::from(path.as_path()), snapshot.get(&path)))?;
            out.write_all(b"\n")?;
        }
        out.flush()
    }

    /// The snapshot of a run that was killed.
    pub fn load_snapshot(&self) -> io::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for line in BufReader::new(File::open(self.folder.join(FILE))?).split(b'\n') {
            // The last line may be cut short.
            if let Ok((path, state)) = serde_json::from_slice::<(Bytes, _)>(&line?) {
                snapshot.set(path.path().to_owned(), state);
            }
        }
        Ok(snapshot)
    }

    /// For when all the differences are journalled.
    pub fn remove_snapshot(&self) {
        std::fs::remove_file(self.folder.join(FILE)).log_error("remove a snapshot");
    }
}

/// Visits `top` and all beneath it, each folder before what is in it. Returns the names that were
/// skipped, or that could not be read.
fn walk(
    top: &Path,
    is_skipped: &dyn Fn(&Path) -> bool,
    visit: &mut dyn FnMut(&Path, &Metadata),
) -> HashSet<PathBuf> {
    let mut unread = HashSet::default();
    let mut entries = WalkDir::new(top).follow_root_links(false).into_iter();
    while let Some(entry) = entries.next() {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((metadata, path)) if is_skipped(&path) => {
                if metadata.is_dir() {
                    entries.skip_current_dir();
                }
                unread.insert(path);
            }
            Ok((metadata, path)) => visit(&path, &metadata),
            Err(error)
                if error
                    .io_error()
                    .is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied) =>
            {
                unread.extend(error.path().map(Path::to_owned));
            }
            Err(_) => {}
        }
    }
    unread
}

fn is_beneath_any(path: &Path, tops: &HashSet<PathBuf>) -> bool {
    path.ancestors().any(|above| tops.contains(above))
}

fn has_stamp_of(was: &State, now: &Metadata) -> bool {
    was.identity() == identity_of(now) && was.changed == (now.ctime(), now.ctime_nsec())
}

fn change_of(path: &Path, was: &State, now: &Metadata) -> Option<TreeChangeKind> {
    if has_stamp_of(was, now) {
        return None;
    }
    let is_same_file = was.identity() == identity_of(now);
    let kind = match was.kind() {
        kind if kind != FileType::from_raw_mode(now.mode()) => TreeChangeKind::Replaced,
        FileType::Directory if was.mode == now.mode() => return None,
        FileType::Directory => TreeChangeKind::Access,
        _ if !is_same_file => TreeChangeKind::Replaced,
        FileType::RegularFile if !has_content_of(path, was, now) => TreeChangeKind::Modified,
        _ if was.mode != now.mode() => TreeChangeKind::Access,
        _ => TreeChangeKind::Touched,
    };
    Some(kind)
}

fn has_content_of(path: &Path, was: &State, now: &Metadata) -> bool {
    if was.size != Some(now.len()) {
        return false;
    }
    let Some(digest) = was.content.digest() else {
        return was.modified == (now.mtime(), now.mtime_nsec());
    };
    let file = reins_sys::file::open_regular(path);
    file.and_then(|file| Digest::of_file(&file)).is_ok_and(|now| now == digest)
}
