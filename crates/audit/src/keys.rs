//! The user's signing key, made on first use. Runs cannot read the folder that it is in.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::with_path;

const SECRET_LABEL: &str = "reins-secret-key-1 ";
const PUBLIC_LABEL: &str = "reins-public-key-1 ";
const SECRET_FILE: &str = "audit.key";
/// The file in the folder of keys that checks logs.
pub const PUBLIC_KEY_FILE: &str = "audit.pub";

/// Random bytes, as lower-case hex.
pub fn random_hex<const BYTES: usize>() -> io::Result<String> {
    let mut bytes = [0; BYTES];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}

fn read_key(path: &Path, label: &str) -> io::Result<[u8; 32]> {
    let text = fs::read_to_string(path).map_err(with_path(path))?;
    let bytes = text
        .trim()
        .strip_prefix(label)
        .and_then(|digits| hex::decode(digits).ok()?.try_into().ok());
    bytes.ok_or_else(|| with_path(path)(io::Error::other(format!("it is not a {}", label.trim()))))
}

/// An empty file is what a power cut leaves of one that was never flushed.
fn is_missing(path: &Path) -> bool {
    !path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

/// Writes a key file that appears whole or not at all, even after a power cut.
fn publish(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(with_path(folder))?;
    writeln!(file, "{text}")?;
    file.as_file().sync_all()?;
    let path = folder.join(name);
    file.persist(&path).map_err(|failure| with_path(&path)(failure.error))?;
    fs::File::open(folder)?.sync_all()
}

pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn load(folder: &Path) -> io::Result<Self> {
        let secret = folder.join(SECRET_FILE);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(with_path(folder))?;
        // Runs that start together must end up with the same key.
        let lock = fs::File::open(folder).map_err(with_path(folder))?;
        lock.lock().map_err(with_path(folder))?;
        if is_missing(&secret) {
            publish(folder, SECRET_FILE, &format!("{SECRET_LABEL}{}", random_hex::<32>()?))?;
        }
        let key = SigningKey::from_bytes(&read_key(&secret, SECRET_LABEL)?);
        let public = format!("{PUBLIC_LABEL}{}", hex::encode(key.verifying_key()));
        let path = folder.join(PUBLIC_KEY_FILE);
        let stored = fs::read_to_string(&path).unwrap_or_default();
        if stored.trim() != public {
            // The logs that a lost key signed can still be checked with `reins verify --key`.
            if !is_missing(&path) {
                let kept = folder.join(format!("audit-{}.pub", random_hex::<4>()?));
                fs::rename(&path, kept).map_err(with_path(&path))?;
            }
            publish(folder, PUBLIC_KEY_FILE, &public)?;
        }
        Ok(Self(key))
    }

    pub fn sign(&self, message: &str) -> String {
        hex::encode(self.0.sign(message.as_bytes()).to_bytes())
    }
}

/// The key that checks a log's signatures.
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads a key file.
    pub fn read(path: &Path) -> io::Result<Self> {
        VerifyingKey::from_bytes(&read_key(path, PUBLIC_LABEL)?)
            .map(Self)
            .map_err(|_| with_path(path)(io::Error::other("it is not a valid key")))
    }

    pub(crate) fn signed(&self, message: &str, signature: &str) -> bool {
        let signature =
            hex::decode(signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        signature
            .is_some_and(|signature| self.0.verify_strict(message.as_bytes(), &signature).is_ok())
    }
}
