//! The files through which the run's programs come to trust the run's CA.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use super::tool_roots;
use crate::setup::Environment;

/// The variables that name all that a program should trust.
const ALL_ROOTS_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
const NPM_VARIABLE: &str = "npm_config_cafile";
/// These override the ones above, so they matter only if the user has set them.
const OVERRIDING_VARIABLES: [&str; 6] = [
    NPM_VARIABLE,
    "NPM_CONFIG_CAFILE",
    "YARN_HTTPS_CA_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "BUNDLE_SSL_CA_CERT",
    "HTTPLIB2_CA_CERTS",
];
/// Node adds this file to roots of its own, and parses it at every start.
const EXTRA_ROOTS_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

pub struct TrustFiles {
    /// The user's roots and the run's CA.
    all_roots: TrustFile,
    /// The run's CA, and what the user gave Node.
    extra_roots: Option<TrustFile>,
}

/// It is kept open, since by the time it is written the run may have changed where its path leads.
struct TrustFile {
    path: PathBuf,
    file: File,
}

impl TrustFiles {
    /// Creates them empty.
    pub fn create(all_roots: &Path, extra_roots: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            all_roots: TrustFile::create(all_roots)?,
            extra_roots: extra_roots.map(TrustFile::create).transpose()?,
        })
    }

    /// The variables that point to them.
    pub fn variables(&self) -> Environment {
        let is_needed = |name: &str| {
            std::env::var_os(name).is_some()
                || name == NPM_VARIABLE && tool_roots::npm_has_its_own()
        };
        let overriding = OVERRIDING_VARIABLES.iter().filter(|name| is_needed(name));
        let names = ALL_ROOTS_VARIABLES.iter().chain(overriding);
        let mut variables: Environment =
            names.map(|name| (name.into(), self.all_roots.path.clone().into())).collect();
        let extra_roots = self.extra_roots.as_ref().unwrap_or(&self.all_roots);
        variables.push((EXTRA_ROOTS_VARIABLE.into(), extra_roots.path.clone().into()));
        variables
    }

    pub fn include(&self, path: &Path) -> bool {
        let mut all = [&self.all_roots].into_iter().chain(&self.extra_roots);
        all.any(|own| own.path.as_os_str() == path.as_os_str())
    }

    pub fn write(&self, roots: &[CertificateDer<'_>], authority_pem: &str) -> io::Result<()> {
        self.all_roots.write(roots, authority_pem)?;
        if let Some(file) = &self.extra_roots {
            file.write(&named_by(EXTRA_ROOTS_VARIABLE), authority_pem)?;
        }
        Ok(())
    }
}

impl TrustFile {
    fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, path: path.to_owned() })
    }

    fn write(&self, roots: &[CertificateDer<'_>], authority_pem: &str) -> io::Result<()> {
        let blocks: Vec<_> =
            roots.iter().map(|root| pem::Pem::new("CERTIFICATE", root.to_vec())).collect();
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let text = pem::encode_many_config(&blocks, config) + authority_pem;
        (&self.file).write_all(text.as_bytes())
    }
}

/// The system's roots or those of `SSL_CERT_FILE`, and any that the user names for one program.
pub fn users_roots() -> Vec<CertificateDer<'static>> {
    let mut roots = load_native_certs().certs;
    let variables =
        ALL_ROOTS_VARIABLES[1..].iter().chain(&OVERRIDING_VARIABLES).chain([&EXTRA_ROOTS_VARIABLE]);
    roots.extend(variables.flat_map(|variable| named_by(variable)));
    for file in tool_roots::all() {
        roots.extend(load_certs_from_paths(Some(&file), None).certs);
    }
    roots.sort_by(|a, b| a[..].cmp(&b[..]));
    roots.dedup();
    roots
}

fn named_by(variable: &str) -> Vec<CertificateDer<'static>> {
    let Some(file) = std::env::var_os(variable) else { return Vec::new() };
    load_certs_from_paths(Some(file.as_ref()), None).certs
}
