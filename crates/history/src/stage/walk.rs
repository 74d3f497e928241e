//! Compares a stage's layers with the real tree.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_git::is_inside_git_folder;
use reins_git::layout::git_dir_of_ref;
use rustix::fs::FileType;

use super::folder::{Layer, Stage};
use super::git::shadows_packed_ref;
use crate::journal::State;
use crate::plan::{Difference, Outcome, is_within, leads_to};
use crate::saved::ContentReader;

const OWN_ATTRIBUTES: &[u8] = b"user.overlay.";

/// Whether the names in a real folder show through the staged one.
#[derive(Clone, Copy, PartialEq)]
enum Lower {
    Visible,
    Hidden,
}

impl Stage {
    /// How the stage differs from the real tree, at or beneath `paths` if there are any.
    pub fn differences(&self, paths: &[PathBuf]) -> io::Result<Vec<Difference>> {
        let mut walk = Walk {
            stage: self,
            paths,
            contents: ContentReader::new(&self.folder),
            found: Vec::new(),
        };
        for Layer { real, upper, .. } in self.layers() {
            walk.compare_children(&real, &upper, Lower::Visible)?;
        }
        walk.found.retain(|d| is_within(&d.path, paths) || d.outcome != Outcome::Removed);
        let destination_of = self.notes.destinations();
        for removed in walk.found.iter_mut().filter(|d| d.outcome == Outcome::Removed) {
            removed.moved_to = destination_of(&removed.path);
        }
        Ok(walk.found)
    }
}

struct Walk<'a> {
    stage: &'a Stage,
    paths: &'a [PathBuf],
    contents: ContentReader,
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
                    && (notes.originals.contains(path) || notes.is_incomplete)
                    && !is_inside_git_folder(path);
                let was_real = was_replaced || was_copied_up && !notes.has_arrived(path);
                let was_deleted = was_real && path.parent().is_none_or(is_newer);
                let packed_refs = git_dir_of_ref(path).map(|dir| dir.join("packed-refs"));
                let was_repacked = packed_refs.is_some_and(|file| file.exists() && is_newer(&file))
                    && shadows_packed_ref(path);
                was_deleted || was_repacked
            }
            (None, None) => false,
        }
    }
}

fn attribute<'a>(state: &'a State, name: &[u8]) -> Option<&'a [u8]> {
    state.attributes.iter().find(|(known, _)| known.0 == name).map(|(_, value)| &value.0[..])
}
