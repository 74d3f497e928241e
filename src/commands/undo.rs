//! `reins undo` and `reins gc`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use reins_audit::{Run, text};
use reins_history::{Difference, Moment, Outcome};
use reins_policy::{Options, Places, Size};

use super::options::{WhichRun, base_of, chosen_paths, history_of, store};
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
        let (history, base) = (history_of(&run)?, base_of(&run));
        if self.list {
            let mut out = stdout();
            for point in history.restore_points() {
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
        ensure!(
            self.dry_run || !run.is_live(),
            "run {} is still going; undo it once it has ended",
            run.info.id
        );
        let paths = chosen_paths(&self.paths)?;
        let moment = match self.to {
            Some(seq) => Moment::After(seq),
            None if self.last => Moment::BeforeLastCommand,
            None if self.redo => Moment::BeforeLastUndo,
            None => Moment::Start,
        };
        if self.dry_run || !self.yes && std::io::stdin().is_terminal() {
            let differences = history.differences(moment, &paths)?;
            self.preview(&differences, base)?;
            if self.dry_run
                || !differences.is_empty()
                    && !confirm(&format!("undo {}?", counted(differences.len(), "change")))?
            {
                return Ok(());
            }
        }
        let undone = history.undo(moment, &paths, self.force)?;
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

fn report(run: &Run, undone: &reins_history::Undone) -> Result<()> {
    for (path, why) in &undone.left {
        say(format!("left {}: {why}", relative(path, base_of(run))));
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
    /// Of runs that ended at least this long ago [default: keep_saved_days]
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u32>,
    /// Remove those runs' logs as well
    #[arg(long)]
    logs: bool,
}

impl Gc {
    pub fn run(self) -> Result<()> {
        let settings = Options::default().load(&Places::find()?)?.settings;
        let crate::run::Collected { runs, bytes } = crate::run::collect(
            &store()?,
            &settings,
            self.older_than.unwrap_or(settings.keep_saved_days),
            self.logs,
        )?;
        say(format!("freed {} from {}", Size(bytes), counted(runs, "run")));
        Ok(())
    }
}
