//! `reins vm`.

use std::io::Write;
use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};
use clap::Subcommand;
use reins_policy::{Options, Places, Size};
use reins_vm::{Choice, Home};

use crate::output::{say, stdout};

#[derive(Subcommand)]
pub enum Vm {
    /// Find QEMU, virtiofsd and a kernel, and build the guest's initramfs
    Setup {
        /// A kernel's image, with its modules beside it or in lib/modules above it [default: an installed one]
        #[arg(long, value_name = "PATH")]
        kernel: Option<PathBuf>,
        /// The virtiofsd to use [default: the one on PATH, or the system's]
        #[arg(long, value_name = "PATH")]
        virtiofsd: Option<PathBuf>,
    },
    /// Drop a workspace's guest disk, with all that was installed on it
    Reset {
        /// The workspace [default: that of a run started here]
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
}

impl Vm {
    pub fn run(self) -> Result<()> {
        ensure!(super::options::enclosing_run().is_none(), "`reins vm` does not work inside a run");
        let places = Places::find()?;
        let home = Home::new(&places.state);
        match self {
            Self::Setup { kernel, virtiofsd } => {
                let kernel = kernel.map(absolute).transpose()?;
                let virtiofsd = virtiofsd.map(absolute).transpose()?;
                set_up(&home, Choice { kernel, virtiofsd })
            }
            Self::Reset { workspace } => reset(&home, &places, workspace),
        }
    }
}

fn set_up(home: &Home, choice: Choice) -> Result<()> {
    let parts = home.set_up(choice)?;
    let mut out = stdout();
    writeln!(out, "QEMU       {}", parts.qemu.display())?;
    writeln!(out, "virtiofsd  {}", parts.virtiofsd.display())?;
    writeln!(out, "Kernel     {}", parts.kernel.image.display())?;
    match home.kvm_obstacle(&parts.kernel.image) {
        Some(obstacle) => writeln!(out, "Speed      emulated, since {obstacle}")?,
        None => writeln!(out, "Speed      KVM")?,
    }
    writeln!(out, "\nReady for `reins exec --vm`.")?;
    Ok(out.flush()?)
}

fn reset(home: &Home, places: &Places, given: Option<PathBuf>) -> Result<()> {
    let workspace = match given {
        // It need not exist any more.
        Some(folder) => reins_policy::resolve_existing(&absolute(folder)?),
        None => Options::default()
            .load(places)?
            .settings
            .workspace
            .clone()
            .unwrap_or(places.home.clone()),
    };
    let Some(bytes) = home.disk_usage(&workspace) else {
        say(format!("{} has no guest disk", workspace.display()));
        return Ok(());
    };
    home.reset(&workspace)?;
    say(format!("dropped the guest disk of {}, which took {}", workspace.display(), Size(bytes)));
    Ok(())
}
