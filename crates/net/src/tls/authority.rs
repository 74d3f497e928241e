//! The run's own CA, whose key never leaves memory, and the certificates that clients are shown.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::sign::CertifiedKey;

use super::verify::provider;
use crate::destination::bare_host;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_CERTIFICATES: usize = 1000;
const MAX_COMMON_NAME: usize = 64;

type Issuer = CertifiedIssuer<'static, KeyPair>;

/// Who signs the certificate that a client is shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Signer {
    Authority,
    /// For a server whose own certificate did not verify, so that the client's check fails too.
    Itself,
}

#[derive(Default)]
pub struct Authority {
    issuer: OnceLock<Result<Issuer, rcgen::Error>>,
    issued: Mutex<HashMap<(String, Signer), Arc<CertifiedKey>>>,
}

impl Authority {
    pub fn issuer(&self) -> io::Result<&Issuer> {
        let issuer = self.issuer.get_or_init(|| {
            let mut parameters = parameters(Vec::new(), "reins, for one run")?;
            parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            parameters.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
            CertifiedIssuer::self_signed(parameters, new_key()?)
        });
        issuer.as_ref().map_err(|error| io::Error::other(error.to_string()))
    }

    pub fn certificate_for(&self, host: &str, signer: Signer) -> io::Result<Arc<CertifiedKey>> {
        let cache_key = (host.to_owned(), signer);
        if let Some(certificate) = self.issued.lock().get(&cache_key) {
            return Ok(certificate.clone());
        }
        let certificate = Arc::new(self.issue(host, signer).map_err(io::Error::other)?);
        let mut issued = self.issued.lock();
        if issued.len() < MAX_CERTIFICATES {
            issued.insert(cache_key, certificate.clone());
        }
        Ok(certificate)
    }

    fn issue(
        &self,
        host: &str,
        signer: Signer,
    ) -> Result<CertifiedKey, Box<dyn std::error::Error + Send + Sync>> {
        let common_name: String = host.chars().take(MAX_COMMON_NAME).collect();
        let mut parameters = parameters(vec![bare_host(host).to_owned()], &common_name)?;
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let certificate = match signer {
            Signer::Authority => parameters.signed_by(&key, self.issuer()?)?,
            Signer::Itself => parameters.self_signed(&key)?,
        };
        Ok(CertifiedKey::from_der(vec![certificate.into()], key.into(), &provider())?)
    }
}

/// P-256 is many times faster than rcgen's default, P-384, and a run may wait for it to start.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn parameters(names: Vec<String>, common_name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + DAY * 360).into();
    // Python insists on key identifiers and key usage.
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(parameters)
}
