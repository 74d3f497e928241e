//! `reins diff`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use clap::Args;
use reins_audit::text::shown_lines;
use reins_store::{Changes, Difference, FileDiff, Moment, Outcome};

use super::options::{WhichRun, chosen_paths};
use crate::output::{Colour, Painter, When, counted, relative, stdout};

#[derive(Args)]
pub struct Diff {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Count the changed lines of each file
    #[arg(long)]
    stat: bool,
    /// Include git's own files
    #[arg(long)]
    all: bool,
    /// Only the changes after this record
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: When,
    /// Do not use a pager
    #[arg(long)]
    no_pager: bool,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let changes = run.changes()?;
        let paths = chosen_paths(&self.paths)?;
        let moment = self.since.map_or(Moment::Start, Moment::After);
        let mut differences = changes.differences(moment, &paths)?;
        let shows_git = self.all || paths.iter().any(|path| path.iter().any(|name| name == ".git"));
        differences.retain(|difference| {
            !difference.is_directory() && (shows_git || !difference.is_gits_own())
        });

        let printer =
            Printer { changes: &changes, base: run.base(), painter: Painter::new(self.color) };
        let print = |out: &mut dyn Write| {
            if self.stat {
                printer.statistics(out, &differences)
            } else {
                printer.patches(out, &differences)
            }
        };
        match (!self.no_pager && !differences.is_empty()).then(pager).flatten() {
            Some(mut pager) => {
                let printed = pager
                    .stdin
                    .take()
                    .map_or(Ok(()), |input| print(&mut crate::output::output_to(input)));
                pager.wait()?;
                printed
            }
            None => print(&mut stdout()),
        }
    }
}

fn pager() -> Option<std::process::Child> {
    let chosen = std::env::var("PAGER").ok();
    let mut command = Command::new(if chosen.is_some() { "sh" } else { "less" });
    command.args(chosen.iter().flat_map(|line| ["-c", line])).stdin(Stdio::piped());
    command.env("LESS", std::env::var_os("LESS").unwrap_or_else(|| "FRX".into()));
    (std::io::stdout().is_terminal() && chosen.as_deref() != Some(""))
        .then(|| command.spawn().ok())?
}

struct Printer<'a> {
    changes: &'a Changes,
    base: &'a Path,
    painter: Painter,
}

impl Printer<'_> {
    /// `None` where only times or attributes differ, which a diff cannot show.
    fn diff(&self, difference: &Difference) -> Result<Option<(String, FileDiff)>> {
        let diff = self.changes.diff(difference)?;
        let is_visible = difference.outcome != Outcome::Touched || diff.modes.0 != diff.modes.1;
        Ok(is_visible.then(|| (relative(&difference.path, self.base), diff)))
    }

    fn patches(&self, out: &mut dyn Write, differences: &[Difference]) -> Result<()> {
        for difference in differences {
            let Some((name, diff)) = self.diff(difference)? else { continue };
            let side = |letter, mode: Option<u32>| {
                mode.map_or("/dev/null".to_owned(), |_| {
                    format!("{letter}/{}", name.trim_start_matches('/'))
                })
            };
            let (old, new) = (side('a', diff.modes.0), side('b', diff.modes.1));
            let mut header =
                vec![format!("diff --git {} {}", side('a', Some(0)), side('b', Some(0)))];
            match diff.modes {
                (None, Some(mode)) => header.push(format!("new file mode {mode:o}")),
                (Some(mode), None) => header.push(format!("deleted file mode {mode:o}")),
                (Some(old), Some(new)) if old != new => {
                    header.extend([format!("old mode {old:o}"), format!("new mode {new:o}")])
                }
                _ => {}
            }
            match diff.obstacle.filter(|_| difference.outcome != Outcome::Touched) {
                Some("binary") => header.push(format!("Binary files {old} and {new} differ")),
                Some(obstacle) => header.push(format!("Files {old} and {new} differ ({obstacle})")),
                None if !diff.hunks.is_empty() => {
                    header.extend([format!("--- {old}"), format!("+++ {new}")])
                }
                None => {}
            }
            header
                .iter()
                .try_for_each(|line| writeln!(out, "{}", self.painter.paint(Colour::Bold, line)))?;
            for line in diff.hunks.split_inclusive(|&byte| byte == b'\n') {
                let colour = [(b'+', Colour::Green), (b'-', Colour::Red), (b'@', Colour::Cyan)]
                    .into_iter()
                    .find(|(sign, _)| *sign == line[0]);
                // A carriage return is harmless at the end of a line, and a patch needs it there.
                let ending = if line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
                let text = shown_lines(&line[..line.len() - ending.len()]);
                write!(
                    out,
                    "{}{ending}",
                    self.painter
                        .paint_escaped(colour.map_or(Colour::Plain, |(_, colour)| colour), &text)
                )?;
            }
        }
        Ok(out.flush()?)
    }

    fn statistics(&self, out: &mut dyn Write, differences: &[Difference]) -> Result<()> {
        let (mut files, mut added, mut removed) = (0, 0, 0);
        let width = differences
            .iter()
            .map(|difference| relative(&difference.path, self.base).chars().count())
            .max()
            .unwrap_or(0)
            .min(60);
        for difference in differences {
            let Some((name, diff)) = self.diff(difference)? else { continue };
            (files, added, removed) = (files + 1, added + diff.added, removed + diff.removed);
            let counts = format!(
                "{} {}",
                self.painter.paint(Colour::Green, format!("+{}", diff.added)),
                self.painter.paint(Colour::Red, format!("-{}", diff.removed))
            );
            writeln!(
                out,
                " {} | {}",
                self.painter.paint(Colour::Plain, format!("{name:<width$}")),
                diff.obstacle.map_or(counts, str::to_owned)
            )?;
        }
        writeln!(
            out,
            " {} changed, {} added, {removed} removed",
            counted(files, "file"),
            counted(added, "line")
        )?;
        Ok(out.flush()?)
    }
}
