//! The tree at an earlier moment, found by playing the journal backwards. This does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::journal::{Content, FileId, State, Step, Time};

/// What had a name at that moment.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Where the same file is now, if it still has a name.
    pub live: Option<PathBuf>,
    /// Which of the saved files it is. With neither this nor `live`, the name was free.
    pub saved: Option<FileId>,
    /// The names beneath it that the journal knows. The others are as they are under `live`.
    pub children: BTreeMap<OsString, Node>,
}

/// What the journal says about a name as it should be now.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub exists: bool,
    /// Whether the names beneath it came with it, unlisted.
    pub has_arrived: bool,
    /// A later change is someone else's.
    pub until: Time,
}

pub struct Past {
    pub root: Node,
    /// The earliest saved state of each file. An inode number that was used again does no harm:
    /// the file that had it at that moment was saved before any successor.
    pub files: HashMap<FileId, State>,
    pub expected: HashMap<PathBuf, Expectation>,
}

impl Node {
    fn at(&mut self, path: &Path) -> &mut Self {
        path.iter().skip(1).fold(self, |node, name| {
            let live = &node.live;
            node.children.entry(name.to_owned()).or_insert_with(|| Self {
                live: live.as_ref().map(|live| live.join(name)),
                ..Self::default()
            })
        })
    }
}

impl Past {
    /// `steps` are those since that moment, latest first, each with when its session settled.
    pub fn new<'a>(steps: impl Iterator<Item = (&'a Step, Time)>) -> Self {
        let mut past = Self {
            root: Node { live: Some("/".into()), ..Node::default() },
            files: HashMap::new(),
            expected: HashMap::new(),
        };
        for (step, until) in steps {
            match step {
                Step::Create { path, imported } => {
                    past.expect(path.path(), true, *imported, until);
                    *past.root.at(path.path()) = Node::default();
                }
                Step::Modify { path, was } => {
                    past.expect(path.path(), true, false, until);
                    past.root.at(path.path()).saved = Some(past.learn(was));
                }
                Step::Delete { path, was } => {
                    past.expect(path.path(), false, false, until);
                    // Later steps with this inode number are about its successor, unless it had more names.
                    if !was.is_shared() {
                        past.files.remove(&was.id);
                    }
                    *past.root.at(path.path()) =
                        Node { saved: Some(past.learn(was)), ..Node::default() };
                }
                Step::Rename { from, to, exchange, .. } => {
                    past.expect(to.path(), true, true, until);
                    past.expect(from.path(), *exchange, *exchange, until);
                    let moved = std::mem::take(past.root.at(to.path()));
                    let other = std::mem::replace(past.root.at(from.path()), moved);
                    if *exchange {
                        *past.root.at(to.path()) = other;
                    }
                }
            }
        }
        past
    }

    /// The step that is seen first is the last to have touched the name, wherever that is now.
    fn expect(&mut self, path: &Path, exists: bool, has_arrived: bool, until: Time) {
        if let Some(now) = self.root.at(path).live.clone() {
            self.expected
                .entry(now)
                .or_insert(Expectation { exists, has_arrived, until })
                .has_arrived |= has_arrived;
        }
    }

    fn learn(&mut self, was: &State) -> FileId {
        let later = self.files.remove(&was.id);
        let links = later.as_ref().map_or(was.links, |later| later.links.max(was.links));
        let content = later
            .filter(|_| was.content == Content::Untouched)
            .map_or_else(|| was.content.clone(), |later| later.content);
        self.files.insert(was.id, State { content, links, ..was.clone() });
        was.id
    }

    /// Makes sure that a name is looked at, though the journal does not mention it.
    pub fn include(&mut self, path: &Path) {
        self.root.at(path);
    }
}
