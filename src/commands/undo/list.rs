//! `reins undo --list`: a row for each prompt that changed something, and for its commands.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use reins_model::PromptSource;
use reins_store::{FileDetail, Turn, UndoState};

use crate::commands::options::WhichRun;
use crate::commands::wording;
use crate::output::{Colour, Painter, When, local_time, say, stdout};

const MAX_FILES: usize = 4;

pub fn print(which: &WhichRun, limit: usize) -> Result<()> {
    let mut prompts = which.prompts()?;
    let earlier = prompts.retain_latest(limit);
    prompts.fill(FileDetail::Names);
    let mut out = stdout();
    let painter = Painter::new(When::Auto);
    if let Some(line) = wording::earlier_prompts(&earlier) {
        writeln!(out, "{}", painter.paint(Colour::Dim, line))?;
    }
    let has_several_runs = prompts.turns.iter().any(|turn| turn.run != prompts.turns[0].run);
    let mut last_run = "";
    for turn in &prompts.turns {
        let rows = rows_of(turn);
        // `--to` counts the records of one run.
        if has_several_runs
            && !rows.is_empty()
            && std::mem::replace(&mut last_run, &turn.run) != turn.run
        {
            let run = prompts.run_of(turn);
            let heading = format!(
                "run {} in {}, {}",
                run.title(),
                run.base().display(),
                local_time(turn.time, "%F")
            );
            writeln!(out, "{}", painter.paint(Colour::Dim, heading))?;
        }
        for Row { seq, time, colour, label, files, state } in rows {
            let state = wording::state(state).map(|state| format!("; {state}")).unwrap_or_default();
            writeln!(
                out,
                "--to {seq:<6} {}  {}  {}",
                painter.paint(Colour::Dim, local_time(time, "%T")),
                painter.paint(colour, label),
                painter.paint(Colour::Dim, format!("({files}{state})")),
            )?;
        }
    }
    out.flush()?;
    for line in &prompts.damage {
        say(line);
    }
    Ok(())
}

struct Row {
    seq: u64,
    time: Timestamp,
    colour: Colour,
    label: String,
    files: String,
    state: UndoState,
}

fn rows_of(turn: &Turn) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut indent = "";
    if let Some(seq) = turn.checkpoint.filter(|_| turn.source != PromptSource::Start) {
        let number = turn.number.map(|number| number.to_string()).unwrap_or_default();
        let mut label = format!("{number}> {}", wording::label(&turn.title()));
        // A prompt's only command needs no row of its own.
        if let [only] = &turn.undo_points[..] {
            label += &format!("  $ {}", wording::label(&only.command));
        }
        let source = turn.files.iter().filter(|file| !file.is_build_output);
        let names = Vec::from_iter(source.take(MAX_FILES).map(wording::file));
        let files = files_of(names, turn.file_count, turn.changes_git);
        rows.push(Row {
            seq,
            time: turn.time,
            colour: Colour::Bold,
            label,
            files,
            state: turn.state(),
        });
        if turn.undo_points.len() == 1 {
            return rows;
        }
        indent = "  ";
    }
    rows.extend(turn.undo_points.iter().map(|point| Row {
        seq: point.seq,
        time: point.time.unwrap_or(turn.time),
        colour: Colour::Plain,
        label: format!("{indent}$ {}", wording::label(&point.command)),
        files: files_of(point.files.clone(), point.file_count, point.changes_git),
        state: point.state,
    }));
    rows
}

fn files_of(mut names: Vec<String>, count: usize, changes_git: bool) -> String {
    if names.is_empty() && count > 0 {
        names.push("build output".into());
    } else if count > names.len() {
        names.push(format!("{} more", count - names.len()));
    }
    if changes_git {
        names.push("git".into());
    }
    if names.is_empty() { "no files".into() } else { names.join(", ") }
}
