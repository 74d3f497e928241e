//! `reins undo`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use reins_agents::Request;
use reins_agents::socket::{self, UndoExtent};
use reins_model::text;
use reins_store::{
    Checkpoint, CheckpointKind, Difference, Moment, Outcome, RunDir, UndoRequest, Undone,
};

use super::options::{WhichRun, chosen_paths, enclosing_run};
use crate::output::{Colour, Painter, When, confirm, counted, relative, say, stdout};

const MAX_PREVIEWED: usize = 40;
const MAX_NAMED: usize = 40;
const MAX_FILES_IN_LIST: usize = 4;
const MAX_LABEL_BYTES: usize = 70;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("moment").args(["to", "last", "prompt", "redo", "list"]))]
pub struct Undo {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Go back to just after this record; see `reins log` or --list
    #[arg(long, value_name = "SEQ")]
    to: Option<u64>,
    /// Take back the last command that changed something; again steps further back
    #[arg(long)]
    last: bool,
    /// Take back the last prompt that changed something; again steps further back
    #[arg(long)]
    prompt: bool,
    /// Take back the latest undo
    #[arg(long)]
    redo: bool,
    /// List the prompts and commands that can be gone back to
    #[arg(long)]
    list: bool,
    /// Show what would be done
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also overwrite other people's edits to files, after saving them
    #[arg(long)]
    force: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Undo {
    pub fn run(self) -> Result<()> {
        if let Some(run) = enclosing_run() {
            return self.ask_from_inside(&run);
        }
        let run = self.which.find()?;
        let changes = run.changes()?;
        if self.list {
            return list(&changes.checkpoints()?, run.base());
        }
        if let Some((seq, last)) = self.to.zip(run.last_seq()) {
            ensure!(seq <= last, "run {} has no record {seq}; its last is {last}", run.title());
        }
        let request = self.request()?;
        if self.dry_run {
            return preview(&changes.preview_undo(&request)?, run.base(), Detail::Everything);
        }
        if !self.yes && std::io::stdin().is_terminal() {
            let differences = changes.preview_undo(&request)?;
            preview(&differences, run.base(), Detail::Summary)?;
            let question = format!("{} {}?", self.verb(), extent(&differences));
            if !differences.is_empty() && !confirm(&question)? {
                return Ok(());
            }
        }
        let _pause = reins_control::pause(&run)?;
        self.report(&run, &changes.undo(&request)?)
    }

    /// The model could have typed this, so the run's supervisor asks a person first.
    fn ask_from_inside(&self, run: &str) -> Result<()> {
        ensure!(
            !self.list && !self.dry_run && !self.force,
            "--list, --dry-run and --force work only outside the run; use another terminal"
        );
        let request = self.request()?;
        let extent = match request.moment {
            Moment::After(seq) => UndoExtent::After(seq),
            Moment::BeforeLastCommand => UndoExtent::Command,
            Moment::BeforeLastPrompt => UndoExtent::Prompt,
            Moment::BeforeLastUndo => UndoExtent::Undo,
            _ => UndoExtent::Run,
        };
        let paths = request.paths.into_iter().map(Into::into).collect();
        for line in socket::send(run, &Request::Undo { extent, paths })? {
            say(line);
        }
        Ok(())
    }

    fn request(&self) -> Result<UndoRequest> {
        let mut request = UndoRequest::default();
        request.paths = chosen_paths(&self.paths)?;
        request.force = self.force;
        request.moment = match self.to {
            Some(seq) => Moment::After(seq),
            None if self.last => Moment::BeforeLastCommand,
            None if self.prompt => Moment::BeforeLastPrompt,
            None if self.redo => Moment::BeforeLastUndo,
            None => Moment::Start,
        };
        Ok(request)
    }

    fn verb(&self) -> &'static str {
        if self.redo { "redo" } else { "undo" }
    }

    fn report(&self, run: &RunDir, undone: &Undone) -> Result<()> {
        let name = |path: &Path| relative(path, run.base());
        for line in &undone.damage {
            say(line);
        }
        let merged = undone.restored.iter().filter(|difference| difference.is_merged());
        for difference in merged.take(MAX_NAMED) {
            say(format!("kept someone else's edit to {}", name(&difference.path)));
        }
        for (path, why) in undone.left.iter().take(MAX_NAMED) {
            say(format!("left {}: {why}", name(path)));
        }
        if undone.left.len() > MAX_NAMED {
            say(format!("and {} more; --dry-run lists them", undone.left.len() - MAX_NAMED));
        }
        let top_folder = |path: &PathBuf| name(path).split('/').next().map(str::to_owned);
        for folder in undone.to_rebuild.iter().filter_map(top_folder).collect::<BTreeSet<_>>() {
            say(format!(
                "some build output in {folder} was not saved, for want of room; build it again"
            ));
        }
        for path in undone.discarded.iter().take(MAX_NAMED) {
            say(format!(
                "there was no room to keep the run's {}, so a redo will lack it",
                name(path)
            ));
        }

        say_unmatched(&self.paths, undone, run.base())?;
        let has_news = !undone.left.is_empty() || !undone.damage.is_empty();
        let changed = format!("{} of run {}", extent(&undone.restored), run.title());
        if undone.restored.is_empty() && !has_news {
            say(format!("there is nothing to {}", self.verb()));
        } else if !undone.restored.is_empty() && self.redo {
            say(format!("redid {changed}"));
        } else if !undone.restored.is_empty() {
            say(format!(
                "undid {changed}; `reins undo --redo{}` takes that back",
                self.which.flag()
            ));
        }
        for note in &undone.notes {
            say(note);
        }
        ensure!(
            undone.left.is_empty(),
            "{} could not be undone",
            counted(undone.left.len(), "change")
        );
        ensure!(undone.damage.is_empty(), "some changes may not have been undone");
        Ok(())
    }
}

/// Names the chosen paths at which nothing was done, since they may be mistyped.
pub fn say_unmatched(paths: &[PathBuf], report: &Undone, base: &Path) -> Result<()> {
    let restored = report.restored.iter().map(|difference| &difference.path);
    let reported = Vec::from_iter(restored.chain(report.left.iter().map(|(path, _)| path)));
    for path in paths {
        let spellings = chosen_paths(std::slice::from_ref(path))?;
        if !reported.iter().any(|name| spellings.iter().any(|path| name.starts_with(path))) {
            say(format!("found no change at {}", relative(&spellings[0], base)));
        }
    }
    Ok(())
}

/// Git's own files are many and mean little to a person, so they are counted apart.
pub fn extent(differences: &[Difference]) -> String {
    let in_git = differences.iter().filter(|difference| difference.is_gits_own()).count();
    match (differences.len() - in_git, in_git) {
        (others, 0) => counted(others, "change"),
        (0, in_git) => format!("{} to git", counted(in_git, "change")),
        (others, in_git) => format!("{} and {in_git} to git", counted(others, "change")),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Everything,
    Summary,
}

fn preview(differences: &[Difference], base: &Path, detail: Detail) -> Result<()> {
    let mut out = stdout();
    let painter = Painter::new(When::Auto);
    let mut listed = Vec::from_iter(differences);
    if detail == Detail::Summary {
        listed.retain(|difference| !difference.is_gits_own() || difference.obstacle().is_some());
        listed.truncate(MAX_PREVIEWED);
    }
    for difference in &listed {
        let (colour, verb, note) = match (difference.obstacle(), difference.outcome) {
            (Some(why), _) => (Colour::Yellow, "leave", Some(why)),
            _ if difference.is_lost() => (Colour::Yellow, "leave", Some("it was not saved")),
            _ if difference.is_merged() => {
                (Colour::Cyan, "merge", Some("someone else's edit stays"))
            }
            (_, Outcome::Added) => (Colour::Red, "remove", None),
            (_, Outcome::Removed) => (Colour::Green, "restore", None),
            (_, Outcome::Modified | Outcome::Touched) => (Colour::Cyan, "revert", None),
        };
        let note = note.map(|note| format!(" ({note})")).unwrap_or_default();
        let line = format!("{}{note}", relative(&difference.path, base));
        let verb = painter.paint(colour, format!("{verb:<7}"));
        writeln!(out, "{verb} {}", painter.paint(Colour::Plain, line))?;
    }
    if differences.len() > listed.len() {
        writeln!(out, "and {} more; --dry-run lists them all", differences.len() - listed.len())?;
    }
    Ok(out.flush()?)
}

/// One line for each checkpoint. Commands are indented beneath their prompts.
fn list(checkpoints: &[Checkpoint], base: &Path) -> Result<()> {
    let mut out = stdout();
    let painter = Painter::new(When::Auto);
    let zone = TimeZone::system();
    let mut command_indent = "";
    for checkpoint in checkpoints {
        let words = checkpoint.label.split_whitespace().collect::<Vec<_>>().join(" ");
        let label = text::shortened(&words, MAX_LABEL_BYTES);
        let (colour, label) = match checkpoint.kind {
            CheckpointKind::Command => (Colour::Plain, format!("{command_indent}$ {label}")),
            CheckpointKind::Manual => (Colour::Bold, format!("checkpoint {label}")),
            _ if label.is_empty() => (Colour::Bold, "> (Enter)".to_owned()),
            _ => (Colour::Bold, format!("> {label}")),
        };
        if checkpoint.kind != CheckpointKind::Command {
            command_indent = "  ";
        }
        let time = checkpoint.time.and_then(|time| Timestamp::try_from(time).ok());
        let time = time.map(|time| time.to_zoned_datetime(zone.clone()).strftime("%T").to_string());
        writeln!(
            out,
            "--to {:<6} {}  {}  {}",
            checkpoint.seq,
            painter.paint(Colour::Dim, time.unwrap_or_default()),
            painter.paint(colour, label.trim_end()),
            painter.paint(Colour::Dim, format!("({})", files_of(checkpoint, base))),
        )?;
    }
    Ok(out.flush()?)
}

fn files_of(checkpoint: &Checkpoint, base: &Path) -> String {
    let named = checkpoint.files.iter().take(MAX_FILES_IN_LIST);
    let mut parts: Vec<_> = named.map(|file| relative(&file.path, base)).collect();
    if checkpoint.files.len() > parts.len() {
        parts.push(format!("{} more", checkpoint.files.len() - parts.len()));
    }
    if checkpoint.changes_git {
        parts.push("git".into());
    }
    if parts.is_empty() {
        parts.push("no files".into());
    }
    let state = if checkpoint.is_undone { "; undone" } else { "" };
    format!("{}{state}", parts.join(", "))
}
