//! What each prompt and each command changed.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::authors::{Authors, Expected};
use crate::contents::Contents;
use crate::difference::{Difference, Outcome};
use crate::journal::{BY_REINS, Entry, Step};
use crate::past::{Force, Past};
use crate::state::{Content, State};
use crate::timeline::{self, CheckpointKind, Partial, Span};
use crate::{History, repository};

/// A point that undo can go back to, and what the run changed between it and the next.
///
/// A command ends at the next checkpoint of any kind. The other kinds end at the next that is no
/// command, so they include the changes of the commands that follow them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The record to go back to, as in `reins undo --to`.
    pub seq: u64,
    /// What made it.
    pub kind: CheckpointKind,
    /// The prompt's text, the command line, or what the person typed. It may be empty.
    pub label: String,
    /// When it was made. Format 1 does not say.
    pub time: Option<SystemTime>,
    /// The files that differ, apart from git's own. A folder is among them only if it was moved.
    pub files: Vec<Difference>,
    /// Whether it changed a repository: its commits, refs or index.
    pub changes_git: bool,
    /// How many changes there were, those that left nothing behind included.
    pub steps: usize,
    /// Whether all of that has been undone.
    pub is_undone: bool,
}

/// What a span left, gathered from its end backwards.
#[derive(Default)]
struct Endings<'a> {
    names: BTreeMap<&'a Path, Ending>,
    /// The name that each moved file or folder has at the span's end.
    moves: HashMap<&'a Path, PathBuf>,
}

/// A name that a span changed.
struct Ending {
    /// After the last step on that name.
    state: Option<State>,
    is_move: bool,
    /// Where the span went on to take it, by moving a folder above it.
    carried_to: Option<PathBuf>,
}

impl Endings<'_> {
    fn destination_of(&self, path: &Path) -> Option<PathBuf> {
        let moved = path.ancestors().skip(1).find(|folder| self.moves.contains_key(folder))?;
        Some(self.moves[moved].join(path.strip_prefix(moved).ok()?))
    }
}

impl History {
    /// The checkpoints that a change follows, oldest first.
    pub fn checkpoints(&self) -> io::Result<Vec<Checkpoint>> {
        let authors = Authors::new(self.entries.iter().enumerate());
        let mut walk = Walk { authors, past: Past::new(), contents: Contents::new(self.folder()) };
        let undone = timeline::undone_ranges(&self.entries, Partial::IsDone);
        let undone_by_path = timeline::undone_ranges_by_path(&self.entries);
        let mut spans = timeline::spans(&self.entries);
        let mut checkpoints = Vec::new();
        let mut of_prompt = Endings::default();
        let mut of_command = Endings::default();

        for (position, entry) in self.entries.iter().enumerate().rev() {
            if let Entry::Change { seq, step } = entry {
                if *seq != BY_REINS {
                    walk.note_endings(step, [&mut of_prompt, &mut of_command])?;
                }
                let edit = walk.authors.edits.get(&position);
                walk.past.rewind(position, step, edit, Force::Unforced);
            }
            let Some(span) = spans.pop_if(|span| span.entries.start == position) else { continue };
            let mut endings = std::mem::take(&mut of_command);
            if span.kind != CheckpointKind::Command {
                endings = std::mem::take(&mut of_prompt);
            }
            let steps: Vec<_> = timeline::significant_steps(&self.entries, &span).collect();
            if steps.is_empty() && span.kind != CheckpointKind::Manual {
                continue;
            }
            let is_in_git = |at: &usize| match &self.entries[*at] {
                Entry::Change { step, .. } => repository::is_inside_git_folder(step.path()),
                _ => false,
            };
            let files = walk.differences(endings)?;
            let changes_git = steps.iter().any(is_in_git);
            let covers_steps = |ranges: &Vec<Range<usize>>| {
                steps.iter().all(|at| ranges.iter().any(|range| range.contains(at)))
            };
            let is_restored =
                |file: &Difference| undone_by_path.get(&*file.path).is_some_and(covers_steps);
            let is_undone_by_path =
                !changes_git && !files.is_empty() && files.iter().all(is_restored);
            let Span { seq, kind, label, time, .. } = span;
            checkpoints.push(Checkpoint {
                seq,
                kind,
                label,
                time: time.map(|(seconds, nanoseconds)| {
                    SystemTime::UNIX_EPOCH + Duration::new(seconds as u64, nanoseconds as u32)
                }),
                files,
                changes_git,
                steps: steps.len(),
                is_undone: !steps.is_empty() && (covers_steps(&undone) || is_undone_by_path),
            });
        }
        checkpoints.reverse();
        Ok(checkpoints)
    }
}

struct Walk<'a> {
    authors: Authors<'a>,
    past: Past,
    contents: Contents,
}

impl Walk<'_> {
    /// To be called just before the step is rewound.
    fn note_endings<'a>(&mut self, step: &'a Step, spans: [&mut Endings<'a>; 2]) -> io::Result<()> {
        let is_move = matches!(step, Step::Rename { .. });
        let mut paths = step.changed_paths();
        paths.retain(|path| !repository::is_inside_git_folder(path));
        for endings in spans {
            for path in &paths {
                if !endings.names.contains_key(path) {
                    let state = self.left_by_run(path)?;
                    let carried_to = endings.destination_of(path);
                    endings.names.insert(path, Ending { state, is_move, carried_to });
                }
            }
            if let Step::Rename { from, to, exchange: false, .. } = step {
                let to = to.path();
                let moved_again = endings.moves.remove(to).or_else(|| endings.destination_of(to));
                endings.moves.insert(from.path(), moved_again.unwrap_or_else(|| to.to_owned()));
            }
        }
        Ok(())
    }

    fn differences(&mut self, endings: Endings<'_>) -> io::Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for (&name, ending) in &endings.names {
            let Ending { state, is_move, carried_to } = ending;
            let before = self.state(name)?;
            // Tools fill a folder under a temporary name, which would mean nothing to a person.
            let path = match carried_to {
                Some(path) if before.is_none() && endings.names.contains_key(&**path) => continue,
                Some(path) if before.is_none() => path,
                _ => name,
            };
            let after = state.clone();
            let difference = Difference::between(path, before, after, &mut self.contents)?;
            differences.extend(difference.filter(|difference| {
                let modes = [&difference.then, &difference.now].map(|s| s.as_ref().map(|s| s.mode));
                let is_visible = difference.outcome != Outcome::Touched || modes[0] != modes[1];
                is_visible && (*is_move || !difference.is_directory())
            }));
        }
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(differences)
    }

    fn state(&mut self, path: &Path) -> io::Result<Option<State>> {
        let node = self.past.node(path);
        let live = node.live.as_ref().map(|live| self.contents.disk.state_at(live)).transpose()?;
        Ok(self.past.state_of(&node, live.flatten()))
    }

    /// The name's state at this point, without what someone else did to it next.
    fn left_by_run(&mut self, path: &Path) -> io::Result<Option<State>> {
        let node = self.past.node(path);
        if let Some(edit) = node.log.edits.last()
            && node.log.first_step == Some(edit.position)
        {
            return Ok(edit.base.clone());
        }
        if let (Some(live), None) = (&node.live, &node.saved) {
            match self.authors.expected(live) {
                Expected::Absent => return Ok(None),
                Expected::Written(index) => {
                    let state = self.authors.version(index).as_base(None);
                    if let Some(state @ State { content: Content::Saved(_), .. }) = state {
                        return Ok(Some(state));
                    }
                }
                _ => {}
            }
        }
        self.state(path)
    }
}
