//! Kubernetes clusters, which nearly always have a CA of their own and often a client certificate.
//!
//! kubectl merges the files in `KUBECONFIG`, and the first to define a cluster wins. So the run gets
//! one more file in front, which repeats the user's clusters with the run's CA added. It holds no
//! credential: kubectl still reads tokens from the user's own file, under the policy. Where that is
//! masked, a user with a client certificate is repeated too, with a stand-in that only reins accepts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reins_model::HostPort;
use reins_sys::LogError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::verify::{Roots, provider};
use crate::authorizer::CredentialUse;
use crate::destination::{Destination, bare_host};

/// A client certificate and its key.
pub type Identity = Arc<CertifiedKey>;

/// The file that goes in front. It is kept open, since the run may change where its path leads.
pub struct Overlay {
    pub path: PathBuf,
    file: File,
    /// The user's own files, each with whether kubectl gets only a masked copy of it.
    sources: Vec<(PathBuf, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Always,
    IfMasked,
}

impl Overlay {
    /// Creates it empty, unless there is no use for it.
    pub fn create(
        path: &Path,
        is_masked: &dyn Fn(&Path) -> bool,
        wanted: Wanted,
    ) -> io::Result<Option<Self>> {
        let files: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        let sources: Vec<_> =
            files.into_iter().map(|file| (file.clone(), is_masked(&file))).collect();
        if !sources
            .iter()
            .any(|(file, is_masked)| *is_masked || wanted == Wanted::Always && file.exists())
        {
            return Ok(None);
        }
        Ok(Some(Self { path: path.to_owned(), file: File::create_new(path)?, sources }))
    }

    /// Whether `path`, which has no symlink in it, is one of the files behind it.
    pub fn precedes(&self, path: &Path) -> bool {
        self.sources.iter().any(|(source, _)| source.canonicalize().is_ok_and(|real| real == path))
    }

    /// The variable that puts it first.
    pub fn variable(&self) -> io::Result<(OsString, OsString)> {
        let files = [&self.path].into_iter().chain(self.sources.iter().map(|(file, _)| file));
        Ok(("KUBECONFIG".into(), std::env::join_paths(files).map_err(io::Error::other)?))
    }
}

#[derive(Default)]
pub struct Clusters {
    clusters: Vec<Cluster>,
    identities: Vec<Identity>,
    stand_ins: Vec<StandIn>,
}

/// What kubectl logs in with in the place of a user's client certificate.
struct StandIn {
    made: rcgen::CertifiedKey<rcgen::KeyPair>,
    user: String,
    real: Identity,
    file: PathBuf,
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
    pub fn of(overlay: &Overlay) -> Self {
        let mut found = Self::default();
        for (path, is_masked) in &overlay.sources {
            let users = found.add_file(path).log_error("read a kubeconfig").unwrap_or_default();
            if !is_masked {
                continue;
            }
            for (user, real) in users {
                let made = rcgen::generate_simple_self_signed([]).log_error("make a certificate");
                found.stand_ins.extend(made.map(|made| StandIn {
                    made,
                    user,
                    real,
                    file: path.clone(),
                }));
            }
        }
        found
    }

    /// Returns the users that have a client certificate.
    fn add_file(&mut self, path: &Path) -> io::Result<Vec<(String, Identity)>> {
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
        let mut users = Vec::new();
        for entry in config["users"].as_array().into_iter().flatten() {
            if let Some(identity) = read_identity(&entry["user"], folder) {
                self.identities.push(identity.clone());
                users.push((entry["name"].as_str().unwrap_or_default().to_owned(), identity));
            }
        }
        Ok(users)
    }

    pub fn write(&self, overlay: &Overlay, authority_pem: &str) -> io::Result<()> {
        let clusters: Vec<_> =
            self.clusters.iter().filter_map(|cluster| cluster.trusting(authority_pem)).collect();
        let user = |StandIn { made, user, .. }: &StandIn| {
            json!({"name": user, "user": {
                "client-certificate-data": STANDARD.encode(made.cert.pem()),
                "client-key-data": STANDARD.encode(made.signing_key.serialize_pem()),
            }})
        };
        let users: Vec<_> = self.stand_ins.iter().map(user).collect();
        let config =
            json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters, "users": users});
        (&overlay.file).write_all(config.to_string().as_bytes())
    }

    /// One of the user's kubeconfigs, without the clusters and users that the overlay repeats.
    pub fn without_repeated(&self, content: &[u8]) -> Option<Vec<u8>> {
        let mut config: Value = serde_saphyr::from_str(str::from_utf8(content).ok()?).ok()?;
        let clusters = self.clusters.iter().filter(|cluster| cluster.authority_pem.is_some());
        let repeated = [
            ("clusters", Vec::from_iter(clusters.map(|cluster| &cluster.name))),
            ("users", Vec::from_iter(self.stand_ins.iter().map(|stand_in| &stand_in.user))),
        ];
        for (list, names) in repeated {
            if let Some(Value::Array(entries)) = config.get_mut(list) {
                entries.retain(|entry| names.iter().all(|name| entry["name"] != name.as_str()));
            }
        }
        Some(config.to_string().into_bytes())
    }

    pub fn has_stand_in_for(&self, to: &Destination) -> bool {
        !self.stand_ins.is_empty() && self.at(to).is_some()
    }

    pub fn at(&self, to: &Destination) -> Option<&Cluster> {
        self.clusters.iter().find(|Cluster { server, .. }| {
            let is_host = bare_host(&server.host) == bare_host(&to.host())
                || server.host == "localhost" && to.is_loopback();
            is_host && server.port == to.port()
        })
    }

    /// reins logs in with a certificate only for a client that has shown it holds the same one, or
    /// its stand-in. A stand-in needs the approval that is returned with it.
    pub fn login_with(
        &self,
        shown: &CertificateDer<'_>,
    ) -> Option<(Identity, Option<CredentialUse>)> {
        if let Some(stand_in) = self.stand_ins.iter().find(|each| each.made.cert.der() == shown) {
            let approval = CredentialUse { name: "client-key".into(), file: stand_in.file.clone() };
            return Some((stand_in.real.clone(), Some(approval)));
        }
        let held = self.identities.iter().find(|identity| identity.cert.first() == Some(shown))?;
        Some((held.clone(), None))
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
