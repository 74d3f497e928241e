//! Prepares the run's network: its rules, its credentials, and the certificates that it must trust.

use std::path::{Path, PathBuf};

use reins_model::Evidence;
use reins_net::{Settings, Setup, WriteCertificates};
use reins_policy::{Masking, Policy};

use super::credentials;
use crate::support::{Attempt, Config, Environment, Error, Reads};

/// Makes a folder for the certificates, and returns its path without symlinks.
pub fn create_folder(name: &str) -> Result<PathBuf, Error> {
    let create_in = |parent: &Path| {
        let folder = parent.canonicalize()?.join(name);
        std::fs::create_dir(&folder).map(|()| folder)
    };
    let created = create_in(&std::env::temp_dir()).or_else(|_| create_in("/tmp".as_ref()));
    created.attempt("create a temporary folder")
}

pub fn prepare(
    config: &Config,
    policy: &Policy,
    folder: &Path,
    environment: &mut Environment,
    warnings: &mut Vec<String>,
) -> Result<Setup, Error> {
    // A guest looks a name up before it opens it, and finds nothing unless the file is there.
    let sees_reads = !config.isolate && !policy.settings.vm && config.reads != Reads::Kernel;
    let when = if sees_reads { WriteCertificates::OnFirstRead } else { WriteCertificates::Now };
    let is_masked = |file: &Path| {
        file.canonicalize()
            .is_ok_and(|file| policy.masking(&file, &Kubectl) == Some(Masking::Applied))
    };
    let settings = Settings {
        request_rules: &policy.settings.request_rules,
        credentials: credentials::fetch(policy)?,
        is_masked: &is_masked,
        write_certificates: when,
    };
    let setup = Setup::in_folder(settings, environment, folder)
        .map_err(|error| Error::Setting(error.to_string()))?;
    warnings.extend_from_slice(setup.warnings());
    Ok(setup)
}

struct Kubectl;

impl Evidence for Kubectl {
    fn principal(&self) -> std::sync::Arc<reins_model::Principal> {
        reins_model::Principal::command()
    }

    fn program(&self) -> Option<PathBuf> {
        Some("/usr/bin/kubectl".into())
    }
}
