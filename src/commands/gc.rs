//! `reins gc`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use reins_model::Retention;
use reins_policy::{Options, Places, Size};
use reins_store::Collection;

use super::options::runs;
use crate::output::{counted, say};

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
        reins_engine::clear_up_containers(&Places::find()?.state).into_iter().for_each(say);
        if let Some(wanted) = &self.run {
            let run = runs()?.find(wanted)?;
            let title = run.title();
            let bytes = if self.logs { run.remove()? } else { run.remove_history()? };
            say(format!("freed {} from run {title}", Size(bytes)));
            return Ok(());
        }
        let settings = Options::default().load(&Places::find()?)?.settings.clone();
        let fallback = Retention {
            max_saved_size: settings.max_saved_size.0,
            keep_saved_days: settings.keep_saved_days,
        };
        let collection =
            Collection { older_than_days: self.older_than, includes_logs: self.logs, fallback };
        let collected = runs()?.collect(&collection)?;
        say(format!("freed {} from {}", Size(collected.bytes), counted(collected.runs, "run")));
        let days = self.older_than.unwrap_or(settings.keep_saved_days);
        let unused_for = Duration::from_hours(24 * u64::from(days));
        let (images, bytes) = reins_image::Store::new(&runs()?.root).collect(unused_for)?;
        if images > 0 {
            say(format!("freed {} from {}", Size(bytes), counted(images, "unpacked image")));
        }
        Ok(())
    }
}
