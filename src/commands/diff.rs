//! `reins diff`.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use clap::Args;
use reins_model::text::shown_lines;
use reins_store::{
    Changes, Difference, FileDiff, FileGroup, FileGroups, Moment, Outcome, RunDir, names_of,
};
use serde_json::json;

use super::choice::{Choice, check_prompt_number, suggest_other_run};
use super::options::{WhichRun, chosen_paths};
use super::view::{self, Visibility};
use super::wording;
use crate::output::{Colour, Painter, When, counted, output_to, say, stdout, write_json};

const MAX_NAME_WIDTH: usize = 60;
/// How many files, and how much of them, an editor is given at once.
const MAX_TEXTS: usize = 200;
const MAX_TEXTS_BYTES: usize = 8 << 20;

#[derive(Args)]
pub struct Diff {
    /// Only what is at or under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    which: WhichRun,
    /// Count the changed lines of each file
    #[arg(long)]
    stat: bool,
    /// Print each file's whole text before and after, as a line of JSON, for an editor
    #[arg(long, hide = true, conflicts_with = "stat")]
    texts: bool,
    /// Include ignored files, build output and git's own files
    #[arg(long, short)]
    all: bool,
    /// Only the changes after this record
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// Only one prompt: that with this number in `reins show`, or else what `reins undo --prompt` takes back
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, conflicts_with = "since")]
    prompt: Option<Option<usize>>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: When,
    /// Do not use a pager
    #[arg(long)]
    no_pager: bool,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let Choice { run, moment, .. } = match (self.since, self.prompt) {
            (Some(seq), _) => Choice::of_run(&self.which, Moment::After(seq))?,
            (None, Some(number)) => Choice::of_prompt(&self.which, number)?,
            (None, None) => Choice::of_run(&self.which, Moment::Start)?,
        };
        let mut changes = run.changes()?;
        let paths = chosen_paths(&self.paths)?;
        check_prompt_number(self.prompt, &self.paths)?;
        let mut listing = changes.listing(moment, &paths, |_| true)?;
        let names = listing.differences.iter().flat_map(names_of);
        let mut groups = FileGroups::about(&run, names.chain(paths.iter().map(PathBuf::as_path)));
        // What the user names is shown, whatever it is.
        let is_named = |file: &Difference, groups: &mut FileGroups<'_>| {
            let mut named = paths.iter().filter(|path| file.path.starts_with(path));
            named.any(|path| *path == file.path || groups.of_folder(path) != FileGroup::Source)
        };
        let mut output = Vec::new();
        listing.differences.retain(|file| {
            let group = groups.of(file);
            let is_shown = self.all || group == FileGroup::Source || is_named(file, &mut groups);
            if !is_shown && group == FileGroup::Output {
                output.push(file.path.clone());
            }
            is_shown
        });

        let mut hidden = HashSet::new();
        if let Some(reader) = view::reader() {
            listing.differences.retain(|file| file.path.starts_with(run.base()));
            let names = Vec::from_iter(listing.differences.iter().flat_map(names_of));
            for (path, visibility) in view::visibility(&reader, &names)? {
                match visibility {
                    Visibility::Plain => {}
                    Visibility::Masked => changes.mask(&path),
                    Visibility::Hidden => hidden.extend([path]),
                }
            }
        }

        let printer =
            Printer { changes: &changes, run: &run, hidden, painter: Painter::new(self.color) };
        let print = |out: &mut dyn Write| {
            if self.stat {
                printer.statistics(out, &listing.differences)
            } else if self.texts {
                printer.texts(out, &listing.differences)
            } else {
                printer.patches(out, &listing.differences)
            }
        };
        let wants_pager = !self.no_pager && !listing.differences.is_empty();
        if wants_pager && let Some(mut pager) = start_pager() {
            let printed = pager.stdin.take().map_or(Ok(()), |input| print(&mut output_to(input)));
            pager.wait()?;
            printed?;
        } else {
            print(&mut stdout())?;
        }
        if !output.is_empty() {
            let places = groups.places(output.iter().map(PathBuf::as_path));
            say(format!("also {}; --all shows them", wording::build_output(output.len(), &places)));
        }
        let is_plain = moment == Moment::Start && paths.is_empty() && self.which.run.is_none();
        if is_plain && listing.differences.is_empty() && output.is_empty() {
            suggest_other_run(&run, "diff")?;
        }
        for line in &listing.damage {
            say(line);
        }
        ensure!(listing.damage.is_empty(), "some changes may be missing");
        Ok(())
    }
}

fn start_pager() -> Option<Child> {
    if !std::io::stdout().is_terminal() {
        return None;
    }
    let mut command = match std::env::var_os("PAGER") {
        Some(line) if line.is_empty() => return None,
        Some(line) => {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(line);
            shell
        }
        None => Command::new("less"),
    };
    command.env("LESS", std::env::var_os("LESS").unwrap_or_else(|| "FRX".into()));
    command.stdin(Stdio::piped()).spawn().ok()
}

struct Printer<'a> {
    changes: &'a Changes,
    run: &'a RunDir,
    /// The files whose lines the reader may not see.
    hidden: HashSet<PathBuf>,
    painter: Painter,
}

impl Printer<'_> {
    /// `None` where only times or attributes differ, which a diff cannot show.
    fn diff(&self, difference: &Difference) -> Result<Option<FileDiff>> {
        let mut diff = self.changes.diff(difference)?;
        if names_of(difference).any(|path| self.hidden.contains(path)) {
            let obstacle = Some("this run may not read it");
            diff = FileDiff { obstacle, modes: diff.modes, ..FileDiff::default() };
        }
        let is_visible = difference.outcome != Outcome::Touched
            || diff.modes.0 != diff.modes.1
            || difference.renamed_from().is_some();
        Ok(is_visible.then_some(diff))
    }

    fn patches(&self, out: &mut dyn Write, differences: &[Difference]) -> Result<()> {
        for difference in differences.iter().flat_map(Difference::split_by_kind) {
            let Some(diff) = self.diff(&difference)? else { continue };
            for line in self.header(&difference, &diff) {
                writeln!(out, "{}", self.painter.paint(Colour::Bold, line))?;
            }
            for line in diff.hunks.split_inclusive(|&byte| byte == b'\n') {
                let colour = match line[0] {
                    b'+' => Colour::Green,
                    b'-' => Colour::Red,
                    b'@' => Colour::Cyan,
                    _ => Colour::Plain,
                };
                // A carriage return is harmless at the end of a line, and a patch needs it there.
                let ending = if line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
                let text = shown_lines(&line[..line.len() - ending.len()]);
                write!(out, "{}{ending}", self.painter.paint_escaped(colour, &text))?;
            }
        }
        Ok(out.flush()?)
    }

    /// A file that cannot be shown so is named on standard error.
    fn texts(&self, out: &mut dyn Write, differences: &[Difference]) -> Result<()> {
        let mut room = MAX_TEXTS_BYTES;
        for difference in differences.iter().take(MAX_TEXTS) {
            let Some(diff) = self.diff(difference)? else { continue };
            let name = self.run.name_of(&difference.path);
            if let Some(old) = difference.renamed_from() {
                say(format!("{} was renamed to {name}", self.run.name_of(old)));
            } else if let (Some(old), Some(new)) = diff.modes
                && old != new
            {
                say(format!("the mode of {name} went from {old:o} to {new:o}"));
            }
            if difference.outcome == Outcome::Touched {
                continue;
            }
            let texts =
                if diff.obstacle.is_none() { self.changes.texts(difference)? } else { None };
            let Some([old, new]) = texts.filter(|[old, new]| old.len() + new.len() <= room) else {
                say(format!("{name} differs ({})", diff.obstacle.unwrap_or("see `reins diff`")));
                continue;
            };
            room -= old.len() + new.len();
            let (old, new) = (diff.modes.0.map(|_| old), diff.modes.1.map(|_| new));
            let path = difference.path.to_string_lossy();
            write_json(
                &mut &mut *out,
                json!({"path": path, "name": name, "old": old, "new": new}),
            )?;
        }
        if let Some(more @ 1..) = differences.len().checked_sub(MAX_TEXTS) {
            say(format!("and {more} more; name some files, or add --stat"));
        }
        Ok(out.flush()?)
    }

    /// The lines before a file's hunks, as git writes them.
    fn header(&self, difference: &Difference, diff: &FileDiff) -> Vec<String> {
        let name = |path| self.run.name_of(path).trim_start_matches('/').to_owned();
        let new_name = name(&difference.path);
        let old_name = difference.renamed_from().map_or(new_name.clone(), name);
        let mut header = vec![format!("diff --git a/{old_name} b/{new_name}")];
        match diff.modes {
            (None, Some(mode)) => header.push(format!("new file mode {mode:o}")),
            (Some(mode), None) => header.push(format!("deleted file mode {mode:o}")),
            (Some(old), Some(new)) if old != new => {
                header.extend([format!("old mode {old:o}"), format!("new mode {new:o}")]);
            }
            _ => {}
        }
        if difference.renamed_from().is_some() {
            header.extend([format!("rename from {old_name}"), format!("rename to {new_name}")]);
        }
        let old = diff.modes.0.map_or("/dev/null".to_owned(), |_| format!("a/{old_name}"));
        let new = diff.modes.1.map_or("/dev/null".to_owned(), |_| format!("b/{new_name}"));
        if diff.is_binary() {
            header.push(format!("Binary files {old} and {new} differ"));
        } else if let Some(obstacle) = diff.obstacle {
            header.push(format!("Files {old} and {new} differ ({obstacle})"));
        } else if !diff.hunks.is_empty() {
            header.extend([format!("--- {old}"), format!("+++ {new}")]);
        }
        header
    }

    fn statistics(&self, out: &mut dyn Write, differences: &[Difference]) -> Result<()> {
        let name = |difference: &Difference| {
            let new = self.run.name_of(&difference.path);
            match difference.renamed_from() {
                Some(old) => format!("{} => {new}", self.run.name_of(old)),
                None => new,
            }
        };
        let widths = differences.iter().map(|difference| name(difference).chars().count());
        let width = widths.max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let mut files = 0;
        let mut added = 0;
        let mut removed = 0;
        for difference in differences {
            let Some(diff) = self.diff(difference)? else { continue };
            files += 1;
            added += diff.added;
            removed += diff.removed;
            let counts = format!(
                "{} {}",
                self.painter.paint(Colour::Green, format!("+{}", diff.added)),
                self.painter.paint(Colour::Red, format!("-{}", diff.removed))
            );
            let name = self.painter.paint(Colour::Plain, format!("{:<width$}", name(difference)));
            writeln!(out, " {name} | {}", diff.obstacle.map_or(counts, str::to_owned))?;
        }
        let files = counted(files, "file");
        writeln!(out, " {files} changed, {} added, {removed} removed", counted(added, "line"))?;
        Ok(out.flush()?)
    }
}
