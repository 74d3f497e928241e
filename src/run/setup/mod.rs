//! What a run will find around it: its environment, what it can read, and what it can see.

mod caps;
mod inherited;
mod isolation;
mod kernel_reads;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use reins_policy::{Places, Policy};
use reins_supervisor::{Backend, Host, View};

pub use self::caps::Caps;
pub use self::isolation::stage;
use super::Request;

pub struct Surroundings {
    pub host: Host,
    pub backend: Backend,
    pub environment: Vec<(OsString, OsString)>,
    /// The names of the variables that were kept back.
    pub withheld: Vec<String>,
    pub network: reins_net::Setup,
    pub readable: Option<Vec<PathBuf>>,
    pub view: Option<View>,
    pub warnings: Vec<String>,
    pub temporary: [Removed; 2],
}

/// A file or folder that goes when this is dropped.
pub struct Removed(pub PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0).or_else(|_| std::fs::remove_dir_all(&self.0));
    }
}

impl Surroundings {
    pub fn prepare(request: &Request, policy: &Policy, places: &Places) -> Result<Self> {
        let (host, mut warnings) = (Host::probe(), policy.notices.clone());
        let backend = host.choose(request.backend).map_err(|cause| anyhow!(cause))?;
        if let (None, Some(obstacle)) = (request.backend, host.notify_obstacle) {
            warnings.push(format!(
                "using the slower ptrace backend, under which debuggers do not work: {obstacle}"
            ));
        }
        let lost: Vec<_> = host
            .protections()
            .into_iter()
            .filter(|protection| !protection.holds)
            .map(|lost| lost.name)
            .collect();
        if !lost.is_empty() {
            let line =
                format!("this kernel lacks protections ({}); see `reins doctor`", lost.join(", "));
            ensure!(!policy.settings.require_protections, "{line}. require_protections is set");
            warnings.push(line);
        }

        let (mut environment, withheld) = policy.withhold(
            std::env::vars_os().collect(),
            &request.passed_variables,
            request.clean_environment,
        );
        let bundle =
            std::env::temp_dir().join(format!("reins-{}.crt", reins_audit::random_hex::<6>()?));
        let temporary = [bundle.with_extension("tmp"), bundle].map(Removed);
        let [Removed(spare_temp), Removed(bundle)] = &temporary;
        let network = reins_net::Setup::new(policy, &mut environment, bundle)?;
        warnings.extend(inherited::withhold_descriptors(policy)?);

        if request.isolate || request.kernel_reads {
            kernel_reads::settle_agent(policy, places, &mut environment, &mut warnings);
        }
        let view = request
            .isolate
            .then(|| isolation::isolated_view(policy, places, bundle, &mut warnings));
        let readable = (request.kernel_reads && !request.isolate).then(|| {
            kernel_reads::readable_trees(policy, spare_temp, &mut environment, &mut warnings)
        });
        Ok(Self {
            host,
            backend,
            environment,
            withheld,
            network,
            readable,
            view,
            warnings,
            temporary,
        })
    }
}
