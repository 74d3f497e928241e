//! What a staged run did that overlayfs's layers do not show.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::stage::read_json;
use crate::state::Bytes;

/// Names of the real tree, by what the run did to them.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct StageNotes {
    /// Given to a file by a rename or a link. Overlayfs marks a moved file just as it does a
    /// changed one, so without these a move looks as if someone had deleted the real file.
    pub arrivals: HashSet<PathBuf>,
    /// Real files that it removed or replaced. A file that has such a name now looks new.
    pub originals: HashSet<PathBuf>,
    /// Created by the run.
    pub made: HashSet<PathBuf>,
    /// Given a mode or an attribute. Any other folder's are only a copy of the real one's.
    pub retouched: HashSet<PathBuf>,
}

impl StageNotes {
    /// Each set, with the file that stores it for a resumed stage.
    fn sets(&mut self) -> [(&'static str, &mut HashSet<PathBuf>); 4] {
        [
            ("arrivals.json", &mut self.arrivals),
            ("originals.json", &mut self.originals),
            ("made.json", &mut self.made),
            ("retouched.json", &mut self.retouched),
        ]
    }

    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let mut notes = Self::default();
        for (name, set) in notes.sets() {
            if folder.join(name).exists() {
                let paths: Vec<Bytes> = read_json(&folder.join(name))?;
                set.extend(paths.into_iter().map(PathBuf::from));
            }
        }
        Ok(notes)
    }

    pub(crate) fn write(mut self, folder: &Path) -> io::Result<()> {
        for (name, set) in self.sets() {
            let paths = Vec::from_iter(set.iter().map(|path| Bytes::from(path.as_path())));
            std::fs::write(folder.join(name), serde_json::to_vec(&paths)?)?;
        }
        Ok(())
    }

    /// Adds the notes of a later run of the same stage.
    pub(crate) fn add(&mut self, mut later: Self) {
        // The later run cannot tell an earlier one's files from the real ones.
        later.originals.retain(|path| !self.is_new(path));
        for ((_, own), (_, more)) in self.sets().into_iter().zip(later.sets()) {
            own.extend(more.drain());
        }
    }

    /// Whether the run put something at this name, or at a folder above it.
    pub fn is_new(&self, path: &Path) -> bool {
        self.has_arrived(path) || self.made.contains(path)
    }

    pub(crate) fn has_arrived(&self, path: &Path) -> bool {
        path.ancestors().any(|name| self.arrivals.contains(name))
    }

    pub(crate) fn rename_each(&mut self, renamed: impl Fn(&PathBuf) -> PathBuf) {
        for (_, set) in self.sets() {
            *set = set.iter().map(&renamed).collect();
        }
    }
}
