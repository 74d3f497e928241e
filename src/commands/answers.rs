//! `reins answers` and `reins trust`: what the user has decided about one workspace.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use reins_model::text::shown;
use reins_model::{Kind, Verdict};
use reins_policy::{Places, resolve_existing};

use crate::output::{say, stdout};

#[derive(Args)]
pub struct Workspace {
    /// The workspace [default: the repository that holds the current directory, or that directory]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Workspace {
    fn path(&self, places: &Places) -> PathBuf {
        match &self.workspace {
            Some(folder) => resolve_existing(&places.current.join(folder)),
            None => places.default_workspace().unwrap_or_else(|| places.current.clone()),
        }
    }
}

#[derive(Args)]
pub struct Answers {
    #[command(flatten)]
    of: Workspace,
    /// Remove the answers with these numbers
    #[arg(long, value_name = "N", num_args = 1..)]
    remove: Vec<usize>,
    /// Remove them all
    #[arg(long)]
    clear: bool,
}

impl Answers {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let stored = reins_policy::Answers::of(&places, &self.of.path(&places));
        let listed = stored.list()?;
        if let Some(number) = self.remove.iter().find(|number| !(1..=listed.len()).contains(number))
        {
            bail!("there is no answer {number}; see `reins answers`");
        }
        if self.clear {
            stored.edit(Vec::clear)?;
        } else if !self.remove.is_empty() {
            let removed: Vec<_> = self.remove.iter().map(|number| &listed[number - 1]).collect();
            stored.edit(|answers| answers.retain(|answer| !removed.contains(&answer)))?;
        }
        let mut out = stdout();
        for (number, (verdict, rule)) in (1..).zip(stored.list()?) {
            let word = rule.keyword(verdict);
            let programs = match &rule.program {
                Some(program) => format!("  (only {})", shown(program)),
                None if verdict == Verdict::Allow && rule.kind == Kind::Read => {
                    "  (every program)".into()
                }
                None => String::new(),
            };
            writeln!(out, "{number:>3}  {word:<5} {}{programs}", shown(&rule.to_string()))?;
        }
        Ok(out.flush()?)
    }
}

#[derive(Args)]
pub struct Trust {
    #[command(flatten)]
    of: Workspace,
    /// Stop trusting it
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let file = reins_policy::trust(&places, &self.of.path(&places), !self.revoke)?;
        let effect = if self.revoke { "no longer counts" } else { "counts until it changes" };
        say(format!("{} {effect}", file.display()));
        Ok(())
    }
}
