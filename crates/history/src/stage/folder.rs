//! A stage's folder: its layers, and what it knows of the real tree as it was at the start.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use reins_git::DOT_GIT;
use reins_git::refs::{self, Table};
use reins_sys::LogError;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::copy::copy_tree;
use super::json::read_json;
use super::notes::StageNotes;
use crate::journal::{Bytes, Time};
use crate::saved::{Disk, with_path};

const VERSION: u32 = 1;
const FILE: &str = "stage.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    roots: Vec<Bytes>,
}

/// The staged changes to some folders.
pub struct Stage {
    pub(super) folder: PathBuf,
    roots: Vec<PathBuf>,
    /// A real file that changed after this was changed by someone else.
    pub(super) began: Time,
    pub(super) notes: StageNotes,
}

/// One staged folder.
pub struct Layer {
    /// The folder itself.
    pub real: PathBuf,
    /// Where its changes go.
    pub upper: PathBuf,
    /// For overlayfs's own use.
    pub work: PathBuf,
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
            let index = root.join(DOT_GIT).join("index");
            if index.is_file() {
                std::fs::copy(index, folder.join(format!("index-{number}")))
                    .log_error("copy git's index");
            }
            let mut branches = Vec::new();
            for (name, value) in refs::read_all(&git_dir_in(root)) {
                if name.starts_with("refs/heads") || name == Path::new("HEAD") {
                    branches.extend(
                        [&value, &b" "[..], name.as_os_str().as_encoded_bytes(), b"\n"].concat(),
                    );
                }
            }
            std::fs::write(folder.join(format!("branches-{number}")), branches)?;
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

    /// Adds what the latest run's log tells.
    pub fn add_notes(&mut self, notes: StageNotes) {
        self.notes.add(notes);
    }

    /// Stores its notes and roots, for when another run goes on with it. `history` is this run's.
    pub fn save(&mut self, history: PathBuf) -> io::Result<()> {
        self.notes.earlier_histories.insert(history);
        self.describe_in(&self.folder)
    }

    /// Makes an independent stage with the same changes and the same beginning, in a new folder.
    pub fn copy_to(&self, folder: &Path) -> io::Result<()> {
        std::fs::DirBuilder::new().mode(0o700).create(folder)?;
        let source = self.folder.canonicalize()?;
        for number in 0..self.roots.len() {
            std::fs::create_dir(folder.join(format!("work-{number}")))?;
            for part in ["upper", "index", "branches"] {
                let name = format!("{part}-{number}");
                if source.join(&name).exists() {
                    copy_tree(&source.join(&name), &folder.join(&name))?;
                }
            }
        }
        self.describe_in(folder)
    }

    /// Writes its notes, and then the manifest that makes `folder` a stage.
    fn describe_in(&self, folder: &Path) -> io::Result<()> {
        self.notes.clone().write(folder)?;
        let manifest = folder.join(FILE);
        let began = self.folder.join(FILE).metadata()?.modified()?;
        let roots = self.roots.iter().map(|root| root.as_path().into()).collect();
        let fresh = manifest.with_extension("new");
        std::fs::write(&fresh, serde_json::to_vec(&Manifest { version: VERSION, roots })?)?;
        std::fs::File::open(&fresh)?.set_modified(began)?;
        std::fs::rename(fresh, manifest)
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

    /// The staged folders.
    pub fn layers(&self) -> Vec<Layer> {
        let layer = |(number, root): (usize, &PathBuf)| Layer {
            real: root.clone(),
            upper: self.folder.join(format!("upper-{number}")),
            work: self.folder.join(format!("work-{number}")),
        };
        self.roots.iter().enumerate().map(layer).collect()
    }

    /// Where the staged content of a real path is.
    pub fn staged_path(&self, path: &Path) -> Option<PathBuf> {
        let mut layers = self.layers().into_iter();
        layers.find_map(|Layer { real, upper, .. }| Some(upper.join(path.strip_prefix(real).ok()?)))
    }

    /// A repository's index as it was when the stage began.
    pub(super) fn index_at_start(&self, git_dir: &Path) -> Option<Vec<u8>> {
        let number = self.roots.iter().position(|root| root.join(DOT_GIT) == git_dir)?;
        std::fs::read(self.folder.join(format!("index-{number}"))).ok()
    }

    /// A repository's `HEAD` and branches as they were when the stage began.
    pub(super) fn branches_at_start(&self, git_dir: &Path) -> Option<Table> {
        let number = self.roots.iter().position(|root| git_dir_in(root) == git_dir)?;
        let text = std::fs::read(self.folder.join(format!("branches-{number}"))).ok()?;
        let branch = |line: &[u8]| {
            let space = memchr::memrchr(b' ', line)?;
            Some((Bytes(line[space + 1..].to_vec()).into(), line[..space].to_vec()))
        };
        Some(text.split(|&byte| byte == b'\n').filter_map(branch).collect())
    }

    /// Makes what was applied survive a power cut. Until then the stage has the only safe copy.
    pub fn flush_real_folders(&self) -> io::Result<()> {
        for root in &self.roots {
            rustix::fs::syncfs(std::fs::File::open(root).map_err(with_path(root))?)?;
        }
        Ok(())
    }

    /// Removes the stage in `folder`, even a damaged one.
    pub fn discard_in(folder: &Path) -> io::Result<()> {
        // Visiting a folder opens it up, and overlayfs leaves some that nobody may enter.
        let mut disk = Disk::for_writing();
        disk.walk(folder, &mut |_| Ok(()))?;
        // With the manifest gone first, half a stage is never taken for a whole one.
        std::fs::remove_file(folder.join(FILE)).log_error("remove a stage's manifest");
        std::fs::remove_dir_all(folder)
    }
}

/// A root is a working tree, or the git directory that a linked one shares.
fn git_dir_in(root: &Path) -> PathBuf {
    if root.join(DOT_GIT).is_dir() { root.join(DOT_GIT) } else { root.to_owned() }
}
