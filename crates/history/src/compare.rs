//! Compares the tree at an earlier moment with the tree now, name by name.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use crate::authors::{Authors, Edit, Expected, Version};
use crate::contents::Contents;
use crate::difference::{Outcome, has_same_metadata, is_within, leads_to, outcome_of};
use crate::history::History;
use crate::past::{Node, Past};
use crate::state::{Content, Identity, State};

/// A larger file whose size and times are as the run left them is not hashed again.
const MAX_ALWAYS_HASHED: u64 = 1 << 20;

/// All that is known about one name.
#[derive(Clone, Debug)]
pub struct Story {
    pub path: PathBuf,
    pub then: Option<State>,
    pub now: Option<State>,
    /// Other people's edits in between, oldest first.
    pub edits: Vec<Edit>,
    /// The position of the first step on it in between.
    pub first_step: Option<usize>,
    pub origin: Origin,
    pub moved_to: Option<PathBuf>,
    /// Whether the folder that it is in did not exist then.
    pub is_in_new_folder: bool,
}

/// Where a name's present content comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Run,
    /// An undo or an apply put it there.
    Reins,
    /// No step wrote it, and it is no newer than the run.
    Inherited,
    /// No step wrote it, and someone has since the run.
    InheritedAndEdited,
    /// The last of the story's edits.
    Edit,
}

pub struct Comparison<'a> {
    history: &'a History,
    authors: &'a Authors<'a>,
    past: &'a Past,
    pub contents: &'a mut Contents,
    /// For each file that had several names, one of them that still leads to it.
    pub anchors: HashMap<Identity, PathBuf>,
}

impl Story {
    /// What the run left under the name.
    pub fn last(&self) -> Option<&State> {
        match self.edits.last() {
            Some(edit) if edit.position == Edit::LATEST => edit.base.as_ref(),
            _ => self.now.as_ref(),
        }
    }
}

impl<'a> Comparison<'a> {
    pub fn new(
        history: &'a History,
        authors: &'a Authors<'a>,
        past: &'a Past,
        contents: &'a mut Contents,
    ) -> Self {
        Self { history, authors, past, contents, anchors: HashMap::new() }
    }

    /// The names that differ or that someone has edited, parents first. With `paths`, only those
    /// at, beneath or above them.
    pub fn stories(&mut self, paths: &[PathBuf]) -> io::Result<Vec<Story>> {
        let mut stories = Vec::new();
        self.visit_children(Path::new("/"), &self.past.root, paths, &mut stories)?;

        // A name that differs only in having lost its hard links can anchor the others.
        let mut kept = Vec::with_capacity(stories.len());
        for story in stories {
            if let (Some(then), Some(now)) = (&story.then, &story.now)
                && then.is_shared()
                && !now.is_shared()
                && !self.anchors.contains_key(&then.identity())
                && has_same_metadata(then, now)
                && self.contents.are_same(then, now).unwrap_or(false)
            {
                self.anchors.insert(then.identity(), story.path);
            } else {
                kept.push(story);
            }
        }
        Ok(kept)
    }

    /// The story of any name, whether or not it differs.
    pub fn look(&mut self, path: &Path) -> io::Result<Story> {
        let mut story = self.begin_story(path, &self.past.node(path))?;
        self.find_origin(&mut story)?;
        Ok(story)
    }

    fn visit_children(
        &mut self,
        path: &Path,
        node: &Node,
        paths: &[PathBuf],
        stories: &mut Vec<Story>,
    ) -> io::Result<()> {
        let mut names: BTreeSet<_> = node.children.keys().cloned().collect();
        // Only a directory that has moved, come or gone differs in names that the journal lacks.
        if node.live.as_deref() != Some(path) {
            names.extend(self.contents.disk.names_in(path)?);
            if let Some(live) = &node.live {
                names.extend(self.contents.disk.names_in(live)?);
            }
        }
        let is_new_folder = node.live.is_none() && node.saved.is_none();
        for name in names {
            let path = path.join(&name);
            if !is_within(&path, paths) && !leads_to(&path, paths) {
                continue;
            }
            let child = node.child(&name);
            let mut story = self.begin_story(&path, &child)?;
            story.is_in_new_folder = is_new_folder;
            let has_children = !child.children.is_empty()
                || story.then.iter().chain(&story.now).any(State::is_directory);
            let outcome = outcome_of(story.then.as_ref(), story.now.as_ref(), self.contents)?;
            self.note_anchor(&story, outcome);
            if outcome.is_some() || !story.edits.is_empty() {
                self.find_origin(&mut story)?;
                stories.push(story);
            }
            if has_children {
                self.visit_children(&path, &child, paths, stories)?;
            }
        }
        Ok(())
    }

    fn begin_story(&mut self, path: &Path, node: &Node) -> io::Result<Story> {
        let now = self.contents.disk.state_at(path)?;
        let live = match node.live.as_deref() {
            Some(live) if live == path => now.clone(),
            Some(live) => self.contents.disk.state_at(live)?,
            None => None,
        };
        let live = live.map(|live| self.history.identified(live));
        let moved_to = node.live.as_ref().or(node.successor.as_ref());
        Ok(Story {
            path: path.to_owned(),
            then: self.past.state_of(node, live),
            now,
            edits: node.log.edits.iter().rev().cloned().collect(),
            first_step: node.log.first_step,
            origin: Origin::Run,
            moved_to: moved_to.filter(|other| *other != path).cloned(),
            is_in_new_folder: false,
        })
    }

    fn note_anchor(&mut self, story: &Story, outcome: Option<Outcome>) {
        if let (Some(then), Some(now)) = (&story.then, &story.now)
            && then.is_shared()
            && (then.is_same_file(now) || outcome.is_none() && now.is_shared())
        {
            self.anchors.insert(then.identity(), story.path.clone());
        }
    }

    /// Compares the name with what the last step left there, and adds an edit if they differ.
    fn find_origin(&mut self, story: &mut Story) -> io::Result<()> {
        let now = story.now.as_ref();
        let base = match (self.authors.expected(&story.path), now) {
            (Expected::Absent | Expected::Others | Expected::Unknown, None) => return Ok(()),
            (Expected::Absent | Expected::Others, Some(_)) => None,
            (Expected::Inherited, None) => story.then.clone(),
            (Expected::Inherited | Expected::Unknown, Some(now)) => {
                story.origin = self.origin_of_inherited(now)?;
                return Ok(());
            }
            (Expected::Written(index), _) => {
                let version = self.authors.version(index);
                if let Some(now) = now
                    && self.is_as_left(version, story.then.as_ref(), now)?
                {
                    story.origin = origin_of(version);
                    return Ok(());
                }
                // Nothing is known of the run's version, so it is like no other.
                let unknown = || State::of_bytes(Vec::new(), None).with_content(Content::Lost);
                Some(version.as_base(now).unwrap_or_else(unknown))
            }
        };
        story.edits.push(Edit::new(Edit::LATEST, base, story.now.clone()));
        story.origin = Origin::Edit;
        Ok(())
    }

    fn origin_of_inherited(&mut self, now: &State) -> io::Result<Origin> {
        let version = self.authors.version_of_inode(now);
        Ok(match version.and_then(|version| Some((version, version.state?))) {
            Some((version, written)) if self.has_content_of(written, now)? => origin_of(version),
            Some(_) => Origin::InheritedAndEdited,
            None if !now.is_directory() && now.modified > self.history.run_end() => {
                Origin::InheritedAndEdited
            }
            None => Origin::Inherited,
        })
    }

    fn is_as_left(
        &mut self,
        version: &Version<'_>,
        then: Option<&State>,
        now: &State,
    ) -> io::Result<bool> {
        // The undo of a later run may have put an equal file in the place of the run's.
        let by_inode = self.authors.version_of_inode(now);
        let by_inode = by_inode.or_else(|| self.authors.version_of_inode(version.state?));
        let by_inode = by_inode.filter(|other| !std::ptr::eq(*other, version));
        if let Some(written) = by_inode.and_then(|other| other.state)
            && self.has_content_of(written, now)?
        {
            return Ok(true);
        }
        let is_superseded = by_inode.is_some_and(|other| other.state.is_none());
        if let Some(base) = version.as_base(Some(now)) {
            if base.content == Content::Lost {
                if (base.size, base.modified) == (now.size, now.modified) {
                    return Ok(true);
                }
            } else if !is_superseded {
                return Ok(base.mode == now.mode && self.has_content_of(&base, now)?);
            }
        }
        // With no hash to go by, a later change is someone else's. A directory's times move
        // whenever a name in it does, and a file's `ctime` whenever it gains or loses a link.
        let position = by_inode.map_or(0, |other| other.position).max(version.position);
        let until = self.history.settled_after(position);
        let has_links = now.is_shared() || then.is_some_and(State::is_shared);
        let was_relinked =
            has_links && now.modified <= until && now.changed <= self.history.last_activity();
        Ok(now.is_directory() || now.changed <= until || was_relinked)
    }

    fn has_content_of(&mut self, written: &State, now: &State) -> io::Result<bool> {
        let stamp = |state: &State| (state.identity(), state.size, state.modified, state.changed);
        if now.size > Some(MAX_ALWAYS_HASHED) && stamp(written) == stamp(now) {
            return Ok(true);
        }
        self.contents.are_same(written, now)
    }
}

fn origin_of(version: &Version<'_>) -> Origin {
    if version.is_by_reins { Origin::Reins } else { Origin::Run }
}
