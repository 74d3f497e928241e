//! Both sides of a decrypted connection.

mod authority;
mod handshake;
mod trust_files;
mod verify;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;

use self::authority::Authority;
pub use self::handshake::is_certificate_refusal;
pub use self::trust_files::TrustFiles;
pub use self::verify::Roots;
use crate::kubeconfig::Clusters;

const MAX_REFUSALS: usize = 1000;

/// A run's certificates. Each part is made on first use.
pub struct Tls {
    pub files: TrustFiles,
    pub clusters: Clusters,
    authority: Authority,
    roots: OnceLock<Arc<Roots>>,
    written: OnceLock<Result<(), String>>,
    /// The programs that would not accept the run's CA, each with the host.
    refusals: Mutex<HashSet<(PathBuf, String)>>,
}

impl Tls {
    pub fn new(files: TrustFiles) -> Self {
        Self {
            files,
            clusters: Clusters::default(),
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
        let write = || self.files.write(&self.roots().certificates, &self.authority_pem()?);
        let written = self.written.get_or_init(|| write().map_err(|error| error.to_string()));
        written.clone().map_err(io::Error::other)
    }

    pub fn was_refused(&self, program: &Path, host: &str) -> bool {
        self.refusals.lock().contains(&(program.to_owned(), host.to_owned()))
    }

    fn note_refused(&self, program: &Path, host: &str) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS {
            refusals.insert((program.to_owned(), host.to_owned()));
        }
    }

    fn roots(&self) -> &Arc<Roots> {
        self.roots.get_or_init(|| Roots::new(trust_files::users_roots()))
    }
}

/// The one crypto library. It builds and links statically with only a C compiler.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
