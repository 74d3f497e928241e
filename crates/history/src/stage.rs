//! A stage: the changes of a run that worked on a copy-on-write view, in overlayfs's layout.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Found};
use crate::journal::{Bytes, State, Time};
use crate::{Difference, Outcome, contents};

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
}

fn has_attribute(file: &Found, name: &[u8]) -> bool {
    crate::disk::attributes(&file.file).iter().any(|(known, _)| known.0 == name)
}

impl Stage {
    /// The folder, inside a run's, that holds its stage.
    pub const FOLDER: &str = "stage";

    /// Makes an empty stage for these folders.
    pub fn create(folder: &Path, roots: &[&Path]) -> io::Result<Self> {
        for (index, root) in roots.iter().enumerate() {
            let [upper, work] =
                ["upper", "work"].map(|part| folder.join(format!("{part}-{index}")));
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(work)?;
            std::fs::create_dir(&upper)
                .and_then(|()| std::fs::set_permissions(upper, root.metadata()?.permissions()))?;
        }
        // Without them overlayfs still mounts, but cannot remove a folder.
        if rustix::fs::getxattr(folder, "user.probe", &mut [0; 1]) == Err(Errno::OPNOTSUPP) {
            return Err(io::Error::other(
                "--stage needs extended attributes, which the state folder's filesystem lacks; set XDG_STATE_HOME to a folder on another",
            ));
        }
        std::fs::write(
            folder.join(FILE),
            serde_json::to_vec(&Manifest {
                version: VERSION,
                roots: roots.iter().map(|root| (*root).into()).collect(),
            })?,
        )?;
        Self::open(folder)?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// `None` if there is none in `folder`.
    pub fn open(folder: &Path) -> io::Result<Option<Self>> {
        let Ok(facts) = folder.join(FILE).metadata() else { return Ok(None) };
        let manifest: Manifest = serde_json::from_slice(&std::fs::read(folder.join(FILE))?)?;
        if manifest.version > VERSION {
            return Err(io::Error::other(format!(
                "stage format {} needs a newer reins",
                manifest.version
            )));
        }
        Ok(Some(Self {
            folder: folder.to_owned(),
            roots: manifest.roots.into_iter().map(Into::into).collect(),
            began: (facts.mtime(), facts.mtime_nsec()),
        }))
    }

    /// Gives it to another run, even while that has it mounted.
    pub fn move_to(&mut self, folder: PathBuf) -> io::Result<()> {
        std::fs::rename(&self.folder, &folder).map(|()| self.folder = folder)
    }

    /// For each staged folder: itself, where its changes go, and a folder for overlayfs's own use.
    pub fn layers(&self) -> Vec<[PathBuf; 3]> {
        let layer = |(index, root): (usize, &PathBuf)| {
            [
                root.clone(),
                self.folder.join(format!("upper-{index}")),
                self.folder.join(format!("work-{index}")),
            ]
        };
        self.roots.iter().enumerate().map(layer).collect()
    }

    /// How the stage differs from the real tree, at or beneath `paths` if there are any.
    pub fn differences(&self, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        let (mut differences, mut disk) = (Vec::new(), Disk::unlocking());
        for [real, upper, _] in self.layers() {
            self.compare_children(&real, &upper, false, &mut disk, &mut differences)?;
        }
        let is_needed_above = |difference: &Difference, path: &PathBuf| {
            path.starts_with(&difference.path) && difference.outcome != Outcome::Removed
        };
        differences.retain(|difference| {
            paths.is_empty()
                || paths.iter().any(|path| {
                    difference.path.starts_with(path) || is_needed_above(difference, path)
                })
        });
        Ok(differences)
    }

    /// Where the staged content of a real path is.
    pub fn staged_path(&self, path: &Path) -> Option<PathBuf> {
        self.layers()
            .into_iter()
            .find_map(|[real, upper, _]| Some(upper.join(path.strip_prefix(real).ok()?)))
    }

    /// `is_replaced` where the real folder's names no longer show through.
    fn compare_children(
        &self,
        real: &Path,
        upper: &Path,
        is_replaced: bool,
        disk: &mut Disk,
        found: &mut Vec<Difference>,
    ) -> io::Result<()> {
        let mut names = BTreeSet::from_iter(disk.names_in(upper)?);
        names.extend(if is_replaced { disk.names_in(real)? } else { Vec::new() });
        for name in names {
            let (real, upper) = (real.join(&name), upper.join(name));
            let is_whiteout = |staged: &Found| staged.facts.file_type().is_char_device();
            let (old, new) =
                (disk.find(&real)?, disk.find(&upper)?.filter(|staged| !is_whiteout(staged)));
            let is_newer =
                |facts: &std::fs::Metadata| (facts.ctime(), facts.ctime_nsec()) > self.began;
            let is_conflict = match (&old, &new) {
                (Some(old), _) => !old.facts.is_dir() && is_newer(&old.facts),
                // It was copied from a real file, which has gone.
                (None, Some(new)) => {
                    new.facts.is_file()
                        && has_attribute(new, b"user.overlay.origin")
                        && real.parent().is_none_or(|folder| {
                            folder.metadata().ok().is_none_or(|facts| is_newer(&facts))
                        })
                }
                (None, None) => false,
            };
            let (then, mut now) = (
                old.map(|old| disk.state(&old)).transpose()?,
                new.map(|new| disk.state(&new)).transpose()?,
            );
            let is_opaque = |now: &State| {
                !now.is_directory()
                    || now
                        .attributes
                        .iter()
                        .any(|(name, value)| name.0 == b"user.overlay.opaque" && value.0 == b"y")
            };
            let (is_replaced, has_children) = (
                is_replaced || now.as_ref().is_none_or(is_opaque),
                then.iter().chain(&now).any(State::is_directory),
            );
            now.iter_mut().for_each(|now| {
                now.attributes.retain(|(name, _)| !name.0.starts_with(OWN_ATTRIBUTES))
            });
            let outcome = match (&then, &now) {
                (None, None) => None,
                (None, Some(_)) => Some(Outcome::Added),
                (Some(_), None) => Some(Outcome::Removed),
                (Some(then), Some(now)) if !contents::are_same(&self.folder, then, now, disk)? => {
                    Some(Outcome::Modified)
                }
                (Some(then), Some(now)) => ((then.mode, &then.attributes)
                    != (now.mode, &now.attributes))
                    .then_some(Outcome::Touched),
            };
            found.extend(outcome.map(|outcome| Difference {
                path: real.clone(),
                outcome,
                is_conflict,
                then,
                now,
            }));
            if has_children {
                self.compare_children(&real, &upper, is_replaced, disk, found)?;
            }
        }
        Ok(())
    }

    /// Removes it.
    pub fn discard(self) -> io::Result<()> {
        // Visiting a folder opens it up, and overlayfs leaves some that nobody may enter.
        let mut disk = Disk::unlocking();
        disk.walk(&self.folder, &mut |_| Ok(()))?;
        std::fs::remove_file(self.folder.join(FILE))
            .and_then(|()| std::fs::remove_dir_all(&self.folder))
    }
}
