//! `reins runs` and `reins status`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use reins_model::text;
use reins_store::{RunDir, RunState, command_text};

use super::options::{current_directory, runs};
use crate::output::{Colour, Painter, When, counted, local_time, say, stdout, write_json};

const MAX_TITLE_BYTES: usize = 70;

#[derive(Args)]
pub struct Runs {
    /// List the runs of every project, not only this repository's
    #[arg(long, short)]
    all: bool,
    /// Print one JSON object for each run of every project
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub fn run(self) -> Result<()> {
        let mut out = stdout();
        let mut listed = Vec::new();
        if !self.all && !self.json {
            listed = runs()?.of_repository(&current_directory()?);
        }
        let is_local = !listed.is_empty();
        if !is_local {
            listed = runs()?.all();
        }
        let has_several_folders = listed.iter().any(|run| run.base() != listed[0].base());
        for run in &listed {
            if self.json {
                let mut json = run.to_json();
                json["first_prompt"] = run.first_prompt().into();
                write_json(&mut out, json)?;
            } else {
                writeln!(out, "{}", row(run, has_several_folders || !is_local))?;
            }
        }
        Ok(out.flush()?)
    }
}

/// The repository's latest run, and those that are live or staged, with what each waits for.
pub fn status() -> Result<()> {
    let here = current_directory()?;
    let runs = runs()?.of_repository(&here);
    let Some(latest) = runs.last() else {
        say("nothing has run here; start an agent with `reins claude`, or see `reins --help`");
        return Ok(());
    };
    let mut out = stdout();
    for run in &runs {
        let id = run.name().unwrap_or(run.id());
        let is_staged = run.stage_folder().exists();
        if !is_staged && !run.is_live() && run.id() != latest.id() {
            continue;
        }
        writeln!(out, "{}", row(run, !run.is_at(&here)))?;
        let waiting = reins_control::questions(std::slice::from_ref(run)).len();
        if waiting > 0 {
            writeln!(out, "    {} waiting; see `reins pending`", counted(waiting, "question"))?;
        }
        if run.is_live() {
            for (asked, real) in run.ports() {
                writeln!(out, "    its port {asked} is localhost:{real}")?;
            }
        }
        if is_staged {
            writeln!(out, "    its changes are staged; see `reins diff --run {id}`")?;
        }
    }
    Ok(out.flush()?)
}

fn row(run: &RunDir, names_folder: bool) -> String {
    let painter = Painter::new(When::Auto);
    let state = run.state();
    let colour = match state {
        RunState::Live => Colour::Green,
        RunState::Finished(0) => Colour::Dim,
        RunState::Finished(_) => Colour::Yellow,
        RunState::Killed => Colour::Red,
    };
    let mut columns = vec![
        painter.paint(Colour::Cyan, run.title()),
        local_time(run.info.started, "%F %R"),
        painter.paint(colour, format!("{:<8}", state.to_string())),
    ];
    if names_folder {
        columns.push(painter.paint(Colour::Dim, text::of_path(run.base())));
    }
    let command = || format!("$ {}", command_text(&run.info.command).replace('\n', "; "));
    let title = run.first_prompt().unwrap_or_else(command);
    columns.push(painter.paint(Colour::Plain, text::shortened(&title, MAX_TITLE_BYTES)));
    columns.join("  ")
}
