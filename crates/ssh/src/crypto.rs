//! Makes and checks ssh signatures with ring.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use num_bigint::BigUint;
use reins_sys::Sha256;
use ring::rand::SystemRandom;
use ring::rsa::{KeyPairComponents, PublicKeyComponents};
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair, UnparsedPublicKey};
use ssh_key::private::{KeypairData, RsaKeypair};
use ssh_key::{Certificate, EcdsaCurve, Mpint, PrivateKey, PublicKey};

use crate::wire::{self, Reader};

/// The flags of a request for an RSA signature.
const RSA_SHA2_256: u32 = 2;
const RSA_SHA2_512: u32 = 4;

pub enum SigningKey {
    Ed25519(Ed25519KeyPair),
    /// With the name of its algorithm.
    Ecdsa(EcdsaKeyPair, &'static str),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    /// `None` for a key that is encrypted, on a hardware token, or of a kind that ring lacks.
    pub fn new(key: &PrivateKey) -> Option<Self> {
        match key.key_data() {
            KeypairData::Ed25519(pair) => {
                Ed25519KeyPair::from_seed_unchecked(&pair.private.to_bytes())
                    .ok()
                    .map(Self::Ed25519)
            }
            KeypairData::Ecdsa(pair) => {
                let (algorithm, name) = match pair.curve() {
                    EcdsaCurve::NistP256 => {
                        (&signature::ECDSA_P256_SHA256_FIXED_SIGNING, "ecdsa-sha2-nistp256")
                    }
                    EcdsaCurve::NistP384 => {
                        (&signature::ECDSA_P384_SHA384_FIXED_SIGNING, "ecdsa-sha2-nistp384")
                    }
                    _ => return None,
                };
                let pair = EcdsaKeyPair::from_private_key_and_public_key(
                    algorithm,
                    pair.private_key_bytes(),
                    pair.public_key_bytes(),
                    &SystemRandom::new(),
                );
                Some(Self::Ecdsa(pair.ok()?, name))
            }
            KeypairData::Rsa(pair) => rsa_key(pair).map(Self::Rsa),
            _ => None,
        }
    }

    /// The public key of an RSA key, in ssh's encoding.
    pub fn rsa_public_key(pair: &RsaKeyPair) -> Vec<u8> {
        let public = PublicKeyComponents::<Vec<u8>>::from(pair.public());
        [wire::string(b"ssh-rsa"), wire::integer(&public.e), wire::integer(&public.n)].concat()
    }

    /// Whether a request with these flags is for a signature that ring does not make.
    pub fn would_use_sha1(&self, flags: u32) -> bool {
        matches!(self, Self::Rsa(_)) && flags & (RSA_SHA2_256 | RSA_SHA2_512) == 0
    }

    pub fn sign(&self, data: &[u8], flags: u32) -> Option<Vec<u8>> {
        let (name, signature) = match self {
            Self::Ed25519(pair) => ("ssh-ed25519", pair.sign(data).as_ref().to_vec()),
            Self::Ecdsa(pair, name) => {
                let signature = pair.sign(&SystemRandom::new(), data).ok()?;
                let (r, s) = signature.as_ref().split_at(signature.as_ref().len() / 2);
                (*name, [wire::integer(r), wire::integer(s)].concat())
            }
            Self::Rsa(pair) => {
                let (name, padding) = if flags & RSA_SHA2_512 != 0 {
                    ("rsa-sha2-512", &signature::RSA_PKCS1_SHA512)
                } else if flags & RSA_SHA2_256 != 0 {
                    ("rsa-sha2-256", &signature::RSA_PKCS1_SHA256)
                } else {
                    return None;
                };
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(padding, &SystemRandom::new(), data, &mut signature).ok()?;
                (name, signature)
            }
        };
        Some([wire::string(name.as_bytes()), wire::string(&signature)].concat())
    }
}

/// OpenSSH leaves out the two exponents that ring wants.
fn rsa_key(pair: &RsaKeypair) -> Option<RsaKeyPair> {
    let bytes = |integer: &Mpint| wire::without_zeros(integer.as_bytes()).to_vec();
    let private = pair.private();
    let exponent = |prime: &Mpint| {
        let prime = BigUint::from_bytes_be(prime.as_bytes());
        let d = BigUint::from_bytes_be(private.d().as_bytes());
        (prime.bits() > 1).then(|| (d % (prime - 1u8)).to_bytes_be())
    };
    let components = KeyPairComponents {
        public_key: PublicKeyComponents {
            n: bytes(pair.public().n()),
            e: bytes(pair.public().e()),
        },
        d: bytes(private.d()),
        p: bytes(private.p()),
        q: bytes(private.q()),
        dP: exponent(private.p())?,
        dQ: exponent(private.q())?,
        qInv: bytes(private.iqmp()),
    };
    RsaKeyPair::from_components(&components).ok()
}

/// Whether `key`, which may be a certificate, made `signature`.
pub fn is_signed(key: &[u8], data: &[u8], signature: &[u8]) -> bool {
    let certified = Certificate::from_bytes(key)
        .and_then(|certificate| PublicKey::from(certificate.public_key().clone()).to_bytes());
    verify(certified.as_deref().unwrap_or(key), data, signature).is_some()
}

fn verify(key: &[u8], data: &[u8], signature: &[u8]) -> Option<()> {
    let mut key = Reader(key);
    let mut signature = Reader(signature);
    let outcome = match (key.string()?, signature.string()?) {
        (b"ssh-ed25519", b"ssh-ed25519") => {
            UnparsedPublicKey::new(&signature::ED25519, key.string()?)
                .verify(data, signature.string()?)
        }
        (b"ssh-rsa", name) => {
            let parameters = match name {
                b"rsa-sha2-256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                b"rsa-sha2-512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                _ => return None,
            };
            let public = PublicKeyComponents { e: key.integer()?, n: key.integer()? };
            public.verify(parameters, data, signature.string()?)
        }
        (name, _) => {
            let (algorithm, width) = match name {
                b"ecdsa-sha2-nistp256" => (&signature::ECDSA_P256_SHA256_FIXED, 32),
                b"ecdsa-sha2-nistp384" => (&signature::ECDSA_P384_SHA384_FIXED, 48),
                _ => return None,
            };
            let _curve = key.string()?;
            let mut integers = Reader(signature.string()?);
            let mut fixed = Vec::new();
            for integer in [integers.integer()?, integers.integer()?] {
                fixed.resize(fixed.len() + usize::checked_sub(width, integer.len())?, 0);
                fixed.extend(integer);
            }
            UnparsedPublicKey::new(algorithm, key.string()?).verify(data, &fixed)
        }
    };
    outcome.ok()
}

/// A public key's fingerprint, as `ssh-keygen -l` prints it.
pub fn fingerprint(key: &[u8]) -> String {
    format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::of(key)))
}
