//! `reins show`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use reins_model::text::{deed, shortened};
use reins_model::{Answer, PromptSource};
use reins_store::{
    FileDetail, MovedRef, Prompts, RunDir, Turn, TurnCommand, TurnFile, TurnRefusal, command_text,
};

use super::markdown::{self, Section};
use super::options::WhichRun;
use super::view;
use super::wording::{self, DEFAULT_PROMPTS};
use crate::output::{Colour, Painter, When, local_time, say, stdout, write_json};

/// How many commands, files and refusals a prompt shows, so that several prompts fit on a screen.
const MAX_COMMANDS: usize = 4;
const MAX_COMMITS: usize = 4;
const MAX_FILES: usize = 8;
const MAX_REFUSALS: usize = 3;
const MAX_EFFECTS: usize = 5;
const DEFAULT_WIDTH: usize = 100;
/// A page wraps its lines.
const MARKDOWN_WIDTH: usize = 300;
const NOTHING: &str = "no prompt, command or change";
const INDENT: &str = "            ";

#[derive(Args)]
pub struct Show {
    /// Only this run, by its name or id [default: all of this repository's]
    #[arg(value_name = "RUN", conflicts_with = "run")]
    name: Option<String>,
    #[command(flatten)]
    which: WhichRun,
    /// Only the prompt with this number, in full
    #[arg(long, value_name = "N")]
    prompt: Option<usize>,
    /// Only the latest N prompts [default: 200, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Print one JSON object for each prompt
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a CI job's summary or a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// List every command, file and refusal, in full
    #[arg(long, short)]
    all: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: When,
}

impl Show {
    pub fn run(mut self) -> Result<()> {
        self.which.run = self.which.run.or(self.name.take());
        let mut prompts = self.which.prompts()?;
        if let Some(number) = self.prompt {
            prompts.retain_number(number)?;
        }
        let default_limit = if self.json { usize::MAX } else { DEFAULT_PROMPTS };
        let earlier = prompts.retain_latest(self.limit.unwrap_or(default_limit));
        let shows_all = self.all || self.prompt.is_some();
        prompts.fill(match view::reader() {
            // Even a count of lines would tell of a file that the run may not read.
            Some(_) => FileDetail::Names,
            None if shows_all || self.json => FileDetail::Lines(usize::MAX),
            None => FileDetail::Lines(MAX_FILES),
        });

        let mut out = stdout();
        if self.markdown {
            out.write_all(self.as_markdown(&prompts, &earlier, shows_all)?.as_bytes())?;
            return finish(out, &prompts);
        }
        let painter = Painter::new(self.color);
        if !self.json
            && let Some(line) = wording::earlier_prompts(&earlier)
        {
            writeln!(out, "{}", painter.paint(Colour::Dim, line))?;
        }
        let width = terminal_width();
        let mut last_run = "";
        for turn in &prompts.turns {
            if self.json {
                write_json(&mut out, serde_json::json!(turn))?;
                continue;
            }
            let printer = Printer { run: prompts.run_of(turn), painter, width, shows_all };
            if std::mem::replace(&mut last_run, &turn.run) != turn.run {
                writeln!(out, "{}", printer.heading())?;
            }
            writeln!(out, "{}", printer.prompt_line(turn))?;
            for line in printer.details(turn) {
                writeln!(out, "{INDENT}{line}")?;
            }
        }
        if prompts.turns.is_empty() && !self.json {
            let run = &self.which.find()?;
            writeln!(out, "{}", Printer { run, painter, width, shows_all }.heading())?;
            writeln!(out, "{INDENT}{NOTHING}")?;
        }
        finish(out, &prompts)
    }

    fn as_markdown(&self, prompts: &Prompts, earlier: &[Turn], shows_all: bool) -> Result<String> {
        let painter = Painter::new(When::Never);
        let mut sections = Vec::from_iter(prompts.turns.iter().map(|turn| {
            let run = prompts.run_of(turn);
            let printer = Printer { run, painter, width: MARKDOWN_WIDTH, shows_all };
            Section {
                run: printer.heading(),
                number: turn.number,
                title: printer.fitted(&turn.title()),
                state: wording::state(turn.state()),
                lines: printer.details(turn),
            }
        }));
        if sections.is_empty() {
            let run = &self.which.find()?;
            let run = Printer { run, painter, width: MARKDOWN_WIDTH, shows_all }.heading();
            let title = NOTHING.into();
            sections.push(Section { run, number: None, title, state: None, lines: Vec::new() });
        }
        let max_bytes = if shows_all { usize::MAX } else { markdown::COMMENT_BYTES };
        let earlier = wording::count_prompts(earlier);
        Ok(markdown::document(&sections, earlier, &prompts.damage, max_bytes))
    }
}

fn finish(mut out: impl Write, prompts: &Prompts) -> Result<()> {
    out.flush()?;
    for line in &prompts.damage {
        say(line);
    }
    ensure!(prompts.damage.is_empty(), "some of what happened may be missing");
    Ok(())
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
    width: usize,
    shows_all: bool,
}

impl Printer<'_> {
    fn heading(&self) -> String {
        let state = self.run.state();
        let started = local_time(self.run.info.started, "%F");
        let folder = self.run.base().display();
        let heading = format!("run {} in {folder}, {started}, {state}", self.run.title());
        self.painter.paint(Colour::Dim, heading)
    }

    fn prompt_line(&self, turn: &Turn) -> String {
        let number = turn.number.map(|number| number.to_string()).unwrap_or_default();
        let mut line = format!(
            "{} {}  {}",
            self.painter.paint(Colour::Yellow, format!("{number:>4}")),
            self.painter.paint(Colour::Cyan, local_time(turn.time, "%R")),
            self.painter.paint(Colour::Bold, self.fitted(&turn.title())),
        );
        if let Some(state) = wording::state(turn.state()) {
            line += &self.painter.paint(Colour::Yellow, format!(" ({state})"));
        }
        line
    }

    fn details(&self, turn: &Turn) -> Vec<String> {
        let mut lines = Vec::new();
        // What came before the first prompt has the run's own command as its title.
        let own = (turn.source == PromptSource::Start).then(|| command_text(&turn.label));
        let is_own = |entry: &TurnCommand| {
            entry.command == turn.label || Some(&entry.command) == own.as_ref()
        };
        let commands = Vec::from_iter(turn.commands.iter().filter(|entry| !is_own(entry)));
        let listed = self.listed(&commands, MAX_COMMANDS);
        lines.extend(listed.iter().map(|command| self.command_line(command)));
        let unlisted = commands.len() - listed.len() + turn.command_count - turn.commands.len();
        lines.extend(self.more(unlisted, "commands"));

        let listed = self.listed(&turn.tool_calls, MAX_COMMANDS);
        for call in listed {
            let line =
                format!("tool {} {}", call.tool, call.arguments.as_deref().unwrap_or_default());
            lines.push(self.painter.paint(Colour::Plain, self.fitted(line.trim_end())));
        }
        lines.extend(self.more(turn.tool_call_count - listed.len(), "tool calls"));

        lines.extend(self.file_lines(turn));
        lines.extend(turn.refs.iter().flat_map(|moved| self.ref_lines(moved)));
        let listed = self.listed(&turn.effects, MAX_EFFECTS);
        for effect in listed {
            lines.push(self.painter.paint(Colour::Yellow, self.fitted(&effect.to_string())));
        }
        lines.extend(self.more(turn.effects.len() - listed.len(), "that undo cannot reach"));
        if !turn.containers.is_empty() {
            let line = format!("containers: {}", turn.containers.join(", "));
            lines.push(self.painter.paint(Colour::Dim, self.fitted(&line)));
        }
        if !turn.hosts.reached().is_empty() {
            let hosts = turn.hosts.reached().join(", ");
            lines.push(self.painter.paint(Colour::Dim, self.fitted(&format!("reached {hosts}"))));
        }
        let listed = self.listed(&turn.refusals, MAX_REFUSALS);
        lines.extend(listed.iter().map(|refusal| self.refusal_line(refusal)));
        lines.extend(self.more(turn.refusals.len() - listed.len(), "refusals"));
        lines
    }

    fn command_line(&self, command: &TurnCommand) -> String {
        let line =
            self.painter.paint(Colour::Plain, self.fitted(&format!("$ {}", command.command)));
        match command.status {
            None | Some(0) => line,
            Some(status) => line + &self.painter.paint(Colour::Red, format!("  (exit {status})")),
        }
    }

    fn ref_lines(&self, moved: &MovedRef) -> Vec<String> {
        if moved.gained.is_empty() {
            return vec![self.painter.paint(Colour::Cyan, self.fitted(&moved.summary))];
        }
        let listed = self.listed(&moved.gained, MAX_COMMITS);
        let line = |commit| self.fitted(&format!("commit on {}: {commit}", moved.name));
        let mut lines = Vec::from_iter(
            listed.iter().map(|commit| self.painter.paint(Colour::Cyan, line(commit))),
        );
        lines.extend(self.more(moved.commit_count - listed.len(), "commits"));
        lines
    }

    /// As many files on each line as fit.
    fn file_lines(&self, turn: &Turn) -> Vec<String> {
        let output_count = if self.shows_all { 0 } else { turn.build_output_count };
        let named_count = turn.file_count - output_count;
        let named = &turn.files[..named_count.min(turn.files.len())];
        let listed = self.listed(named, MAX_FILES);
        let mut lines: Vec<String> = Vec::new();
        let mut used = 0;
        for file in listed {
            let (colour, counts) = line_counts(file);
            let path = self.fitted(&wording::file(file));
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
        if output_count > 0 {
            let line = wording::build_output(output_count, &turn.build_output_places);
            lines.push(self.painter.paint(Colour::Dim, self.fitted(&line)));
        }
        lines
    }

    fn refusal_line(&self, refusal: &TurnRefusal) -> String {
        let target = self.run.name_of(Path::new(&refusal.target));
        let why = if refusal.answer == Some(Answer::Denied) { "you said no" } else { &refusal.why };
        let by = refusal.by.as_ref().map(|by| format!(", by {by}")).unwrap_or_default();
        let verb = if refusal.action == "tool" { "call" } else { &refusal.action };
        let line = format!("refused to {}{by}: {why}", deed(verb, &target));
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
