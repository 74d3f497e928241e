//! A stage: the changes of a run that worked on a copy-on-write view, in overlayfs's layout.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use reins_sys::LogError;
use rustix::fs::FileType;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::authors::{Authors, Expected};
use crate::contents::Contents;
use crate::difference::{Difference, Outcome, is_within, leads_to};
use crate::disk::{Disk, about};
use crate::journal::{Entry, SessionKind};
use crate::state::{Bytes, State, Time};
use crate::{History, StageNotes, repository};

const VERSION: u32 = 1;
const FILE: &str = "stage.json";
const OWN_ATTRIBUTES: &[u8] = b"user.overlay.";

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    roots: Vec<Bytes>,
}

/// The staged changes to some folders.
pub struct Stage {
    folder: PathBuf,
    roots: Vec<PathBuf>,
    /// A real file that changed after this was changed by someone else.
    began: Time,
    notes: StageNotes,
}

/// Whether the names in a real folder show through the staged one.
#[derive(Clone, Copy, PartialEq)]
enum Lower {
    Visible,
    Hidden,
}

impl Stage {
    /// The folder, inside a run's, that holds its stage.
    pub const FOLDER: &str = "stage";

    /// Makes an empty stage for these folders.
    pub fn create(folder: &Path, roots: &[&Path]) -> io::Result<Self> {
        for (number, root) in roots.iter().enumerate() {
            let work = folder.join(format!("work-{number}"));
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(work)?;
            let upper = folder.join(format!("upper-{number}"));
            std::fs::create_dir(&upper)?;
            std::fs::set_permissions(upper, root.metadata()?.permissions())?;
            // It is the base of a merge, if both the stage and a person change the index.
            let index = root.join(".git/index");
            if index.is_file() {
                std::fs::copy(index, folder.join(format!("index-{number}")))
                    .log_error("copy git's index");
            }
            if let Ok(branches) = repository::staged::branches(&git_dir_in(root)) {
                std::fs::write(folder.join(format!("branches-{number}")), branches)?;
            }
        }
        // Without them overlayfs still mounts, but cannot remove a folder.
        if rustix::fs::getxattr(folder, "user.probe", &mut [0; 1]) == Err(Errno::OPNOTSUPP) {
            return Err(io::Error::other(
                "--stage needs extended attributes, which the state folder's filesystem lacks; \
                 set XDG_STATE_HOME to a folder on another",
            ));
        }
        let roots = roots.iter().map(|root| (*root).into()).collect();
        let manifest = serde_json::to_vec(&Manifest { version: VERSION, roots })?;
        std::fs::write(folder.join(FILE), manifest)?;
        Self::open(folder)?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// `None` if there is none in `folder`.
    pub fn open(folder: &Path) -> io::Result<Option<Self>> {
        let Ok(metadata) = folder.join(FILE).metadata() else { return Ok(None) };
        let manifest: Manifest = read_json(&folder.join(FILE))?;
        if manifest.version > VERSION {
            let message = format!("stage format {} needs a newer reins", manifest.version);
            return Err(io::Error::other(message));
        }
        Ok(Some(Self {
            folder: folder.to_owned(),
            roots: manifest.roots.into_iter().map(Into::into).collect(),
            began: (metadata.mtime(), metadata.mtime_nsec()),
            notes: StageNotes::read(folder)?,
        }))
    }

    /// Gives it to another run, even while that has it mounted.
    pub fn move_to(&mut self, folder: PathBuf) -> io::Result<()> {
        std::fs::rename(&self.folder, &folder)?;
        self.folder = folder;
        Ok(())
    }

    /// Names the targets of the run's renames and links.
    pub fn add_arrivals(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.notes.arrivals.extend(paths);
    }

    /// Adds what the latest run's log tells.
    #[doc(hidden)]
    pub fn add_notes(&mut self, notes: StageNotes) {
        self.notes.add(notes);
    }

    /// Stores its notes and roots, for when another run goes on with it.
    pub fn save(&self) -> io::Result<()> {
        let manifest = self.folder.join(FILE);
        let began = manifest.metadata()?.modified()?;
        let roots = self.roots.iter().map(|root| root.as_path().into()).collect();
        let fresh = manifest.with_extension("new");
        std::fs::write(&fresh, serde_json::to_vec(&Manifest { version: VERSION, roots })?)?;
        std::fs::File::open(&fresh)?.set_modified(began)?;
        std::fs::rename(fresh, manifest)?;
        self.notes.clone().write(&self.folder)
    }

    /// Follows a workspace that has been renamed.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        let relocated = |path: &PathBuf| {
            let mut bytes = Bytes::from(path.as_path());
            bytes.relocate(from, to);
            PathBuf::from(bytes)
        };
        self.roots = self.roots.iter().map(relocated).collect();
        self.notes.rename_each(relocated);
    }

    /// For each staged folder: itself, where its changes go, and a folder for overlayfs's own use.
    pub fn layers(&self) -> Vec<[PathBuf; 3]> {
        let layer = |(number, root): (usize, &PathBuf)| {
            let upper = self.folder.join(format!("upper-{number}"));
            [root.clone(), upper, self.folder.join(format!("work-{number}"))]
        };
        self.roots.iter().enumerate().map(layer).collect()
    }

    /// Where the staged content of a real path is.
    pub fn staged_path(&self, path: &Path) -> Option<PathBuf> {
        let mut layers = self.layers().into_iter();
        layers.find_map(|[real, upper, _]| Some(upper.join(path.strip_prefix(real).ok()?)))
    }

    /// How the stage differs from the real tree, at or beneath `paths` if there are any.
    pub fn differences(&self, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        let mut walk =
            Walk { stage: self, paths, contents: Contents::new(&self.folder), found: Vec::new() };
        for [real, upper, _] in self.layers() {
            walk.compare_children(&real, &upper, Lower::Visible)?;
        }
        walk.found.retain(|d| is_within(&d.path, paths) || d.outcome != Outcome::Removed);
        Ok(walk.found)
    }

    /// What an apply has to do. `history` is the run's, and knows what earlier applies and undos
    /// did to the real tree: that is no conflict.
    pub fn plan(&self, paths: &[PathBuf], history: &History) -> io::Result<Vec<Difference>> {
        let mut differences = self.differences(paths)?;
        let mut contents = Contents::new(history.folder());
        let authors = Authors::new(history.entries.iter().enumerate());
        let half_applied = history.half_applied();
        let mut worked_in = HashSet::new();
        for entry in &history.entries {
            if let Entry::Change { step, .. } = entry {
                worked_in.extend(step.path().ancestors().take(2));
            }
        }
        for difference in differences.iter_mut().filter(|difference| difference.is_conflict) {
            let path = difference.path.as_path();
            let is_by_reins = match (authors.expected(path), &difference.then) {
                (Expected::Absent, None) => true,
                (_, Some(real)) if real.is_directory() => worked_in.contains(path),
                (Expected::Written(index), Some(real)) => {
                    let version = authors.version(index);
                    // An undo may have put back someone's edit that a forced apply overwrote.
                    let is_unedited =
                        real.modified <= self.began || is_by_apply(history, version.position);
                    match version.state {
                        Some(state) => is_unedited && contents.are_same(state, real)?,
                        None => half_applied.contains(path),
                    }
                }
                (Expected::Inherited, Some(real)) => real.modified <= self.began,
                _ => half_applied.contains(path) && difference.then.is_none(),
            };
            difference.is_conflict = !is_by_reins;
        }
        let index_at_start = |git_dir: &Path| {
            let number = self.roots.iter().position(|root| root.join(".git") == git_dir)?;
            std::fs::read(self.folder.join(format!("index-{number}"))).ok()
        };
        let is_unmoved = |git_dir: &Path| self.has_same_branches(git_dir) == Some(true);
        repository::staged::excuse_repacking(&mut differences, &is_unmoved, &mut contents)?;
        repository::staged::reconcile(&mut differences, &index_at_start, &mut contents)?;
        Ok(differences)
    }

    /// Whether a repository's branches are as they were when the stage began, if that is known.
    fn has_same_branches(&self, git_dir: &Path) -> Option<bool> {
        let number = self.roots.iter().position(|root| git_dir_in(root) == git_dir)?;
        let at_start = std::fs::read(self.folder.join(format!("branches-{number}"))).ok()?;
        Some(repository::staged::branches(git_dir).ok()? == at_start)
    }

    /// Makes a plan with conflicts fit to be forced. Other people's files are overwritten, after
    /// being saved, but their commits stay on their branches.
    pub fn force(plan: &mut Vec<Difference>) {
        repository::staged::spare_moved_refs(plan);
    }

    /// Makes what was applied survive a power cut. Until then the stage has the only safe copy.
    pub fn flush_real_folders(&self) -> io::Result<()> {
        for root in &self.roots {
            rustix::fs::syncfs(std::fs::File::open(root).map_err(about(root))?)?;
        }
        Ok(())
    }

    /// Removes the stage in `folder`, even a damaged one.
    pub fn discard_in(folder: &Path) -> io::Result<()> {
        // Visiting a folder opens it up, and overlayfs leaves some that nobody may enter.
        let mut disk = Disk::unlocking();
        disk.walk(folder, &mut |_| Ok(()))?;
        // With the manifest gone first, half a stage is never taken for a whole one.
        std::fs::remove_file(folder.join(FILE)).log_error("remove a stage's manifest");
        std::fs::remove_dir_all(folder)
    }
}

/// A root is a working tree, or the git directory that a linked one shares.
fn git_dir_in(root: &Path) -> PathBuf {
    if root.join(".git").is_dir() { root.join(".git") } else { root.to_owned() }
}

fn is_by_apply(history: &History, position: usize) -> bool {
    let session = history.entries[..position].iter().rev().find_map(|entry| match entry {
        Entry::Session(session) => Some(session.kind),
        _ => None,
    });
    session == Some(SessionKind::Apply)
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&std::fs::read(path).map_err(about(path))?).map_err(|cause| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("{} is damaged: {cause}", path.display()),
        )
    })
}

struct Walk<'a> {
    stage: &'a Stage,
    paths: &'a [PathBuf],
    contents: Contents,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn compare_children(&mut self, real: &Path, upper: &Path, lower: Lower) -> io::Result<()> {
        let mut names = BTreeSet::from_iter(self.contents.disk.names_in(upper)?);
        if lower == Lower::Hidden {
            names.extend(self.contents.disk.names_in(real)?);
        }
        for name in names {
            let path = real.join(&name);
            if is_within(&path, self.paths) || leads_to(&path, self.paths) {
                self.compare(&path, &upper.join(name), lower)?;
            }
        }
        Ok(())
    }

    fn compare(&mut self, path: &Path, upper: &Path, lower: Lower) -> io::Result<()> {
        let real = self.contents.disk.state_at(path)?;
        let is_whiteout = |staged: &State| staged.kind() == FileType::CharacterDevice;
        let mut staged = self.contents.disk.state_at(upper)?.filter(|staged| !is_whiteout(staged));
        let is_conflict = self.is_conflict(path, real.as_ref(), staged.as_ref());
        let is_opaque = |staged: &State| {
            !staged.is_directory() || attribute(staged, b"user.overlay.opaque") == Some(b"y")
        };
        let lower = if staged.as_ref().is_none_or(is_opaque) { Lower::Hidden } else { lower };
        let has_children = real.iter().chain(&staged).any(State::is_directory);
        if let Some(staged) = &mut staged {
            staged.attributes.retain(|(name, _)| !name.0.starts_with(OWN_ATTRIBUTES));
        }

        let outcome = match (&real, &staged) {
            (None, None) => None,
            (None, Some(_)) => Some(Outcome::Added),
            (Some(_), None) => Some(Outcome::Removed),
            (Some(real), Some(staged)) if !self.contents.are_same(real, staged)? => {
                Some(Outcome::Modified)
            }
            (Some(real), Some(_)) if self.is_only_a_parent(path, real) => None,
            (Some(real), Some(staged)) => {
                let is_alike = real.mode == staged.mode && real.attributes == staged.attributes;
                if is_alike { None } else { Some(Outcome::Touched) }
            }
        };
        if let Some(outcome) = outcome {
            self.found
                .push(Difference { is_conflict, ..Difference::new(path, outcome, real, staged) });
        }
        if has_children { self.compare_children(path, upper, lower) } else { Ok(()) }
    }

    /// Whether a folder is staged only to hold what is in it, so that any difference in its mode is
    /// someone else's change.
    fn is_only_a_parent(&self, path: &Path, real: &State) -> bool {
        let notes = &self.stage.notes;
        real.is_directory()
            && real.changed > self.stage.began
            && !notes.is_new(path)
            && !notes.retouched.contains(path)
    }

    fn is_conflict(&self, path: &Path, real: Option<&State>, staged: Option<&State>) -> bool {
        let began = self.stage.began;
        let is_newer = |path: &Path| {
            let metadata = path.symlink_metadata().ok();
            metadata.is_none_or(|metadata| (metadata.ctime(), metadata.ctime_nsec()) > began)
        };
        match (real, staged) {
            (Some(real), _) if !real.is_directory() => real.changed > began,
            (Some(_), Some(staged)) if staged.is_directory() => false,
            // What someone moves into a folder keeps its own times, but for the moved name itself.
            (Some(real), _) => real.changed > began && path.parent().is_some_and(is_newer),
            (None, Some(staged)) => {
                let was_copied_up =
                    staged.is_file() && attribute(staged, b"user.overlay.origin").is_some();
                let notes = &self.stage.notes;
                let was_replaced = staged.is_file()
                    && notes.originals.contains(path)
                    && !repository::is_inside_git_folder(path);
                let was_real = was_replaced || was_copied_up && !notes.has_arrived(path);
                let was_deleted = was_real && path.parent().is_none_or(is_newer);
                let packed_refs =
                    repository::git_dir_of_ref(path).map(|dir| dir.join("packed-refs"));
                let was_repacked = packed_refs.is_some_and(|file| file.exists() && is_newer(&file))
                    && repository::staged::shadows_packed_ref(path);
                was_deleted || was_repacked
            }
            (None, None) => false,
        }
    }
}

fn attribute<'a>(state: &'a State, name: &[u8]) -> Option<&'a [u8]> {
    state.attributes.iter().find(|(known, _)| known.0 == name).map(|(_, value)| &value.0[..])
}
