//! Lists what an undo would do.

use std::io::Write;

use anyhow::Result;
use reins_store::{FileGroup, FileGroups, MovedRef, Preview, RunDir, undo_step};

use crate::commands::wording;
use crate::output::{Colour, Painter, When, stdout};

/// So many rows stand above a question.
const MAX_SUMMARY_ROWS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Everything,
    Source,
    Summary,
}

impl Detail {
    pub fn of(all: bool, dry_run: bool) -> Self {
        match (all, dry_run) {
            (true, _) => Self::Everything,
            (false, true) => Self::Source,
            (false, false) => Self::Summary,
        }
    }
}

pub fn print(run: &RunDir, preview: &Preview, detail: Detail) -> Result<()> {
    let plan = &preview.differences;
    let mut groups = FileGroups::of_all(run, plan);
    let mut rows = Vec::new();
    let mut output = Vec::new();
    let mut changes_git = false;
    for difference in plan {
        let (verb, note) = undo_step(difference);
        match groups.of(difference) {
            FileGroup::Output if detail != Detail::Everything && note.is_none() => {
                output.extend((!difference.is_directory()).then_some(&*difference.path));
            }
            FileGroup::Git if detail != Detail::Everything && note.is_none() => changes_git = true,
            _ => rows.push((verb, note, difference)),
        }
    }
    let mut unlisted = 0;
    if detail == Detail::Summary && rows.len() > MAX_SUMMARY_ROWS {
        rows.sort_by_key(|(_, note, _)| note.is_none());
        unlisted = rows.drain(MAX_SUMMARY_ROWS..).count();
    }

    let mut out = stdout();
    let painter = Painter::new(When::Auto);
    let mut print_row = |verb: &str, text: String| {
        let colour = match verb {
            "leave" => Colour::Yellow,
            "remove" => Colour::Red,
            "restore" => Colour::Green,
            _ => Colour::Cyan,
        };
        let verb = painter.paint(colour, format!("{verb:<7}"));
        writeln!(out, "{verb} {}", painter.paint(Colour::Plain, text))
    };
    for (verb, note, difference) in rows {
        let note = note.map(|note| format!(" ({note})")).unwrap_or_default();
        print_row(verb, run.name_of(&difference.path) + &note)?;
    }
    if unlisted > 0 {
        print_row("and", format!("{unlisted} more; --dry-run lists them all"))?;
    }
    if !output.is_empty() {
        print_row("revert", wording::build_output(output.len(), &groups.places(output)))?;
    }
    for moved in &preview.refs {
        print_row("git", MovedRef::from(moved).summary)?;
    }
    if changes_git && preview.refs.is_empty() {
        print_row("revert", wording::git_files(&[]).into())?;
    }
    Ok(out.flush()?)
}
