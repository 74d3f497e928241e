//! The files through which the run's programs come to trust the run's CA.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use super::tool_roots;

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
/// wget, built with GnuTLS, takes its roots from settings alone.
const WGET_VARIABLE: &str = "SYSTEM_WGETRC";

pub struct TrustFiles {
    /// The user's roots and the run's CA.
    all_roots: TrustFile,
    /// The run's CA, and what the user gave Node.
    extra_roots: TrustFile,
    /// The system's settings for wget, and a line that names `all_roots`.
    wget_settings: TrustFile,
}

/// It is kept open, since by the time it is written the run may have changed where its path leads.
struct TrustFile {
    path: PathBuf,
    file: File,
}

impl TrustFiles {
    /// Creates them empty.
    pub fn create(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            all_roots: TrustFile::create(&folder.join("roots.pem"))?,
            extra_roots: TrustFile::create(&folder.join("extra-roots.pem"))?,
            wget_settings: TrustFile::create(&folder.join("wgetrc"))?,
        })
    }

    /// The variables that point to them.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let is_needed = |name: &str| {
            std::env::var_os(name).is_some()
                || name == NPM_VARIABLE && tool_roots::npm_has_its_own()
        };
        let overriding = OVERRIDING_VARIABLES.iter().filter(|name| is_needed(name));
        let names = ALL_ROOTS_VARIABLES.iter().chain(overriding);
        let mut variables: Vec<(OsString, OsString)> =
            names.map(|name| (name.into(), self.all_roots.path.clone().into())).collect();
        variables.push((EXTRA_ROOTS_VARIABLE.into(), self.extra_roots.path.clone().into()));
        variables.push((WGET_VARIABLE.into(), self.wget_settings.path.clone().into()));
        variables
    }

    pub fn include(&self, path: &Path) -> bool {
        [&self.all_roots, &self.extra_roots, &self.wget_settings]
            .iter()
            .any(|own| own.path.as_os_str() == path.as_os_str())
    }

    pub fn write(&self, authority_pem: &str) -> io::Result<()> {
        self.all_roots.write(users_roots_as_pem(), authority_pem)?;
        let system_file = std::env::var_os(WGET_VARIABLE).unwrap_or("/etc/wgetrc".into());
        let roots_line = format!("\nca_certificate = {}\n", self.all_roots.path.display());
        self.wget_settings.write(std::fs::read(system_file).unwrap_or_default(), &roots_line)?;
        let named = std::env::var_os(EXTRA_ROOTS_VARIABLE).map(PathBuf::from);
        self.extra_roots.write(to_pem(&certificates_in(named)).into(), authority_pem)
    }
}

impl TrustFile {
    fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(path)?, path: path.to_owned() })
    }

    fn write(&self, users_part: Vec<u8>, runs_part: &str) -> io::Result<()> {
        (&self.file).write_all(&[&users_part, runs_part.as_bytes()].concat())
    }
}

/// The system's roots or those of `SSL_CERT_FILE`, and any that the user names for one program.
pub fn users_roots() -> Vec<CertificateDer<'static>> {
    let mut roots = load_native_certs().certs;
    roots.extend(certificates_in(files_for_single_programs()));
    roots.sort_by(|a, b| a[..].cmp(&b[..]));
    roots.dedup();
    roots
}

/// Parsing the system's bundle takes longer than the rest of a run's start, so it is copied. The
/// user's own files are always parsed, since they may hold private keys too.
fn users_roots_as_pem() -> Vec<u8> {
    let Some((bundle, mut text)) = system_bundle() else { return to_pem(&users_roots()).into() };
    let mut others = files_for_single_programs();
    others.remove(&bundle);
    text.push(b'\n');
    text.extend(to_pem(&certificates_in(others)).bytes());
    text
}

/// The path and content of the system's bundle, unless the user has chosen other roots.
fn system_bundle() -> Option<(PathBuf, Vec<u8>)> {
    let path = openssl_probe::probe().cert_file?;
    let is_public = path.starts_with("/etc") && path.metadata().ok()?.mode() & 0o004 != 0;
    let folder = std::env::var_os("SSL_CERT_DIR").map(PathBuf::from);
    if !is_public || folder.is_some_and(|folder| path.parent() != Some(&folder)) {
        return None;
    }
    let text = std::fs::read(&path).ok()?;
    Some((path, text))
}

fn files_for_single_programs() -> BTreeSet<PathBuf> {
    let variables =
        ALL_ROOTS_VARIABLES[1..].iter().chain(&OVERRIDING_VARIABLES).chain([&EXTRA_ROOTS_VARIABLE]);
    let named = variables.filter_map(std::env::var_os).map(PathBuf::from);
    named.chain(tool_roots::all()).collect()
}

fn certificates_in(files: impl IntoIterator<Item = PathBuf>) -> Vec<CertificateDer<'static>> {
    files.into_iter().flat_map(|file| load_certs_from_paths(Some(&file), None).certs).collect()
}

fn to_pem(certificates: &[CertificateDer<'_>]) -> String {
    let blocks = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.to_vec()));
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_many_config(&Vec::from_iter(blocks), config)
}
