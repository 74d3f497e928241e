//! `reins init`.

use anyhow::Result;
use clap::Args;
use reins_policy::{Options, Places, PolicyFile};
use reins_supervisor::Host;

use crate::output::say;

pub const ISOLATE_ADVICE: &str = "this machine allows `isolate: true` in the policy, which \
    hides the rest of your home and your other processes";

#[derive(Args)]
pub struct Init {
    /// Write the user's policy, not the workspace's reins.yaml
    #[arg(long)]
    user: bool,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let places = Places::find()?;
        let registries = reins_engine::load_policy(&Options::default(), &places)?.registry_rules();
        if self.user {
            let file = PolicyFile::of_user(&places);
            file.create(&registries)?;
            say(format!("wrote {}", file.path().display()));
        } else {
            let workspace = places.default_workspace().unwrap_or_else(|| places.current.clone());
            let file = PolicyFile::of_workspace(&places, &workspace);
            file.create(&registries)?;
            say(format!("wrote {}; after you edit it, run `reins trust`", file.path().display()));
        }
        if Host::has_user_namespaces() {
            say(ISOLATE_ADVICE);
        }
        Ok(())
    }
}
