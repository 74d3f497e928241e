//! `--vm`: puts the runner of a guest in the command's place.

use std::ffi::OsString;
use std::os::unix::net::UnixListener;

use reins_model::{Kind, Rule, Verdict};
use reins_policy::{Places, Policy, Zone};
use reins_store::RunDir;
use reins_vm::{Acceleration, Guest, GuestImage, Home, ImageSetup, Launch};

use super::image::RunImage;
use crate::support::{Config, Error, Reads};

/// Under either, virtiofsd's reads would not be judged.
pub fn check_flags(config: &Config) -> Result<(), Error> {
    let conflict = if config.isolate {
        "--isolate"
    } else if config.reads == Reads::Kernel {
        "--reads kernel"
    } else {
        return Ok(());
    };
    Err(Error::Setting(format!("--vm cannot be combined with {conflict}, by flag or by policy")))
}

pub struct GuestSetup<'a> {
    pub config: &'a Config,
    pub policy: &'a Policy,
    pub places: &'a Places,
    pub run: &'a RunDir,
    pub command: Vec<OsString>,
    pub shells: UnixListener,
    pub image: Option<&'a RunImage>,
}

pub fn prepare(setup: GuestSetup<'_>, warnings: &mut Vec<String>) -> Result<Launch, Error> {
    let GuestSetup { config, policy, places, run, .. } = setup;
    let workspace = policy.settings.workspace.as_ref().unwrap_or(&places.home);
    let mut guest = Guest::new(setup.command, workspace.clone());
    guest.shared.extend([places.home.clone(), places.current.clone()]);
    guest.shared.extend(policy.roots(Zone::Workspace).into_iter().map(Into::into));
    guest.shared.extend(policy.agent_state().iter().cloned());
    guest.shared.extend(policy.rules.allowed_places(Kind::Write));
    guest.memory = config.limits.memory.map(|size| size.0);
    guest.max_processes = config.limits.processes;
    guest.agent_socket = Some(reins_agents::socket::name(run.id()));
    guest.shells = Some(setup.shells);
    guest.image = setup.image.map(guest_image);

    let launch = Home::new(&places.state).prepare(guest, warnings);
    let launch = launch.map_err(|error| Error::Unsupported(error.to_string()))?;
    if launch.acceleration == Acceleration::Kvm {
        // Only QEMU can use this: virtiofsd opens no device for a guest.
        let device = Rule::new(Kind::Write, Acceleration::DEVICE);
        policy.rules.remember(Verdict::Allow, device).map_err(Error::Setting)?;
    }
    Ok(launch)
}

fn guest_image(run_image: &RunImage) -> GuestImage {
    let RunImage { image, root, variables } = run_image;
    let (bytes, names) = image.size();
    GuestImage {
        root: root.folder.clone(),
        disk: image.folder.join("disk.img"),
        bytes,
        names,
        setup: ImageSetup {
            id: image.id.clone(),
            mounts: root.mounts.clone(),
            symlinks: root.symlinks.clone(),
            files: root.files.clone(),
            variables: variables.clone(),
        },
    }
}
