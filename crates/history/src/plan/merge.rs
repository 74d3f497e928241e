//! Works out what a name should hold once the run's changes are gone and other people's stay.

use std::io;

use similar::{MergeResolution, TextMerge};

use super::authors::Edit;
use super::compare::{Lineage, Origin};
use super::difference::{Difference, Outcome, is_damage};
use crate::journal::{Content, State};
use crate::saved::{ContentReader, MAX_MERGED_SIZE, is_text};

pub const EDITED: &str = "someone else, or a later prompt, has changed it; --force overwrites it";
const ADDED_BY_OTHERS: &str = "someone else has made it; --force removes it";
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
    lineage: &Lineage,
    purpose: Purpose,
    contents: &mut ContentReader,
) -> io::Result<Option<Difference>> {
    let mut difference = match resolve_edits(lineage, purpose, contents) {
        Err(error) if is_damage(&error) => {
            Some(Difference::conflict(&lineage.path, error.to_string()))
        }
        other => other?,
    };
    // An undo gives a file a new time, for build tools to notice. That is nothing to take back.
    if matches!(lineage.origin, Origin::Reins | Origin::Edit) {
        difference.take_if(|difference| difference.is_only_in_time());
    }
    if let Some(difference) = &mut difference {
        difference.is_own = lineage.origin == Origin::Run;
        difference.moved_to = lineage.moved_to.clone();
    }
    Ok(difference)
}

fn resolve_edits(
    lineage: &Lineage,
    purpose: Purpose,
    contents: &mut ContentReader,
) -> io::Result<Option<Difference>> {
    let path = &lineage.path;
    let mut target = lineage.then.clone();
    if purpose == Purpose::ForcedUndo {
        return Difference::between(path, target, lineage.now.clone(), contents);
    }
    if let (Some(name), Purpose::Undo) = (&lineage.moved_later_to, purpose) {
        let why = format!("a later prompt has moved it to {}; undo that first", name.display());
        return Ok(Some(Difference::conflict(path, why)));
    }
    if let (Some(target), Some(now)) = (&mut target, &lineage.now)
        && lineage.origin == Origin::InheritedAndEdited
        && target.content == now.content
    {
        // An older time would hide the edit from build tools.
        target.modified = now.modified;
    }

    let edits: Vec<_> = lineage.edits.iter().filter(|edit| !edit.is_overruled).collect();
    for (index, edit) in edits.iter().enumerate() {
        match carry_over(edit.base.as_ref(), edit.found.as_ref(), target.as_ref(), contents)? {
            Merged::Clean(merged) => target = merged,
            Merged::Conflict => {
                return conflict(lineage, target, &edits[index..], purpose, contents);
            }
        }
    }
    if lineage.is_added_by_others() && purpose == Purpose::Undo {
        let mut difference = Difference::new(path, Outcome::Added, None, lineage.now.clone());
        difference.block(ADDED_BY_OTHERS);
        return Ok(Some(difference));
    }
    let mut difference = Difference::between(path, target, lineage.now.clone(), contents)?;
    if let Some(difference) = &mut difference {
        difference.is_merged = !edits.is_empty() && difference.outcome == Outcome::Modified;
    }
    Ok(difference)
}

/// `edits` begin with the one that cannot be merged into `target`.
fn conflict(
    lineage: &Lineage,
    target: Option<State>,
    edits: &[&Edit],
    purpose: Purpose,
    contents: &mut ContentReader,
) -> io::Result<Option<Difference>> {
    let path = &lineage.path;
    if purpose == Purpose::Diff {
        let mut by_run = lineage.now.clone();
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
        && !holds_edit(lineage.now.as_ref(), last, contents)?
    {
        let mut difference =
            Difference::between(path, last.found.clone(), lineage.now.clone(), contents)?;
        if let Some(difference) = &mut difference {
            difference.remark = Some(KEPT_THEIRS.into());
        }
        return Ok(difference);
    }
    let mut difference =
        Difference::between(path, lineage.then.clone(), lineage.now.clone(), contents)?;
    if let Some(difference) = &mut difference {
        difference.block(EDITED);
    }
    Ok(difference)
}

fn holds_edit(
    state: Option<&State>,
    edit: &Edit,
    contents: &mut ContentReader,
) -> io::Result<bool> {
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
    contents: &mut ContentReader,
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
