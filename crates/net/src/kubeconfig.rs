//! Kubernetes clusters, which nearly always have a CA of their own and often a client certificate.
//!
//! kubectl merges the files in `KUBECONFIG`, and the first to define a cluster wins. So the run gets
//! one more file in front, which repeats the user's clusters with the run's CA added. It holds no
//! credential: kubectl still reads those from the user's own file, under the policy.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reins_policy::HostPort;
use reins_sys::LogError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use crate::Destination;
use crate::destination::bare_host;
use crate::tls::{Roots, provider};

/// A client certificate and its key.
pub type Identity = Arc<CertifiedKey>;

#[derive(Default)]
pub struct Clusters {
    files: Vec<PathBuf>,
    clusters: Vec<Cluster>,
    identities: Vec<Identity>,
}

pub struct Cluster {
    name: String,
    server: HostPort,
    /// Its entry in the user's file.
    settings: Value,
    authority_pem: Option<Vec<u8>>,
    /// `None` if the system's roots apply.
    pub roots: Option<Arc<Roots>>,
    /// The name to check its certificate against, if that is not its host's.
    pub server_name: Option<String>,
    pub skips_check: bool,
}

impl Clusters {
    pub fn from_environment() -> Self {
        let files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        let mut found = Self::default();
        for path in &files {
            found.add_file(path).log_error("read a kubeconfig");
        }
        Self { files, ..found }
    }

    fn add_file(&mut self, path: &Path) -> io::Result<()> {
        let config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(path)?).map_err(io::Error::other)?;
        let folder = path.parent().unwrap_or(path);
        for entry in config["clusters"].as_array().into_iter().flatten() {
            if let Some(cluster) = Cluster::read(entry, folder)
                && self.clusters.iter().all(|earlier| earlier.name != cluster.name)
            {
                self.clusters.push(cluster);
            }
        }
        for entry in config["users"].as_array().into_iter().flatten() {
            self.identities.extend(read_identity(&entry["user"], folder));
        }
        Ok(())
    }

    /// Returns the variable that puts the new file first, if any cluster needs one.
    pub fn write_overlay(
        &self,
        path: &Path,
        authority_pem: &str,
    ) -> io::Result<Option<(OsString, OsString)>> {
        let clusters: Vec<_> =
            self.clusters.iter().filter_map(|cluster| cluster.trusting(authority_pem)).collect();
        if clusters.is_empty() {
            return Ok(None);
        }
        std::fs::write(
            path,
            json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters}).to_string(),
        )?;
        let files = [path].into_iter().chain(self.files.iter().map(PathBuf::as_path));
        Ok(Some(("KUBECONFIG".into(), std::env::join_paths(files).map_err(io::Error::other)?)))
    }

    pub fn at(&self, to: &Destination) -> Option<&Cluster> {
        self.clusters.iter().find(|Cluster { server, .. }| {
            let is_host = bare_host(&server.host) == bare_host(&to.host())
                || server.host == "localhost" && to.is_loopback();
            is_host && server.port == to.port()
        })
    }

    /// reins logs in with a certificate only for a client that has shown it holds the same one.
    pub fn identity_with(&self, certificate: &CertificateDer<'_>) -> Option<Identity> {
        self.identities.iter().find(|identity| identity.cert.first() == Some(certificate)).cloned()
    }
}

impl Cluster {
    fn read(entry: &Value, folder: &Path) -> Option<Self> {
        let settings = &entry["cluster"];
        let authority_pem = embedded_or_named(settings, "certificate-authority", folder);
        Some(Self {
            name: entry["name"].as_str()?.to_owned(),
            server: HostPort::from_url(settings["server"].as_str()?)?,
            roots: authority_pem.as_deref().map(certificates).map(Roots::new),
            authority_pem,
            server_name: settings["tls-server-name"].as_str().map(str::to_owned),
            skips_check: settings["insecure-skip-tls-verify"] == true,
            settings: settings.clone(),
        })
    }

    /// Its entry, trusting the run's CA as well as its own, which a tunnelled connection needs.
    fn trusting(&self, run_authority_pem: &str) -> Option<Value> {
        let both = [self.authority_pem.as_deref()?, b"\n", run_authority_pem.as_bytes()].concat();
        let mut settings = self.settings.as_object()?.clone();
        settings.remove("certificate-authority");
        settings.insert("certificate-authority-data".into(), STANDARD.encode(both).into());
        // A proxy's URL can hold a password, and a run may use no proxy of its own anyway.
        settings.remove("proxy-url");
        Some(json!({"name": self.name, "cluster": settings}))
    }
}

fn read_identity(user: &Value, folder: &Path) -> Option<Identity> {
    let chain = certificates(&embedded_or_named(user, "client-certificate", folder)?);
    let key =
        PrivateKeyDer::from_pem_slice(&embedded_or_named(user, "client-key", folder)?).ok()?;
    CertifiedKey::from_der(chain, key, &provider())
        .log_error("load a client certificate")
        .map(Arc::new)
}

/// The content of `KEY-data`, or of the file that `KEY` names.
fn embedded_or_named(settings: &Value, key: &str, folder: &Path) -> Option<Vec<u8>> {
    match settings[format!("{key}-data")].as_str() {
        Some(data) => STANDARD.decode(data.split_whitespace().collect::<String>()).ok(),
        None => std::fs::read(folder.join(settings[key].as_str()?)).ok(),
    }
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}
