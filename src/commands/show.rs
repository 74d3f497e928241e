//! `reins show`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;
use reins_model::text::shortened;
use reins_model::{Answer, PromptSource};
use reins_store::{RunDir, RunState, Turn, TurnFile, TurnRefusal};

use super::options::WhichRun;
use crate::output::{Colour, Painter, When, counted, relative, stdout};

/// How many commands, files and refusals a prompt shows, so that several prompts fit on a screen.
const MAX_COMMANDS: usize = 4;
const MAX_FILES: usize = 8;
const MAX_REFUSALS: usize = 3;
const DEFAULT_WIDTH: usize = 100;
const INDENT: &str = "       ";

#[derive(Args)]
pub struct Show {
    #[command(flatten)]
    which: WhichRun,
    /// Print one JSON object for each prompt
    #[arg(long)]
    json: bool,
    /// List every command, file and refusal, in full
    #[arg(long, short)]
    all: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: When,
}

impl Show {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let turns = run.turns(run.log()?)?;
        let mut out = stdout();
        if self.json {
            for turn in turns {
                writeln!(out, "{}", serde_json::json!(turn))?;
            }
            return Ok(out.flush()?);
        }
        let printer = Printer {
            run: &run,
            painter: Painter::new(self.color),
            zone: TimeZone::system(),
            width: terminal_width(),
            shows_all: self.all,
        };
        writeln!(out, "{}", printer.heading())?;
        for turn in &turns {
            writeln!(out, "{}", printer.prompt_line(turn))?;
            for line in printer.details(turn) {
                writeln!(out, "{INDENT}{line}")?;
            }
        }
        Ok(out.flush()?)
    }
}

fn terminal_width() -> usize {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col >= 40 => size.ws_col.into(),
        _ => DEFAULT_WIDTH,
    }
}

struct Printer<'a> {
    run: &'a RunDir,
    painter: Painter,
    zone: TimeZone,
    width: usize,
    shows_all: bool,
}

impl Printer<'_> {
    fn heading(&self) -> String {
        let state = match self.run.state() {
            RunState::Live => "still going".to_owned(),
            RunState::Finished(status) => format!("exit {status}"),
            RunState::Killed => "killed".to_owned(),
        };
        let started = self.run.info.started.to_zoned_datetime(self.zone.clone()).strftime("%F");
        let folder = self.run.base().display();
        let heading = format!("run {} in {folder}, {started}, {state}", self.run.title());
        self.painter.paint(Colour::Dim, heading)
    }

    fn prompt_line(&self, turn: &Turn) -> String {
        let time = turn.time.to_zoned_datetime(self.zone.clone()).strftime("%R").to_string();
        let label = match (turn.source, turn.label.as_str()) {
            (PromptSource::Manual, "") => "(a checkpoint)",
            (_, "") => "(a prompt)",
            (_, label) => label,
        };
        let mut line = self.painter.paint(Colour::Cyan, time) + "  ";
        line += &self.painter.paint(Colour::Bold, self.fitted(label));
        if turn.is_undone {
            line += &self.painter.paint(Colour::Yellow, " (undone)");
        }
        line
    }

    fn details(&self, turn: &Turn) -> Vec<String> {
        let mut lines = Vec::new();
        // A run with no prompts is labelled with its first command.
        let commands = turn.commands.iter().filter(|entry| entry.command != turn.label);
        let commands = Vec::from_iter(commands);
        let listed = self.listed(&commands, MAX_COMMANDS);
        for entry in listed {
            let command = self.fitted(&format!("$ {}", entry.command));
            lines.push(self.painter.paint(Colour::Plain, command));
        }
        let unlisted = commands.len() - listed.len() + turn.command_count - turn.commands.len();
        lines.extend(self.more(unlisted, "commands"));

        lines.extend(self.file_lines(turn));
        if !turn.hosts.reached().is_empty() {
            let hosts = turn.hosts.reached().join(", ");
            lines.push(self.painter.paint(Colour::Dim, self.fitted(&format!("reached {hosts}"))));
        }
        let listed = self.listed(&turn.refusals, MAX_REFUSALS);
        lines.extend(listed.iter().map(|refusal| self.refusal_line(refusal)));
        lines.extend(self.more(turn.refusals.len() - listed.len(), "refusals"));
        lines
    }

    /// As many files on each line as fit.
    fn file_lines(&self, turn: &Turn) -> Vec<String> {
        // Build output is listed last, so whatever a turn does not list after it is output too.
        let is_named = |file: &TurnFile| self.shows_all || !file.is_build_output;
        let (named, output) = turn.files.split_at(turn.files.partition_point(is_named));
        let named_count = if output.is_empty() { turn.file_count } else { named.len() };
        let listed = self.listed(named, MAX_FILES);
        let mut lines: Vec<String> = Vec::new();
        let mut used = 0;
        for file in listed {
            let (colour, counts) = line_counts(file);
            let path = self.fitted(&file.path);
            let length = path.chars().count() + counts.len() + 4;
            let item = format!(
                "{} {}",
                self.painter.paint(Colour::Plain, path),
                self.painter.paint(colour, counts)
            );
            match lines.last_mut() {
                Some(line) if INDENT.len() + used + length <= self.width => {
                    *line += &format!(",  {item}");
                    used += length;
                }
                _ => {
                    lines.push(item);
                    used = length;
                }
            }
        }
        lines.extend(self.more(named_count - listed.len(), "files"));
        if let Some(first) = output.first() {
            let files = counted(turn.file_count - named_count, "file");
            let line = format!("{files} of build output, such as {}", first.path);
            lines.push(self.painter.paint(Colour::Dim, self.fitted(&line)));
        }
        lines
    }

    fn refusal_line(&self, refusal: &TurnRefusal) -> String {
        let target = relative(Path::new(&refusal.target), self.run.base());
        let why = if refusal.answer == Some(Answer::Denied) { "you said no" } else { &refusal.why };
        let line = format!("refused to {} {target}: {why}", refusal.action);
        self.painter.paint(Colour::Red, self.fitted(&line))
    }

    fn listed<'i, T>(&self, items: &'i [T], limit: usize) -> &'i [T] {
        if self.shows_all { items } else { &items[..items.len().min(limit)] }
    }

    fn more(&self, count: usize, nouns: &str) -> Option<String> {
        if count == 0 {
            return None;
        }
        let remedy = if self.shows_all { "see `reins log`" } else { "see --all" };
        Some(self.painter.paint(Colour::Dim, format!("more {nouns}: {count}; {remedy}")))
    }

    /// One line that fits beside the indent.
    fn fitted(&self, text: &str) -> String {
        let line = text.replace('\n', "; ");
        if self.shows_all { line } else { shortened(&line, self.width - INDENT.len()).into_owned() }
    }
}

fn line_counts(file: &TurnFile) -> (Colour, String) {
    match (file.added.unwrap_or(0), file.removed.unwrap_or(0)) {
        (0, 0) => (Colour::Dim, format!("({})", file.outcome)),
        (added, 0) => (Colour::Green, format!("+{added}")),
        (0, removed) => (Colour::Red, format!("-{removed}")),
        (added, removed) => (Colour::Yellow, format!("+{added} -{removed}")),
    }
}
