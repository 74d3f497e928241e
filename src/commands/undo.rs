//! `reins undo` and `reins gc`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use reins_audit::text;
use reins_policy::{Options, Places, Size};
use reins_store::{Collection, Difference, Moment, Outcome, RunDir, UndoRequest, Undone};

use super::options::{WhichRun, chosen_paths, runs};
use crate::output::{Colour, Painter, When, confirm, counted, relative, say, stdout};

const MOST_PREVIEWED: usize = 40;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("moment").args(["to", "last", "redo", "list"]))]
pub struct Undo {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Go back to just after this record; see `reins log` or --list
    #[arg(long, value_name = "SEQ")]
    to: Option<u64>,
    /// Take back only the agent's last command that changed something
    #[arg(long)]
    last: bool,
    /// Take back the latest undo
    #[arg(long)]
    redo: bool,
    /// List the agent's commands that can be gone back to
    #[arg(long)]
    list: bool,
    /// Show what would be done
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also overwrite what someone changed after the run
    #[arg(long)]
    force: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Undo {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let changes = run.changes()?;
        if self.list {
            let mut out = stdout();
            for point in changes.restore_points()? {
                writeln!(
                    out,
                    "--to {:<6} before {}  ({})",
                    point.seq,
                    text::shown(&*text::shortened(&point.command, 100)),
                    counted(point.changes, "change")
                )?;
            }
            return Ok(out.flush()?);
        }
        let mut request = UndoRequest::default();
        request.paths = chosen_paths(&self.paths)?;
        request.force = self.force;
        request.moment = match self.to {
            Some(seq) => Moment::After(seq),
            None if self.last => Moment::BeforeLastCommand,
            None if self.redo => Moment::BeforeLastUndo,
            None => Moment::Start,
        };
        if self.dry_run || !self.yes && std::io::stdin().is_terminal() {
            let differences = changes.preview_undo(&request)?;
            self.preview(&differences, run.base())?;
            if self.dry_run
                || !differences.is_empty()
                    && !confirm(&format!("undo {}?", counted(differences.len(), "change")))?
            {
                return Ok(());
            }
        }
        let undone = changes.undo(&request)?;
        report(&run, &undone)
    }

    fn preview(&self, differences: &[Difference], base: &Path) -> Result<()> {
        let (mut out, painter) = (stdout(), Painter::new(When::Auto));
        let listed =
            differences.iter().filter(|difference| self.dry_run || !difference.is_gits_own());
        let listed: Vec<_> =
            listed.take(if self.dry_run { usize::MAX } else { MOST_PREVIEWED }).collect();
        for difference in &listed {
            let (colour, verb, note) = match difference.outcome {
                _ if difference.is_conflict && !self.force => {
                    (Colour::Yellow, "leave", " (someone else has changed it)")
                }
                _ if difference.is_lost() => (Colour::Yellow, "leave", " (it was not saved)"),
                Outcome::Added => (Colour::Red, "remove", ""),
                Outcome::Removed => (Colour::Green, "restore", ""),
                Outcome::Modified | Outcome::Touched => (Colour::Cyan, "revert", ""),
            };
            writeln!(
                out,
                "{} {}{note}",
                painter.paint(colour, format!("{verb:<7}")),
                painter.paint(Colour::Plain, relative(&difference.path, base))
            )?;
        }
        if differences.len() > listed.len() {
            writeln!(
                out,
                "and {} more; --dry-run lists them all",
                differences.len() - listed.len()
            )?;
        }
        Ok(out.flush()?)
    }
}

fn report(run: &RunDir, undone: &Undone) -> Result<()> {
    for (path, why) in &undone.left {
        say(format!("left {}: {why}", relative(path, run.base())));
    }
    match undone.restored.len() {
        0 if undone.left.is_empty() => say("there is nothing to undo"),
        0 => {}
        count => say(format!(
            "undid {} of run {}; `reins undo --redo` takes that back",
            counted(count, "change"),
            run.info.id
        )),
    }
    ensure!(undone.left.is_empty(), "{} could not be undone", counted(undone.left.len(), "change"));
    Ok(())
}

#[derive(Args)]
pub struct Gc {
    /// Of this run only, however recent it is
    #[arg(long, value_name = "ID", conflicts_with = "older_than")]
    run: Option<String>,
    /// Of runs that ended at least this long ago [default: each run's keep_saved_days]
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u32>,
    /// Remove those runs' logs as well
    #[arg(long)]
    logs: bool,
}

impl Gc {
    pub fn run(self) -> Result<()> {
        if let Some(wanted) = &self.run {
            let run = runs()?.find(wanted)?;
            let title = run.title();
            let bytes = if self.logs { run.remove()? } else { run.remove_history()? };
            say(format!("freed {} from run {title}", Size(bytes)));
            return Ok(());
        }
        let mut collection = Collection::default();
        collection.older_than_days = self.older_than;
        collection.includes_logs = self.logs;
        collection.fallback = (&Options::default().load(&Places::find()?)?.settings).into();
        let collected = runs()?.collect(&collection)?;
        say(format!("freed {} from {}", Size(collected.bytes), counted(collected.runs, "run")));
        Ok(())
    }
}
