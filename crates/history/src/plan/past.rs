//! The tree at an earlier moment, found by playing the journal backwards.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use reins_git::layout::looks_like_object;
use reins_sys::LogError;

use super::authors::Edit;
use super::run_times::RunTimes;
use crate::journal::{Content, Entry, Identity, State, Step};
use crate::saved::Disk;

/// What had a name at that moment. With neither `live` nor `saved`, the name was free.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Where the same file is now, if it still has a name.
    pub live: Option<PathBuf>,
    /// Its state before the first step that changed it.
    pub saved: Option<Box<State>>,
    /// The present name of the file that replaced it, where that is not the same name.
    pub successor: Option<PathBuf>,
    /// The names beneath it that the journal knows. The others are as they are under `live`.
    pub children: BTreeMap<OsString, Node>,
    /// What has happened to the name itself, whichever file had it.
    pub log: NameLog,
}

#[derive(Clone, Debug, Default)]
pub struct NameLog {
    /// Other people's edits since that moment, latest first.
    pub edits: Vec<Edit>,
    /// The position of the first step on it since that moment.
    pub first_step: Option<usize>,
    /// Whether a forced undo has overwritten it, and so all earlier edits.
    is_forced: bool,
}

pub struct Past {
    pub root: Node,
    /// The earliest state of each file that has had several names. A step through one of them
    /// changes them all.
    shared: HashMap<Identity, State>,
    has_changed_shared_file: bool,
}

impl Node {
    /// The name beneath it, which the journal may not know.
    pub fn child(&self, name: &OsStr) -> Cow<'_, Self> {
        match self.children.get(name) {
            Some(child) => Cow::Borrowed(child),
            None => Cow::Owned(Self::unlisted(self.live.as_deref(), name)),
        }
    }

    fn unlisted(parent: Option<&Path>, name: &OsStr) -> Self {
        Self { live: parent.map(|parent| parent.join(name)), ..Self::default() }
    }

    fn child_mut(&mut self, name: &OsStr) -> &mut Self {
        let parent = self.live.as_deref();
        self.children.entry(name.to_owned()).or_insert_with(|| Self::unlisted(parent, name))
    }

    fn at(&mut self, path: &Path) -> &mut Self {
        path.iter().skip(1).fold(self, Self::child_mut)
    }

    /// Makes the name free, and those beneath it. Their edits stay.
    fn vacate(&mut self) {
        self.successor = self.live.take().or(self.successor.take());
        self.saved = None;
        self.children.retain(|_, child| {
            child.vacate();
            !child.log.edits.is_empty() || !child.children.is_empty()
        });
    }

    /// Takes the file out of this name, with all beneath it. The name keeps its own log.
    fn take_file(&mut self) -> Self {
        let log = std::mem::take(&mut self.log);
        let file = std::mem::take(self);
        self.log = log;
        self.successor = file.live.clone().or(file.successor.clone());
        file
    }

    /// Puts a file under this name, which keeps the edits that it and those beneath it have.
    fn put_file(&mut self, file: Self) {
        let former = std::mem::replace(self, file);
        self.keep_edits_of(former);
    }

    fn keep_edits_of(&mut self, former: Self) {
        self.log.edits.extend(former.log.edits);
        self.log.edits.sort_by_key(|edit| std::cmp::Reverse(edit.position));
        self.log.is_forced |= former.log.is_forced;
        for (name, child) in former.children {
            if !child.log.edits.is_empty() || !child.children.is_empty() {
                self.child_mut(&name).keep_edits_of(child);
            }
        }
    }
}

/// Whether a step is one of an undo with `--force` that has not been taken back.
#[derive(Clone, Copy, PartialEq)]
pub enum Force {
    Forced,
    Unforced,
}

impl Past {
    /// The present.
    pub fn new() -> Self {
        let root = Node { live: Some("/".into()), ..Node::default() };
        Self { root, shared: HashMap::new(), has_changed_shared_file: false }
    }

    /// Goes back to just before a step. `edit` is what that step came upon.
    pub fn rewind(&mut self, position: usize, step: &Step, edit: Option<&Edit>, force: Force) {
        match step {
            Step::Create { path, .. } | Step::Observe { path, was: None } => {
                self.root.at(path.path()).vacate();
            }
            Step::Modify { path, was } | Step::Observe { path, was: Some(was) } => {
                let later = self.root.at(path.path()).saved.take();
                let saved = self.learn(was, later.as_deref());
                self.root.at(path.path()).saved = Some(saved.into());
            }
            Step::Delete { path, was } => {
                // Later steps with this inode number are about its successor, unless it had more names.
                if !was.is_shared() {
                    self.shared.remove(&was.identity());
                }
                let saved = self.learn(was, None);
                let node = self.root.at(path.path());
                node.vacate();
                node.saved = Some(saved.into());
            }
            Step::Rename { from, to, exchange, .. } => {
                let moved = self.root.at(to.path()).take_file();
                if *exchange {
                    let other = self.root.at(from.path()).take_file();
                    self.root.at(to.path()).put_file(other);
                }
                let source = self.root.at(from.path());
                source.put_file(moved);
                source.log.first_step = Some(position);
            }
        }
        // Git links each new object into place, and then removes the first name.
        self.has_changed_shared_file |=
            step.was().is_some_and(State::is_shared) && !looks_like_object(step.path());
        let log = &mut self.root.at(step.path()).log;
        log.first_step = Some(position);
        log.is_forced |= force == Force::Forced && !matches!(step, Step::Observe { .. });
        log.edits.extend(edit.map(|edit| Edit { is_overruled: log.is_forced, ..edit.clone() }));
    }

    /// Goes back to before all of these lines, whoever wrote them.
    pub fn rewind_all(&mut self, entries: &[(usize, Entry)]) {
        for (position, entry) in entries.iter().rev() {
            if let Entry::Change { step, .. } = entry {
                self.rewind(*position, step, None, Force::Unforced);
            }
        }
    }

    pub fn node(&self, path: &Path) -> Cow<'_, Node> {
        let mut node = Cow::Borrowed(&self.root);
        for name in path.iter().skip(1) {
            node = match node {
                Cow::Borrowed(node) => node.child(name),
                Cow::Owned(node) => Cow::Owned(node.child(name).into_owned()),
            };
        }
        node
    }

    /// The state of a node's file at that moment, given the state of `node.live` now.
    pub fn state_of(&self, node: &Node, live: Option<State>) -> Option<State> {
        let own = node.saved.as_deref();
        let shared = own.or(live.as_ref()).and_then(|state| self.shared.get(&state.identity()));
        let Some(saved) = shared.or(own) else { return live };
        let has_content = saved.is_file() || saved.kind() == rustix::fs::FileType::Symlink;
        if saved.content != Content::Untouched || !has_content {
            return Some(saved.clone());
        }
        // Only its metadata was changed. If it has gone since, someone else removed it.
        let live = live?;
        if live.kind() != saved.kind() {
            return Some(live);
        }
        Some(State { size: live.size, content: live.content, ..saved.clone() })
    }

    /// A change through one hard link shows in the others, whose names only a search can find.
    pub fn include_other_names(&mut self, workspace: &Path, times: RunTimes<'_>, disk: &mut Disk) {
        if !self.has_changed_shared_file {
            return;
        }
        let search = disk.walk(workspace, &mut |found| {
            let state =
                times.identified(State::new(&found.metadata, Vec::new(), Content::Untouched));
            if self.shared.contains_key(&state.identity()) {
                self.root.at(&found.path);
            }
            Ok(())
        });
        search.log_error("search for hard links");
    }

    /// A step that changed only metadata saved no content, so that comes from a later step.
    fn learn(&mut self, was: &State, later_by_name: Option<&State>) -> State {
        let later_by_inode = self.shared.remove(&was.identity());
        let later = later_by_inode.as_ref().or(later_by_name);
        let mut state = was.clone();
        if let Some(later) = later.filter(|later| later.kind() == was.kind())
            && was.content == Content::Untouched
        {
            state.content = later.content.clone();
            state.size = later.size;
        }
        if let Some(later) = &later_by_inode {
            state.links = state.links.max(later.links);
        }
        if state.is_shared() {
            self.shared.insert(state.identity(), state.clone());
        }
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::testing::{create, delete, file, modify, rename};

    fn before(steps: &[Step]) -> Past {
        let mut past = Past::new();
        for (position, step) in steps.iter().enumerate().rev() {
            past.rewind(position, step, None, Force::Unforced);
        }
        past
    }

    fn content(past: &Past, path: &str) -> Option<Content> {
        past.state_of(&past.node(Path::new(path)), None).map(|state| state.content)
    }

    #[test]
    fn a_file_replaced_by_rename_has_its_first_content() {
        let past = before(&[
            create("/w/tmp"),
            delete("/w/f", file(1, "first")),
            rename("/w/tmp", "/w/f"),
            modify("/w/f", file(2, "second")),
        ]);
        assert_eq!(content(&past, "/w/f"), Some(file(1, "first").content));
        assert_eq!(content(&past, "/w/tmp"), None);
    }

    #[test]
    fn what_is_in_a_moved_folder_is_found_under_the_new_name() {
        let past = before(&[rename("/w/a", "/w/b"), rename("/w/b", "/w/c")]);
        assert_eq!(past.node(Path::new("/w/a/x/y")).live, Some("/w/c/x/y".into()));
        assert_eq!(past.node(Path::new("/w/c/x")).live, None);
    }

    #[test]
    fn a_change_of_mode_takes_its_content_from_a_later_step() {
        let chmod = State { mode: 0o100_600, ..file(1, "").with_content(Content::Untouched) };
        let past = before(&[modify("/w/f", chmod), delete("/w/f", file(1, "text"))]);
        let state = past.state_of(&past.node(Path::new("/w/f")), None).unwrap();
        assert_eq!((state.mode, state.content), (0o100_600, file(1, "text").content));
    }

    #[test]
    fn a_reused_inode_number_does_not_mix_two_files() {
        // Someone else removed `a`, and their new file `b` got its number.
        let past = before(&[modify("/w/a", file(7, "a")), modify("/w/b", file(7, "b"))]);
        assert_eq!(content(&past, "/w/b"), Some(file(7, "b").content));
    }

    #[test]
    fn a_write_through_one_link_is_undone_for_the_other() {
        let linked = |text| State { links: 2, ..file(1, text) };
        let past = before(&[
            modify("/w/a", linked("first")),
            delete("/w/a", linked("second")),
            modify("/w/b", file(1, "second")),
        ]);
        assert_eq!(content(&past, "/w/b"), Some(file(1, "first").content));
    }
}
