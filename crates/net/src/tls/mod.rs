//! Both sides of a decrypted connection.

mod authority;
mod kubeconfig;
mod tool_roots;
mod trust_files;
mod verify;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use self::authority::Authority;
pub use self::authority::Signer;
use self::kubeconfig::Clusters;
pub use self::kubeconfig::{Identity, Overlay, Wanted};
pub use self::trust_files::TrustFiles;
pub use self::verify::{
    ProofOfKey, Roots, ServerVerifier, Unverified, is_certificate_refusal, provider,
};

const MAX_REFUSALS: usize = 1000;

/// A run's certificates. Each part is made on first use.
pub struct Tls {
    pub files: TrustFiles,
    pub overlay: Option<Overlay>,
    clusters: OnceLock<Clusters>,
    pub authority: Authority,
    roots: OnceLock<Arc<Roots>>,
    written: OnceLock<Result<(), String>>,
    /// The programs that would not accept the run's CA, each with the host.
    refusals: Mutex<HashSet<(PathBuf, String)>>,
}

impl Tls {
    pub fn new(files: TrustFiles) -> Self {
        Self {
            files,
            overlay: None,
            clusters: OnceLock::new(),
            authority: Authority::default(),
            roots: OnceLock::new(),
            written: OnceLock::new(),
            refusals: Mutex::default(),
        }
    }

    /// The certificate of the run's CA.
    pub fn authority_pem(&self) -> io::Result<String> {
        Ok(self.authority.issuer()?.pem())
    }

    /// Does nothing after the first call.
    pub fn write_trust_files(&self) -> io::Result<()> {
        let write = || self.files.write(&self.authority_pem()?);
        let written = self.written.get_or_init(|| write().map_err(|error| error.to_string()));
        written.clone().map_err(io::Error::other)
    }

    /// The user's Kubernetes clusters, once the run has been told of them.
    pub fn clusters(&self) -> Option<&Clusters> {
        self.clusters.get()
    }

    /// Reads the user's kubeconfigs and writes the overlay, the first time that it is needed.
    pub fn load_clusters_if_overlay(&self, path: &Path) -> io::Result<()> {
        let mut written = Ok(());
        if let Some(overlay) = &self.overlay
            && overlay.path.as_os_str() == path.as_os_str()
        {
            self.clusters.get_or_init(|| {
                let clusters = Clusters::of(overlay);
                written = self.authority_pem().and_then(|pem| clusters.write(overlay, &pem));
                clusters
            });
        }
        written
    }

    pub fn was_refused(&self, program: &Path, host: &str) -> bool {
        self.refusals.lock().contains(&(program.to_owned(), host.to_owned()))
    }

    pub fn note_refused(&self, program: &Path, host: &str) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS {
            refusals.insert((program.to_owned(), host.to_owned()));
        }
    }

    pub fn roots(&self) -> &Arc<Roots> {
        self.roots.get_or_init(|| Roots::new(trust_files::users_roots()))
    }
}
