//! Works out what a name should hold once the run's changes are gone and other people's stay.

use std::io;

use similar::{MergeResolution, TextMerge};

use crate::authors::Edit;
use crate::compare::{Origin, Story};
use crate::contents::{Contents, is_text};
use crate::difference::{Difference, Outcome, is_damage};
use crate::state::{Content, State};

/// Larger files are not merged, so the run's versions of them are known only by their hashes.
pub const MAX_MERGED_SIZE: u64 = 4 << 20;

pub const EDITED: &str = "someone else has changed it; --force overwrites it";
const STRANGER: &str = "someone else has made it; --force removes it";
const KEPT_THEIRS: &str = "it is as someone else last left it, since their edit overlaps the run's";

/// What the differences are wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To show the run's work and nobody else's.
    Diff,
    Undo,
    /// To restore the earlier state as it was, over other people's edits.
    ForcedUndo,
}

#[expect(clippy::large_enum_variant, reason = "it is only ever returned")]
enum Merged {
    Clean(Option<State>),
    Conflict,
}

/// `None` if there is nothing to take back.
pub fn resolve(
    story: &Story,
    purpose: Purpose,
    contents: &mut Contents,
) -> io::Result<Option<Difference>> {
    let mut difference = match resolve_edits(story, purpose, contents) {
        Err(error) if is_damage(&error) => {
            Some(Difference::conflict(&story.path, error.to_string()))
        }
        other => other?,
    };
    if let Some(difference) = &mut difference {
        difference.is_own = story.origin == Origin::Run;
        difference.moved_to = story.moved_to.clone();
    }
    Ok(difference)
}

fn resolve_edits(
    story: &Story,
    purpose: Purpose,
    contents: &mut Contents,
) -> io::Result<Option<Difference>> {
    let path = &story.path;
    let mut target = story.then.clone();
    if purpose == Purpose::ForcedUndo {
        return Difference::between(path, target, story.now.clone(), contents);
    }
    if let (Some(target), Some(now)) = (&mut target, &story.now)
        && story.origin == Origin::InheritedAndEdited
        && target.content == now.content
    {
        // An older time would hide the edit from build tools.
        target.modified = now.modified;
    }

    let edits: Vec<_> = story.edits.iter().filter(|edit| !edit.is_overruled).collect();
    for (index, edit) in edits.iter().enumerate() {
        match carry_over(edit.base.as_ref(), edit.found.as_ref(), target.as_ref(), contents)? {
            Merged::Clean(merged) => target = merged,
            Merged::Conflict => return conflict(story, target, &edits[index..], purpose, contents),
        }
    }
    let is_stranger = story.is_in_new_folder
        && story.then.is_none()
        && story.origin == Origin::Edit
        && story.last().is_none();
    if is_stranger && purpose == Purpose::Undo {
        let mut difference = Difference::new(path, Outcome::Added, None, story.now.clone());
        difference.block(STRANGER);
        return Ok(Some(difference));
    }
    let mut difference = Difference::between(path, target, story.now.clone(), contents)?;
    if let Some(difference) = &mut difference {
        difference.is_merged = !edits.is_empty() && difference.outcome == Outcome::Modified;
    }
    Ok(difference)
}

/// `edits` begin with the one that cannot be merged into `target`.
fn conflict(
    story: &Story,
    target: Option<State>,
    edits: &[&Edit],
    purpose: Purpose,
    contents: &mut Contents,
) -> io::Result<Option<Difference>> {
    let path = &story.path;
    if purpose == Purpose::Diff {
        let mut by_run = story.now.clone();
        // Format 1 does not know what the run left.
        let is_unknown = |base: &State| base.content == Content::Lost;
        for edit in edits.iter().rev().filter(|edit| !edit.base.as_ref().is_some_and(is_unknown)) {
            by_run = match carry_over(
                edit.found.as_ref(),
                edit.base.as_ref(),
                by_run.as_ref(),
                contents,
            )? {
                Merged::Clean(without_edit) => without_edit,
                Merged::Conflict => edit.base.clone(),
            };
        }
        let mut difference = Difference::between(path, target, by_run, contents)?;
        if let Some(difference) = &mut difference {
            difference.block(EDITED);
        }
        return Ok(difference);
    }
    // If the run went on to destroy the edit, leaving the file would not keep it.
    if let Some(last) = edits.last().filter(|edit| edit.found.is_some())
        && !holds_edit(story.now.as_ref(), last, contents)?
    {
        let mut difference =
            Difference::between(path, last.found.clone(), story.now.clone(), contents)?;
        if let Some(difference) = &mut difference {
            difference.remark = Some(KEPT_THEIRS.into());
        }
        return Ok(difference);
    }
    let mut difference =
        Difference::between(path, story.then.clone(), story.now.clone(), contents)?;
    if let Some(difference) = &mut difference {
        difference.block(EDITED);
    }
    Ok(difference)
}

fn holds_edit(state: Option<&State>, edit: &Edit, contents: &mut Contents) -> io::Result<bool> {
    match carry_over(edit.base.as_ref(), edit.found.as_ref(), state, contents)? {
        Merged::Clean(merged) => contents.are_same_or_absent(merged.as_ref(), state),
        Merged::Conflict => Ok(false),
    }
}

/// Makes the change from `base` to `edited` in `other`.
fn carry_over(
    base: Option<&State>,
    edited: Option<&State>,
    other: Option<&State>,
    contents: &mut Contents,
) -> io::Result<Merged> {
    let mut merged = if contents.are_same_or_absent(base, edited)? {
        other.cloned()
    } else if contents.are_same_or_absent(other, edited)?
        || contents.are_same_or_absent(other, base)?
    {
        edited.cloned()
    } else {
        let (Some(base), Some(edited), Some(other)) = (base, edited, other) else {
            return Ok(Merged::Conflict);
        };
        let mut read = |state: &State| contents.read(state, MAX_MERGED_SIZE);
        let (Some(base), Some(ours), Some(theirs)) = (read(base)?, read(edited)?, read(other)?)
        else {
            return Ok(Merged::Conflict);
        };
        let Some(text) = merge_text(&base, &ours, &theirs) else { return Ok(Merged::Conflict) };
        // Its time is the edit's, so that repeating an undo finds nothing more to do.
        Some(State { modified: edited.modified, ..State::of_bytes(text, Some(other)) })
    };
    if let (Some(merged), Some(base), Some(edited), Some(other)) =
        (&mut merged, base, edited, other)
        && [base, edited, other].iter().all(|state| state.kind() == merged.kind())
    {
        merged.mode = if base.mode == edited.mode { other.mode } else { edited.mode };
    }
    Ok(Merged::Clean(merged))
}

/// A three-way merge by lines. As in git, changes to neighbouring lines conflict.
fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if ![base, ours, theirs].into_iter().all(is_text) {
        return None;
    }
    let merge = TextMerge::from_lines(base, ours, theirs);
    let are_neighbours = merge.regions().windows(2).any(|pair| {
        let resolutions = [pair[0].resolution(), pair[1].resolution()];
        resolutions.contains(&MergeResolution::Ours)
            && resolutions.contains(&MergeResolution::Theirs)
    });
    if merge.is_conflicted() || are_neighbours {
        return None;
    }
    let mut text = Vec::new();
    merge.to_writer(&mut text).ok()?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_merge_unless_they_touch() {
        type Case = (&'static str, [&'static [u8]; 3], Option<&'static [u8]>);
        let cases: [Case; 6] = [
            ("apart", [b"a\nb\nc\n", b"A\nb\nc\n", b"a\nb\nC\n"], Some(b"A\nb\nC\n")),
            ("same line", [b"a\n", b"b\n", b"c\n"], None),
            ("neighbours", [b"a\n", b"a\nmine\n", b"b\n"], None),
            ("no last line end", [b"a\nb\nc", b"A\nb\nc", b"a\nb\nC"], Some(b"A\nb\nC")),
            (
                "CRLF and Latin-1",
                [b"a\r\n\xe9\r\nc\r\n", b"A\r\n\xe9\r\nc\r\n", b"a\r\n\xe9\r\nC\r\n"],
                Some(b"A\r\n\xe9\r\nC\r\n"),
            ),
            ("binary", [b"a\n\0\nc\n", b"A\n\0\nc\n", b"a\n\0\nC\n"], None),
        ];
        for (name, [base, ours, theirs], expected) in cases {
            assert_eq!(merge_text(base, ours, theirs).as_deref(), expected, "{name}");
        }
    }
}
