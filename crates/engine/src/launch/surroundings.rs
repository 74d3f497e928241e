//! What the command finds around it: its environment, what it can read, and what it can see.

use std::ffi::OsString;
use std::path::PathBuf;

use reins_image::Image;
use reins_policy::{Places, Policy};
use reins_supervisor::{BackendKind, Host, MountPlan};

use super::image::RunImage;
use super::{agent, inherited, landlock_reads, mounts, network, tool_settings};
use crate::guards::{Keys, MaskMode, SshSocket};
use crate::support::{
    Attempt, Config, Environment, Error, Reads, RemoveIfEmpty, RemoveOnDrop, set_variable,
};

pub struct Surroundings {
    pub host: Host,
    pub backend: BackendKind,
    /// With the arguments that load the agent's hooks.
    pub command: Vec<OsString>,
    pub environment: Environment,
    /// The names of the variables that were kept back.
    pub withheld: Vec<String>,
    pub network: reins_net::Setup,
    /// The trees that Landlock lets the run read, under `--reads kernel`.
    pub readable: Option<Vec<PathBuf>>,
    pub mounts: Option<MountPlan>,
    pub image: Option<RunImage>,
    pub masks: MaskMode,
    pub keys: Keys,
    /// Where the run finds reins's ssh agent, if it is given that.
    pub ssh_socket: Option<SshSocket>,
    /// To be kept until the run ends.
    pub temporary_files: Vec<RemoveOnDrop>,
    /// Likewise.
    pub prepared_folders: Vec<RemoveIfEmpty>,
}

impl Surroundings {
    pub fn prepare(
        config: &Config,
        policy: &Policy,
        places: &Places,
        image: Option<Image>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let host = Host::probe();
        let backend = choose_backend(&host, config, warnings)?;
        check_protections(&host, policy, warnings)?;

        let (mut environment, mut withheld) = policy.withhold(
            std::env::vars_os().collect(),
            &config.passed_variables,
            config.clean_environment,
        );
        let mut keys = Keys::collect(config, policy, &mut environment, &mut withheld, warnings);

        let suffix = reins_audit::random_hex::<6>().attempt("get random bytes")?;
        let certificates = network::create_folder(&format!("reins-{suffix}"))?;
        // Only names for now: each is created if and when it is needed.
        let spare_temp = certificates.with_extension("tmp");
        let hooks = certificates.with_extension("hooks");
        let buildx = certificates.with_extension("buildx");
        let mut temporary_files = Vec::from(
            [&certificates, &spare_temp, &hooks, &buildx].map(|path| RemoveOnDrop(path.clone())),
        );
        let command = &keys.hide_in_command(policy, &config.policy.command);
        let command =
            agent::configure(&policy.profile, command, &hooks, &mut environment, warnings);
        let ssh_socket =
            SshSocket::offer(policy, places, &mut environment).unwrap_or_else(|error| {
                warnings.push(format!("the run gets no ssh agent: {error}"));
                None
            });
        let network = network::prepare(config, policy, &certificates, &mut environment, warnings)?;
        inherited::withhold_descriptors(policy, warnings).attempt("check inherited descriptors")?;

        let name = format!("reins-{suffix}");
        let gradle = tool_settings::separate_gradle_daemons(&name, places, &mut environment);
        temporary_files.extend(gradle.map(RemoveOnDrop));
        tool_settings::adapt_container_clients(&buildx, &mut environment);
        if backend == BackendKind::Ptrace {
            tool_settings::turn_off_leak_checks(&mut environment);
        }
        if (config.isolate || config.stage)
            && let Some(workspace) = &policy.settings.workspace
        {
            tool_settings::keep_pnpm_store(workspace, places, &mut environment);
        }

        let mut prepared_folders = Vec::new();
        let mut mounts = None;
        let mut readable = None;
        let mut masks = MaskMode::Mounted(Vec::new());
        if config.isolate || config.reads == Reads::Kernel {
            landlock_reads::prepare_agent_state(policy, places, &mut environment, warnings);
        }
        let mut own_files = vec![certificates, hooks];
        let image = image.map(|it| RunImage::new(it, config, policy, &own_files, &environment));
        if config.isolate {
            if let Some(image) = &image {
                own_files.extend(image.root.mounts.iter().map(|(_, source)| source.clone()));
                for (name, value) in image.variables.clone() {
                    set_variable(&mut environment, name, value);
                }
            }
            own_files.extend(std::env::current_exe());
            own_files.extend(ssh_socket.iter().map(|socket| socket.path.clone()));
            let mut plan = mounts::isolated(policy, places, &own_files);
            plan.image = image.as_ref().map(|image| image.root.clone());
            masks = mounts::guard_secrets(policy, config.reads, &mut plan, &environment, warnings);
            mounts = Some(plan);
        } else if config.reads == Reads::Kernel {
            prepared_folders = landlock_reads::prepare_tool_folders(places);
            let trees =
                landlock_reads::readable_trees(policy, &spare_temp, &mut environment, warnings);
            readable = Some(trees);
        } else {
            masks = MaskMode::Trapped(environment.clone());
        }
        Ok(Self {
            host,
            backend,
            command,
            environment,
            withheld,
            network,
            readable,
            mounts,
            image,
            masks,
            keys,
            ssh_socket,
            temporary_files,
            prepared_folders,
        })
    }
}

fn choose_backend(
    host: &Host,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<BackendKind, Error> {
    let backend = host.choose(config.backend).map_err(Error::Unsupported)?;
    if config.backend.is_none()
        && let Some(obstacle) = host.notify_obstacle
    {
        warnings.push(format!(
            "using the slower ptrace backend, under which debuggers and leak checks do not work: {obstacle}"
        ));
    }
    Ok(backend)
}

fn check_protections(
    host: &Host,
    policy: &Policy,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let missing = host.protections().into_iter().filter(|protection| !protection.holds);
    let missing: Vec<_> = missing.map(|protection| protection.name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let line =
        format!("this kernel lacks protections ({}); see `reins doctor`", missing.join(", "));
    if policy.settings.require_protections {
        return Err(Error::Unsupported(format!("{line}. require_protections is set")));
    }
    warnings.push(line);
    Ok(())
}
