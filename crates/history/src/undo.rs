//! Puts the tree back as it was at an earlier moment, or makes it as it is in a stage.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};

use crate::disk::{self, Disk, Found, reopen, through};
use crate::journal::{self, Content, Entry, State, Step, Time};
use crate::plan::Plan;
use crate::{Change, Difference, History, Moment, Outcome, Recorder, contents};

/// What an undo did.
#[derive(Debug, Default)]
pub struct Undone {
    /// The names that are as they were again.
    pub restored: Vec<Difference>,
    /// The names that were left alone, and why.
    pub left: Vec<(PathBuf, String)>,
}

struct Undo<'a> {
    folder: &'a Path,
    _lock: File,
    recorder: Recorder,
    disk: Disk,
    left: Vec<(PathBuf, String)>,
    skipped: HashSet<PathBuf>,
}

impl History {
    /// Restores `moment`, at or beneath `paths` if there are any. With `force`, later changes by
    /// others are overwritten too. Whatever is removed or overwritten is saved first.
    pub fn undo(mut self, moment: Moment, paths: &[PathBuf], force: bool) -> io::Result<Undone> {
        let (position, folder) = (self.position(moment)?, self.folder.clone());
        if self.entries.is_empty() {
            return Ok(Undone::default());
        }
        let mut undo = Undo::new(&folder)?;

        let mut wanted = self.plan(position, paths, &mut undo.disk)?.differences;
        keep_git_objects(&mut wanted);
        for difference in &wanted {
            if difference.is_conflict && !force {
                undo.leave(
                    &difference.path,
                    "someone else has changed it; --force overwrites it".into(),
                );
            } else if difference.is_lost() {
                undo.leave(&difference.path, "its old content was not saved".into());
            }
        }
        if wanted.iter().any(|difference| !undo.skipped.contains(&difference.path)) {
            undo.recorder.write(self.opening().chain([Entry::Undo]))?;
            undo.each(wanted.iter().rev(), Undo::clear);
            // What was cleared is saved now, and the journal says where.
            self.reread()?;
            let plan = self.plan(position, paths, &mut undo.disk)?;
            undo.rebuild_all(plan)?;
        }
        wanted.retain(|difference| !undo.skipped.contains(&difference.path));
        Ok(Undone { restored: wanted, left: undo.left })
    }

    /// Carries out a stage's differences, saving what they replace as a run's changes are saved.
    pub fn apply(self, mut staged: Vec<Difference>) -> io::Result<Undone> {
        let mut undo = Undo::new(&self.folder)?;
        // To restore a state is to make it so, wherever its content lies.
        let mut differences = staged.clone();
        differences
            .iter_mut()
            .for_each(|difference| std::mem::swap(&mut difference.then, &mut difference.now));
        undo.recorder.write(self.opening())?;
        undo.each(differences.iter().rev(), Undo::clear);
        differences
            .iter_mut()
            .filter(|difference| !is_kept(difference))
            .for_each(|cleared| cleared.now = None);
        undo.rebuild_all(Plan { differences, anchors: Default::default() })?;
        staged.retain(|difference| !undo.skipped.contains(&difference.path));
        Ok(Undone { restored: staged, left: undo.left })
    }

    /// The names that an interrupted apply may have left half done.
    pub fn half_applied(&self) -> HashSet<&Path> {
        let paths = self.interrupted().iter().filter_map(|entry| match entry {
            Entry::Change {
                step: Step::Create { path, .. } | Step::Delete { path, .. }, ..
            } => Some(path.path()),
            _ => None,
        });
        paths.collect()
    }

    /// What closes the last session, before another begins.
    fn opening(&self) -> impl Iterator<Item = Entry> {
        let is_settled = matches!(self.entries.last(), Some(Entry::Settled { .. }));
        (!is_settled).then_some(Entry::Settled { time: self.settled }).into_iter()
    }
}

/// Drops the removal of git objects, which someone else's commit, ref or index may need. Only a
/// repository that goes altogether takes its objects with it.
fn keep_git_objects(differences: &mut Vec<Difference>) {
    let added = differences.iter().filter(|difference| difference.outcome == Outcome::Added);
    let added: HashSet<PathBuf> = added.map(|difference| difference.path.clone()).collect();
    let is_kept_store = |folder: &Path| {
        folder.ends_with("objects")
            && folder.with_file_name("HEAD").exists()
            && !added.contains(&folder.with_file_name("HEAD"))
    };
    differences.retain(|difference| {
        difference.outcome != Outcome::Added || !difference.path.ancestors().any(is_kept_store)
    });
}

/// Now, by the clock that stamps files.
fn filesystem_time(folder: &Path) -> io::Result<Time> {
    let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    let journal = folder.join(journal::FILE);
    fs::utimensat(
        CWD,
        &journal,
        &Timestamps { last_access: now, last_modification: now },
        AtFlags::empty(),
    )?;
    journal.metadata().map(|facts| (facts.mtime(), facts.mtime_nsec()))
}

fn gone() -> io::Error {
    io::Error::other("its folder or its saved content is gone")
}

/// Whether the file there can be put right where it is. One that has other names must be.
fn is_kept(difference: &Difference) -> bool {
    let (Some(then), Some(now)) = (&difference.then, &difference.now) else { return false };
    let is_same_file = then.id == now.id && then.kind() == now.kind();
    then.is_directory() && now.is_directory()
        || is_same_file
            && (then.kind() == FileType::RegularFile || difference.outcome == Outcome::Touched)
}

impl<'a> Undo<'a> {
    fn new(folder: &'a Path) -> io::Result<Self> {
        std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
            .create(folder)?;
        let lock = File::open(folder)?;
        lock.try_lock()
            .map_err(|_| io::Error::other("another undo or apply of this run is in progress"))?;
        let (recorder, disk) = (Recorder::new(folder.to_owned(), u64::MAX), Disk::unlocking());
        Ok(Self { folder, _lock: lock, recorder, disk, left: Vec::new(), skipped: HashSet::new() })
    }

    fn rebuild_all(&mut self, Plan { differences, mut anchors }: Plan) -> io::Result<()> {
        self.each(differences.iter(), |undo, difference| undo.rebuild(difference, &mut anchors));
        let directories = differences
            .iter()
            .rev()
            .filter(|difference| difference.then.as_ref().is_some_and(State::is_directory));
        self.each(directories, Self::finish_directory);
        self.recorder.write([Entry::Settled { time: filesystem_time(self.folder)? }])
    }

    fn leave(&mut self, path: &Path, why: String) {
        if self.skipped.insert(path.to_owned()) {
            self.left.push((path.to_owned(), why));
        }
    }

    fn each<'d>(
        &mut self,
        differences: impl Iterator<Item = &'d Difference>,
        mut act: impl FnMut(&mut Self, &Difference) -> io::Result<()>,
    ) {
        for difference in differences {
            if !self.skipped.contains(&difference.path)
                && let Err(error) = act(self, difference)
            {
                self.leave(&difference.path, error.to_string());
            }
        }
    }

    fn journalled(
        &self,
        change: Change<'_>,
        perform: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let prepared = self.recorder.prepare(&[change]);
        if let Some((_, why)) = &prepared.unsaved {
            return Err(io::Error::other(format!("it could not be saved first: {why}")));
        }
        let count = self.recorder.commit(0, prepared)?;
        perform().inspect_err(|_| {
            _ = matches!(change, Change::Delete(_)).then(|| self.recorder.cancel(count))
        })
    }

    fn find(&mut self, path: &Path) -> io::Result<Found> {
        self.disk.release(path);
        self.disk.find(path)?.ok_or_else(gone)
    }

    /// Removes what is in the way.
    fn clear(&mut self, difference: &Difference) -> io::Result<()> {
        let Some(now) = difference.now.as_ref().filter(|_| !is_kept(difference)) else {
            return Ok(());
        };
        let found = self.find(&difference.path)?;
        let (directory, name) = self.disk.place(&difference.path)?.ok_or_else(gone)?;
        let (directory, flags) = (
            directory.try_clone()?,
            if now.is_directory() { AtFlags::REMOVEDIR } else { AtFlags::empty() },
        );
        self.journalled(Change::Delete(found.subject()), || {
            Ok(fs::unlinkat(directory, name, flags)?)
        })
    }

    fn rebuild(
        &mut self,
        difference: &Difference,
        anchors: &mut std::collections::HashMap<journal::FileId, PathBuf>,
    ) -> io::Result<()> {
        let (path, Some(then)) = (difference.path.as_path(), &difference.then) else {
            return Ok(());
        };
        let mut content = contents::open(self.folder, &then.content, &mut self.disk)?;
        if difference.now.is_some() {
            if then.is_directory() {
                return Ok(());
            }
            let found = self.find(path)?;
            let rewrites = difference.outcome == Outcome::Modified;
            let change = if rewrites {
                Change::Content(found.subject())
            } else {
                Change::Metadata(found.subject())
            };
            return self.journalled(change, || {
                if rewrites {
                    io::copy(
                        content.as_mut().ok_or_else(gone)?,
                        &mut reopen(&found.file, OFlags::WRONLY | OFlags::TRUNC)?,
                    )?;
                }
                set_metadata(&found.file, then)
            });
        }
        let anchor = anchors
            .get(&then.id)
            .filter(|_| then.is_shared())
            .map(|anchor| self.disk.find(anchor))
            .transpose()?
            .flatten();
        let (directory, name) = self.disk.place(path)?.ok_or_else(gone)?;
        let directory = directory.try_clone()?;
        self.journalled(Change::Create(path), || {
            match (&anchor, &then.content, then.kind()) {
                (Some(anchor), ..) => {
                    return Ok(fs::linkat(
                        CWD,
                        through(&anchor.file),
                        &directory,
                        name,
                        AtFlags::SYMLINK_FOLLOW,
                    )?);
                }
                (_, _, FileType::Directory) => {
                    return Ok(fs::mkdirat(&directory, name, Mode::RWXU)?);
                }
                (_, Content::Target(target), _) => fs::symlinkat(target.path(), &directory, name)?,
                (_, _, FileType::RegularFile) => {
                    let (content, flags) = (
                        content.as_mut().ok_or_else(gone)?,
                        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
                    );
                    io::copy(
                        content,
                        &mut File::from(fs::openat(
                            &directory,
                            name,
                            flags,
                            Mode::RUSR | Mode::WUSR,
                        )?),
                    )?;
                }
                (_, _, kind) => fs::mknodat(&directory, name, kind, Mode::RUSR | Mode::WUSR, 0)?,
            }
            set_metadata(
                &fs::openat(
                    &directory,
                    name,
                    OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    Mode::empty(),
                )?
                .into(),
                then,
            )
        })?;
        anchors.entry(then.id).or_insert_with(|| path.to_owned());
        Ok(())
    }

    /// A directory gets its mode and times once nothing more is to be put in it.
    fn finish_directory(&mut self, difference: &Difference) -> io::Result<()> {
        let (found, then) =
            (self.find(&difference.path)?, difference.then.as_ref().ok_or_else(gone)?);
        self.journalled(Change::Metadata(found.subject()), || set_metadata(&found.file, then))
    }
}

fn set_metadata(file: &File, state: &State) -> io::Result<()> {
    let path = through(file);
    // Only root can give a file away, and that must not fail the rest.
    let _ = fs::chownat(
        file,
        "",
        Some(Uid::from_raw(state.owner.0)),
        Some(Gid::from_raw(state.owner.1)),
        AtFlags::EMPTY_PATH,
    );
    if state.kind() != FileType::Symlink {
        fs::chmod(&path, Mode::RWXU)?;
        for (name, _) in disk::attributes(file) {
            fs::removexattr(&path, &name.0[..])?;
        }
        // An access control list may shut the owner out, and sorts first.
        for (name, value) in state.attributes.iter().rev() {
            fs::setxattr(&path, &name.0[..], &value.0, XattrFlags::empty())?;
        }
        fs::chmod(&path, Mode::from_raw_mode(state.mode))?;
    }
    let time = |(tv_sec, tv_nsec): Time| Timespec { tv_sec, tv_nsec };
    Ok(fs::utimensat(
        CWD,
        &path,
        &Timestamps { last_access: time(state.accessed), last_modification: time(state.modified) },
        AtFlags::empty(),
    )?)
}
