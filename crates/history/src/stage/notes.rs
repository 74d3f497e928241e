//! What a staged run did that overlayfs's layers do not show.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::json::read_json;
use crate::journal::Bytes;

const MOVES: &str = "moves.json";

/// Names of the real tree, by what the run did to them.
#[derive(Clone, Debug, Default)]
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
    /// The old and new name of each rename, in order.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// Whether some of this could not be read, so that any new file may once have been a real one.
    pub is_incomplete: bool,
    /// Those of the stage's earlier runs, which know what was applied from it then.
    pub(super) earlier_histories: HashSet<PathBuf>,
}

impl StageNotes {
    /// The notes of a run whose log cannot be read.
    pub fn incomplete() -> Self {
        Self { is_incomplete: true, ..Self::default() }
    }

    /// Each set, with the file that stores it for a resumed stage.
    fn sets(&mut self) -> [(&'static str, &mut HashSet<PathBuf>); 5] {
        [
            ("arrivals.json", &mut self.arrivals),
            ("originals.json", &mut self.originals),
            ("made.json", &mut self.made),
            ("retouched.json", &mut self.retouched),
            ("histories.json", &mut self.earlier_histories),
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
        if folder.join(MOVES).exists() {
            let moves: Vec<(Bytes, Bytes)> = read_json(&folder.join(MOVES))?;
            notes.moves = moves.into_iter().map(|(from, to)| (from.into(), to.into())).collect();
        }
        Ok(notes)
    }

    pub(crate) fn write(mut self, folder: &Path) -> io::Result<()> {
        for (name, set) in self.sets() {
            let paths = Vec::from_iter(set.iter().map(|path| Bytes::from(path.as_path())));
            std::fs::write(folder.join(name), serde_json::to_vec(&paths)?)?;
        }
        let moves = self.moves.iter().map(|(from, to)| [from, to].map(|path| Bytes::from(&**path)));
        std::fs::write(folder.join(MOVES), serde_json::to_vec(&Vec::from_iter(moves))?)
    }

    /// Adds the notes of a later run of the same stage.
    pub(crate) fn add(&mut self, mut later: Self) {
        // The later run cannot tell an earlier one's files from the real ones.
        later.originals.retain(|path| !self.is_new(path));
        for ((_, own), (_, more)) in self.sets().into_iter().zip(later.sets()) {
            own.extend(more.drain());
        }
        self.moves.append(&mut later.moves);
        self.is_incomplete |= later.is_incomplete;
    }

    /// A function that gives the last name of a real file that was moved.
    pub(super) fn destinations(&self) -> impl Fn(&Path) -> Option<PathBuf> {
        let mut by_old_name: HashMap<&Path, Vec<usize>> = HashMap::new();
        for (index, (from, _)) in self.moves.iter().enumerate() {
            by_old_name.entry(from).or_default().push(index);
        }
        move |path| {
            let (mut name, mut done) = (path.to_owned(), 0);
            loop {
                let moves = name.ancestors().filter_map(|above| by_old_name.get(above)).flatten();
                let Some(&next) = moves.filter(|index| **index >= done).min() else {
                    return (name != path).then_some(name);
                };
                let (from, to) = &self.moves[next];
                name = to.iter().chain(name.strip_prefix(from).ok()?).collect();
                done = next + 1;
            }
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
        self.moves = self.moves.iter().map(|(from, to)| (renamed(from), renamed(to))).collect();
    }
}
