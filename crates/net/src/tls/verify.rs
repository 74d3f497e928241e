//! Checks the certificates of servers, and of clients.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

/// Certificates that are trusted.
#[derive(Debug)]
pub struct Roots {
    pub certificates: Vec<CertificateDer<'static>>,
    store: RootCertStore,
}

impl Roots {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Self { certificates, store })
    }

    fn verify(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.store,
            chain,
            now,
            algorithms().all,
        ) {
            // `openssl req -x509` makes a CA's certificate, which webpki will not take from a server
            // though OpenSSL and Go do. By then webpki has checked its dates.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.certificates.contains(own) => {}
            other => other?,
        }
        verify_server_name(&parsed, name)
    }
}

/// What to do with a server whose certificate does not verify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unverified {
    Refuse,
    Accept,
}

#[derive(Debug)]
pub struct ServerVerifier {
    pub roots: Arc<Roots>,
    pub unverified: Unverified,
    pub has_failed: AtomicBool,
}

impl ServerVerifier {
    fn excuse<T>(&self, outcome: Result<T, Error>) -> Result<(), Error> {
        let Err(error) = outcome else { return Ok(()) };
        self.has_failed.store(true, SeqCst);
        if self.unverified == Unverified::Accept { Ok(()) } else { Err(error) }
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.excuse(self.roots.verify(own, chain, name, now))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.excuse(verify_tls12_signature(message, own, signed, &algorithms()))?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.excuse(verify_tls13_signature(message, own, signed, &algorithms()))?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

/// Takes any client certificate or none, but has the client prove that it holds the key.
#[derive(Debug)]
pub struct ProofOfKey;

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, own, signed, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, own, signed, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

/// The one crypto library. It builds and links statically with only a C compiler.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Whether the other side ended the handshake with an alert, rather than just going away.
pub fn is_certificate_refusal(error: &io::Error) -> bool {
    // In TLS 1.3 OpenSSL sends this alert unencrypted, and so it cannot be decrypted.
    let cause = error.get_ref().and_then(|inner| inner.downcast_ref());
    matches!(cause, Some(rustls::Error::AlertReceived(_) | rustls::Error::DecryptError))
}
