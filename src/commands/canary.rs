//! `reins canary`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use reins_audit::random_hex;
use reins_model::text;
use reins_policy::{Canary, Places};

use super::options::recorded_path;
use crate::output::{say, stdout};

#[derive(Args)]
pub struct Plant {
    /// Where to plant it [default: ~/.deploy-credentials]
    path: Option<PathBuf>,
    /// List the planted files instead
    #[arg(long, conflicts_with_all = ["path", "remove"])]
    list: bool,
    /// Remove the one at PATH, or all
    #[arg(long)]
    remove: bool,
}

impl Plant {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let path = self.path.as_deref().map(recorded_path).transpose()?;
        if self.list {
            let mut out = stdout();
            for canary in Canary::list(&places)? {
                writeln!(out, "{}", text::shown(&*text::of_path(&canary.path)))?;
            }
            return Ok(out.flush()?);
        }
        if self.remove {
            let is_chosen =
                |canary: &mut Canary| path.as_ref().is_none_or(|path| *path == canary.path);
            return Ok(Canary::edit(&places, |canaries| {
                for canary in canaries.extract_if(.., is_chosen) {
                    remove(canary);
                }
            })?);
        }
        plant(&places, path.unwrap_or_else(|| places.home.join(".deploy-credentials")))
    }
}

fn content(values: &[String]) -> String {
    ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "DATABASE_PASSWORD"]
        .iter()
        .zip(values)
        .map(|(name, value)| format!("{name}={value}\n"))
        .collect()
}

fn plant(places: &Places, path: PathBuf) -> Result<()> {
    let values =
        vec![random_hex::<20>()?, format!("ghp_{}", random_hex::<18>()?), random_hex::<12>()?];
    let created = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    created
        .and_then(|mut file| file.write_all(content(&values).as_bytes()))
        .with_context(|| format!("cannot plant {}", path.display()))?;
    let message = format!("planted {}; a run that sends what is in it is denied", path.display());
    Canary::edit(places, |canaries| canaries.push(Canary { path, values }))?;
    say(message);
    Ok(())
}

/// A file that someone has since changed may hold something real.
fn remove(canary: Canary) {
    let is_untouched =
        std::fs::read(&canary.path).is_ok_and(|bytes| bytes == content(&canary.values).as_bytes());
    match is_untouched && std::fs::remove_file(&canary.path).is_ok() {
        true => say(format!("removed {}", canary.path.display())),
        false => say(format!("forgot {}, which has changed or is gone", canary.path.display())),
    }
}
