//! Compares the tree at an earlier moment with the tree now, name by name.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::authors::{Authors, Edit, Expected, Version};
use super::difference::{Outcome, has_same_metadata, is_within, leads_to, outcome_of};
use super::past::{Node, Past};
use super::run_times::RunTimes;
use crate::journal::{Content, Identity, State};
use crate::saved::ContentReader;

/// A larger file whose size and times are as the run left them is not hashed again.
const MAX_ALWAYS_HASHED: u64 = 1 << 20;

/// All that is known about one name.
#[derive(Clone, Debug)]
pub struct Lineage {
    pub path: PathBuf,
    pub then: Option<State>,
    pub now: Option<State>,
    /// Other people's edits in between, oldest first.
    pub edits: Vec<Edit>,
    /// The position of the first step on it in between.
    pub first_step: Option<usize>,
    pub origin: Origin,
    /// The present name of the file that had this one then, or of the file that replaced it.
    pub moved_to: Option<PathBuf>,
    /// Where a later prompt has moved what the steps left here.
    pub moved_later_to: Option<PathBuf>,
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
    /// The last of the lineage's edits.
    Edit,
}

/// What the earlier tree is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Present {
    Disk,
    /// The tree as the steps in question left it.
    EndOfSteps,
}

pub struct Comparison<'a> {
    pub authors: &'a Authors<'a>,
    /// The tree before the steps in question.
    past: &'a Past,
    /// The tree just after them, if other steps follow.
    later: &'a Past,
    present: Present,
    pub times: RunTimes<'a>,
    pub contents: ContentReader,
    /// For each file that had several names, one of them that still leads to it.
    pub anchors: HashMap<Identity, PathBuf>,
}

impl Lineage {
    /// Whether it is someone else's file in a folder that the run made.
    pub fn is_added_by_others(&self) -> bool {
        self.is_in_new_folder
            && self.then.is_none()
            && self.origin == Origin::Edit
            && self.last().is_none()
    }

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
        authors: &'a Authors<'a>,
        past: &'a Past,
        later: &'a Past,
        present: Present,
        times: RunTimes<'a>,
        contents: ContentReader,
    ) -> Self {
        Self { authors, past, later, present, times, contents, anchors: HashMap::new() }
    }

    /// Whether no step has changed or moved a name.
    pub fn is_untouched(&self, path: &Path) -> bool {
        let node = self.past.node(path);
        node.log.first_step.is_none() && node.live.as_deref() == Some(path)
    }

    /// The names that differ or that someone has edited, parents first. With `paths`, only those
    /// at, beneath or above them.
    pub fn lineages(&mut self, paths: &[PathBuf]) -> io::Result<Vec<Lineage>> {
        let mut lineages = Vec::new();
        self.visit_children(Path::new("/"), &self.past.root, paths, &mut lineages)?;

        // A name that differs only in having lost its hard links can anchor the others.
        lineages.retain(|lineage| {
            if let (Some(then), Some(now)) = (&lineage.then, &lineage.now)
                && then.is_shared()
                && !now.is_shared()
                && !self.anchors.contains_key(&then.identity())
                && has_same_metadata(then, now)
                && self.contents.are_same(then, now).unwrap_or(false)
            {
                self.anchors.insert(then.identity(), lineage.path.clone());
                return false;
            }
            true
        });
        Ok(lineages)
    }

    /// The lineage of any name, whether or not it differs.
    pub fn look(&mut self, path: &Path) -> io::Result<Lineage> {
        let mut lineage = self.begin_lineage(path, &self.past.node(path))?;
        self.find_origin(&mut lineage)?;
        Ok(lineage)
    }

    fn visit_children(
        &mut self,
        path: &Path,
        node: &Node,
        paths: &[PathBuf],
        lineages: &mut Vec<Lineage>,
    ) -> io::Result<()> {
        let mut names: BTreeSet<_> = node.children.keys().cloned().collect();
        // Only a directory that has moved, come or gone differs in names that the journal lacks.
        if node.live.as_deref() != Some(path) {
            names.extend(self.names_in(path)?);
            if let Some(live) = &node.live {
                names.extend(self.names_in(live)?);
            }
        }
        let is_new_folder = node.live.is_none() && node.saved.is_none();
        for name in names {
            let path = path.join(&name);
            if !is_within(&path, paths) && !leads_to(&path, paths) {
                continue;
            }
            let child = node.child(&name);
            let mut lineage = self.begin_lineage(&path, &child)?;
            lineage.is_in_new_folder = is_new_folder;
            let has_children = !child.children.is_empty()
                || lineage.then.iter().chain(&lineage.now).any(State::is_directory);
            let outcome =
                outcome_of(lineage.then.as_ref(), lineage.now.as_ref(), &mut self.contents)?;
            self.note_anchor(&lineage, outcome);
            // Someone may have put back by hand what the steps did.
            let is_history = self.present == Present::EndOfSteps && lineage.first_step.is_some();
            if outcome.is_some()
                || !lineage.edits.is_empty()
                || lineage.moved_later_to.is_some()
                || is_history
            {
                self.find_origin(&mut lineage)?;
                lineages.push(lineage);
            }
            if has_children {
                self.visit_children(&path, &child, paths, lineages)?;
            }
        }
        Ok(())
    }

    fn begin_lineage(&mut self, path: &Path, node: &Node) -> io::Result<Lineage> {
        let now = self.state_at(path)?;
        let live = match node.live.as_deref() {
            Some(live) if live == path => now.clone(),
            Some(live) => self.state_at(live)?,
            None => None,
        };
        let live = live.map(|live| self.times.identified(live));
        let is_gone = now.is_none()
            && node.log.first_step.is_some()
            && self.present == Present::Disk
            && matches!(self.authors.expected(path), Expected::Written(_) | Expected::Inherited);
        let moved_later_to = if is_gone { self.moved_later(path)? } else { None };
        let moved_to = node.live.as_ref().or(node.successor.as_ref());
        Ok(Lineage {
            path: path.to_owned(),
            then: self.past.state_of(node, live),
            now,
            edits: node.log.edits.iter().rev().cloned().collect(),
            first_step: node.log.first_step,
            origin: Origin::Run,
            moved_to: moved_to.filter(|other| *other != path).cloned(),
            moved_later_to,
            is_in_new_folder: false,
        })
    }

    fn state_at(&mut self, path: &Path) -> io::Result<Option<State>> {
        if self.present == Present::Disk {
            return self.contents.disk.state_at(path);
        }
        let node = self.later.node(path);
        let live = node.live.as_ref().map(|live| self.contents.disk.state_at(live)).transpose()?;
        Ok(self.later.state_of(&node, live.flatten()))
    }

    fn names_in(&mut self, path: &Path) -> io::Result<Vec<OsString>> {
        if self.present == Present::Disk {
            return self.contents.disk.names_in(path);
        }
        let node = self.later.node(path);
        let live = node.live.as_ref().map(|live| self.contents.disk.names_in(live)).transpose()?;
        Ok(live.into_iter().flatten().chain(node.children.keys().cloned()).collect())
    }

    fn moved_later(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        let node = self.later.node(path);
        let successor = node.successor.as_ref().filter(|_| node.saved.is_some());
        let Some(name) = node.live.as_ref().or(successor).filter(|name| *name != path) else {
            return Ok(None);
        };
        let is_file = self.contents.disk.state_at(name)?.is_some_and(|now| !now.is_directory());
        Ok(is_file.then(|| name.clone()))
    }

    fn note_anchor(&mut self, lineage: &Lineage, outcome: Option<Outcome>) {
        if let (Some(then), Some(now)) = (&lineage.then, &lineage.now)
            && then.is_shared()
            && (then.is_same_file(now) || outcome.is_none() && now.is_shared())
        {
            self.anchors.insert(then.identity(), lineage.path.clone());
        }
    }

    /// Compares the name with what the last step left there, and adds an edit if they differ.
    fn find_origin(&mut self, lineage: &mut Lineage) -> io::Result<()> {
        let now = lineage.now.as_ref();
        let base = match (self.authors.expected(&lineage.path), now) {
            (Expected::Absent | Expected::Others | Expected::Unknown, None) => return Ok(()),
            (Expected::Absent | Expected::Others, Some(_)) => None,
            (Expected::Inherited, None) => lineage.then.clone(),
            (Expected::Inherited | Expected::Unknown, Some(now)) => {
                let version = self.authors.version_of_inode(now);
                let Some((version, written)) = version.and_then(|own| Some((own, own.state?)))
                else {
                    let is_edited = !now.is_directory() && now.modified > self.times.ended;
                    lineage.origin =
                        if is_edited { Origin::InheritedAndEdited } else { Origin::Inherited };
                    return Ok(());
                };
                if self.has_content_of(written, now)? {
                    lineage.origin = origin_of(version);
                    return Ok(());
                }
                version.as_base(Some(now))
            }
            (Expected::Written(index), _) => {
                let version = self.authors.version(index);
                if let Some(now) = now
                    && self.is_as_left(version, lineage.then.as_ref(), now)?
                {
                    lineage.origin = origin_of(version);
                    return Ok(());
                }
                // Without a hash, the next step on the name tells what this one left.
                let hashed = version.as_base(now).filter(|base| base.content != Content::Lost);
                let next = self.later.node(&lineage.path).saved.clone().map(|next| *next);
                let next = next.filter(|next| next.content != Content::Untouched);
                let base = hashed.or(next.filter(|_| !version.is_by_reins));
                // If nothing is known of the run's version, it is like no other.
                let unknown = || State::of_bytes(Vec::new(), None).with_content(Content::Lost);
                Some(base.or(version.as_base(now)).unwrap_or_else(unknown))
            }
        };
        if self.present == Present::EndOfSteps {
            if base.as_ref().is_none_or(|base| base.content != Content::Lost) {
                lineage.now = base;
            }
            return Ok(());
        }
        lineage.edits.push(Edit::new(Edit::LATEST, base, lineage.now.clone()));
        lineage.origin = Origin::Edit;
        Ok(())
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
                if !is_superseded && version.is_link_edited_in(now) {
                    return Ok(false);
                }
            } else if !is_superseded {
                return Ok(base.mode == now.mode && self.has_content_of(&base, now)?);
            }
        }
        // With no hash to go by, a later change is someone else's. A directory's times move
        // whenever a name in it does, and a file's `ctime` whenever it gains or loses a link.
        let position = by_inode.map_or(0, |other| other.position).max(version.position);
        let until = self.times.settled_after(position);
        let has_links = now.is_shared() || then.is_some_and(State::is_shared);
        let was_relinked =
            has_links && now.modified <= until && now.changed <= self.times.last_activity();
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
