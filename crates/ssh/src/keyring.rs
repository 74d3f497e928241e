//! The user's keys: those of their own agent, and those in files.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use reins_sys::LogError;
use reins_sys::file::read_small;
use ring::signature::RsaKeyPair;
use ssh_key::PrivateKey;

use crate::crypto::SigningKey;
use crate::upstream::{Identity, identities_of};
use crate::wire::Reader;

const DEFAULT_FILES: [&str; 3] = ["id_rsa", "id_ecdsa", "id_ed25519"];
const MAX_KEY_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 64;

/// A private key in a file.
pub struct KeyFile {
    pub(crate) path: PathBuf,
    pub(crate) public: Vec<u8>,
    pub(crate) key: Option<SigningKey>,
    is_encrypted: bool,
}

/// Who can sign with a key file's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signer {
    /// This agent, by itself or through the user's.
    Agent,
    /// Nobody: it has a passphrase, and is not in the user's agent.
    NeedsPassphrase,
    /// Only ssh itself: it is on a hardware token, or of a rare kind.
    Unsupported,
}

impl KeyFile {
    /// Reads OpenSSH's format, and RSA keys in PEM.
    pub fn parse(path: &Path, content: &[u8]) -> Option<Self> {
        let path = path.to_owned();
        let text = str::from_utf8(content).ok()?.trim();
        if let Ok(key) = PrivateKey::from_openssh(text) {
            let public = key.public_key().to_bytes().ok()?;
            return Some(Self {
                path,
                public,
                key: SigningKey::new(&key),
                is_encrypted: key.is_encrypted(),
            });
        }
        let body: String = text.lines().filter(|line| !line.starts_with("-----")).collect();
        let der = STANDARD.decode(body).ok()?;
        let pair = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).ok()?;
        let public = SigningKey::rsa_public_key(&pair);
        Some(Self { path, public, key: Some(SigningKey::Rsa(pair)), is_encrypted: false })
    }

    /// The line of a `.pub` file. Given that in place of the private key, ssh turns to its agent.
    pub fn public_line(&self) -> String {
        let algorithm = String::from_utf8_lossy(Reader(&self.public).string().unwrap_or_default());
        format!("{algorithm} {}\n", STANDARD.encode(&self.public))
    }

    fn read(path: &Path) -> Option<Self> {
        Self::parse(path, &read_small(path, MAX_KEY_BYTES).ok()?)
    }
}

/// Making one reads nothing.
pub struct Keyring {
    home: PathBuf,
    upstream: Option<PathBuf>,
    /// `None` until first use.
    files: Mutex<Option<Vec<Arc<KeyFile>>>>,
}

impl Keyring {
    /// `upstream` is the socket of the user's own agent.
    pub fn new(home: &Path, upstream: Option<PathBuf>) -> Self {
        Self { home: home.to_owned(), upstream, files: Mutex::default() }
    }

    /// Offers one more key from now on.
    pub fn add(&self, file: KeyFile) -> Signer {
        let signer = self.signer(&file);
        let mut files = self.files.lock();
        let files = files.get_or_insert_with(|| self.configured_files());
        if files.len() < MAX_FILES && files.iter().all(|known| known.public != file.public) {
            files.push(Arc::new(file));
        }
        signer
    }

    fn signer(&self, file: &KeyFile) -> Signer {
        let is_same = |identity: &Identity| identity.public == file.public;
        let is_upstream = || {
            self.connect().is_some_and(|mut agent| identities_of(&mut agent).iter().any(is_same))
        };
        if file.key.is_some() || is_upstream() {
            Signer::Agent
        } else if file.is_encrypted {
            Signer::NeedsPassphrase
        } else {
            Signer::Unsupported
        }
    }

    /// Whether any key can sign.
    pub fn has_usable_key(&self) -> bool {
        self.files().iter().any(|file| file.key.is_some())
            || self.connect().is_some_and(|mut agent| !identities_of(&mut agent).is_empty())
    }

    /// The key files that cannot be used for want of a passphrase.
    pub fn locked_files(&self) -> Vec<PathBuf> {
        let files = self.files();
        let locked = files.iter().filter(|file| self.signer(file) == Signer::NeedsPassphrase);
        locked.map(|file| file.path.clone()).collect()
    }

    pub(crate) fn connect(&self) -> Option<UnixStream> {
        UnixStream::connect(self.upstream.as_ref()?).log_error("reach the user's ssh agent")
    }

    pub(crate) fn files(&self) -> Vec<Arc<KeyFile>> {
        self.files.lock().get_or_insert_with(|| self.configured_files()).clone()
    }

    /// The keys with the usual names, and those that ssh's settings name.
    fn configured_files(&self) -> Vec<Arc<KeyFile>> {
        let folder = self.home.join(".ssh");
        let settings = std::fs::read(folder.join("config")).unwrap_or_default();
        let settings = String::from_utf8_lossy(&settings);
        let named = settings.lines().filter_map(|line| {
            let (keyword, value) = line.trim().split_once([' ', '\t', '='])?;
            let value = value.trim_matches([' ', '\t', '=', '"']);
            let in_home = value.strip_prefix("~/").or_else(|| value.strip_prefix("%d/"));
            keyword
                .eq_ignore_ascii_case("IdentityFile")
                .then(|| self.home.join(in_home.unwrap_or(value)))
        });
        let paths = DEFAULT_FILES.iter().map(|name| folder.join(name)).chain(named);
        paths.filter_map(|path| KeyFile::read(&path)).take(MAX_FILES).map(Arc::new).collect()
    }
}
