//! What must be settled before the run starts.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::credentials::{Broker, Configured};
use crate::proxy_settings::{ProxySettings, is_proxy_variable};
use crate::rego::Rules;
use crate::tls::{Overlay, Tls, TrustFiles, Wanted};
use crate::tool_rules::ToolRules;

pub type Environment = Vec<(OsString, OsString)>;

/// When to write the certificates that the run must trust. Reading the system's takes a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteCertificates {
    /// Before the run starts.
    Now,
    /// When [`Network::before_read`](crate::Network::before_read) is given one of their files.
    OnFirstRead,
}

/// What the policy and the command line say about the network.
pub struct Settings<'a> {
    /// Files of Rego.
    pub request_rules: &'a [PathBuf],
    /// The policy's `credentials`.
    pub credentials: Vec<Configured>,
    /// Whether kubectl gets only a masked copy of a kubeconfig.
    pub is_masked: &'a dyn Fn(&Path) -> bool,
    /// When to write the files of certificates.
    pub write_certificates: WriteCertificates,
}

/// The request rules, credentials and certificates of one run. Making it starts no thread.
pub struct Setup {
    pub(crate) rules: Option<Arc<Rules>>,
    pub(crate) broker: Broker,
    pub(crate) tls: Tls,
    pub(crate) proxies: ProxySettings,
}

impl Setup {
    /// Loads the request rules and credentials, and gives `environment` what goes with them. The
    /// files that the run must be able to read go in `folder`, and hold no secret.
    pub fn in_folder(
        settings: Settings<'_>,
        environment: &mut Environment,
        folder: &Path,
    ) -> io::Result<Self> {
        let files = TrustFiles::create(folder)?;
        let rules = Rules::load(settings.request_rules)?.map(Arc::new);
        let broker = Broker::new(settings.credentials)?;
        set_variables(environment, broker.placeholders());
        set_variables(environment, files.variables());
        let mut tls = Tls::new(files);
        if settings.write_certificates == WriteCertificates::Now {
            tls.write_trust_files()?;
        }
        let has_http_rules = rules.as_ref().is_some_and(|rules| rules.concern_http);
        let wanted = if has_http_rules { Wanted::Always } else { Wanted::IfMasked };
        let path = folder.join("kubeconfig");
        if let Some(overlay) = Overlay::create(&path, settings.is_masked, wanted)? {
            set_variables(environment, vec![overlay.variable()?]);
            tls.overlay = Some(overlay);
            if settings.write_certificates == WriteCertificates::Now {
                tls.load_clusters_if_overlay(&path)?;
            }
        }
        // A login with SCRAM channel binding cannot pass through a proxy.
        if environment.iter().all(|(name, _)| name != "PGCHANNELBINDING") {
            environment.push(("PGCHANNELBINDING".into(), "disable".into()));
        }
        environment.retain(|(name, value)| !is_proxy_variable(name, value));
        let proxies = ProxySettings::read(|name| std::env::var(name).ok());
        Ok(Self { rules, broker, tls, proxies })
    }

    /// The request rules, for tool calls.
    pub fn rules(&self) -> ToolRules {
        ToolRules(self.rules.clone())
    }

    /// Mistakes in the request rules that the user should hear of, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        self.rules.as_ref().map_or(&[], |rules| &rules.warnings)
    }
}

fn set_variables(environment: &mut Environment, variables: Environment) {
    environment.retain(|(name, _)| variables.iter().all(|(new, _)| new != name));
    environment.extend(variables);
}
