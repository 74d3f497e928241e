//! Both sides of a decrypted connection. The run's CA has its key in memory only.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use base64::Engine;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::connection::{Connection, Stream};

/// The variables through which programs are told what to trust.
const TRUST_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_CERTIFICATES: usize = 1000;

#[derive(Default)]
pub struct Tls {
    authority: OnceLock<Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error>>,
    roots: OnceLock<Vec<CertificateDer<'static>>>,
    verifier: OnceLock<Option<Arc<WebPkiServerVerifier>>>,
    issued: Mutex<HashMap<(String, bool), ServerConfig>>,
}

// ring has no post-quantum key exchange, but it builds and links statically with only a C compiler.
#[allow(deprecated)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn parameters(names: Vec<String>, common_name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    (parameters.not_before, parameters.not_after) =
        ((SystemTime::now() - DAY).into(), (SystemTime::now() + DAY * 360).into());
    // Python insists on key identifiers and key usage.
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(parameters)
}

impl Tls {
    fn authority(&self) -> io::Result<&CertifiedIssuer<'static, KeyPair>> {
        let make = || {
            let mut parameters = parameters(Vec::new(), "reins, for one run")?;
            parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            parameters.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
            CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)
        };
        self.authority
            .get_or_init(make)
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))
    }

    /// The system's roots or those of `SSL_CERT_FILE`, and any that the user names for one program.
    fn roots(&self) -> &[CertificateDer<'static>] {
        self.roots.get_or_init(|| {
            let files = TRUST_VARIABLES[1..].iter().filter_map(std::env::var_os);
            let more = files.flat_map(|file| {
                rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None).certs
            });
            let mut roots: Vec<_> =
                rustls_native_certs::load_native_certs().certs.into_iter().chain(more).collect();
            roots.sort_by(|a, b| a[..].cmp(&b[..]));
            roots.dedup();
            roots
        })
    }

    /// Writes the user's roots and the run's CA, and returns the variables that point there.
    pub fn write_bundle(&self, path: &Path) -> io::Result<Vec<(OsString, OsString)>> {
        let pem = |certificate: &CertificateDer<'_>| {
            let lines: Vec<_> = certificate
                .chunks(48)
                .map(|line| base64::engine::general_purpose::STANDARD.encode(line))
                .collect();
            format!(
                "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                lines.join("\n")
            )
        };
        let bundle: String =
            self.roots().iter().chain([self.authority()?.der()]).map(pem).collect();
        std::fs::File::create_new(path)?.write_all(bundle.as_bytes())?;
        Ok(TRUST_VARIABLES.iter().map(|name| (name.into(), path.into())).collect())
    }

    /// With `is_trusted`, the certificate comes from the run's CA. Otherwise it signs itself.
    fn server_config(
        &self,
        host: &str,
        is_trusted: bool,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let mut issued = self.issued.lock();
        if let Some(config) = issued.get(&(host.to_owned(), is_trusted)) {
            return Ok(config.clone());
        }
        let (mut parameters, key) = (
            parameters(
                vec![host.trim_matches(['[', ']']).to_owned()],
                &host[..host.len().min(64)],
            )?,
            KeyPair::generate()?,
        );
        (parameters.is_ca, parameters.extended_key_usages) =
            (IsCa::ExplicitNoCa, vec![ExtendedKeyUsagePurpose::ServerAuth]);
        let certificate = if is_trusted {
            parameters.signed_by(&key, self.authority()?)?
        } else {
            parameters.self_signed(&key)?
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivateKeyDer::from(key))?;
        if issued.len() < MOST_CERTIFICATES {
            issued.insert((host.to_owned(), is_trusted), config.clone());
        }
        Ok(config)
    }

    fn verifier(&self) -> io::Result<Arc<WebPkiServerVerifier>> {
        let build = || {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots().iter().cloned());
            WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build().ok()
        };
        self.verifier
            .get_or_init(build)
            .clone()
            .ok_or_else(|| io::Error::other("this machine trusts no certificate authority"))
    }

    /// Returns the stream, and the protocol that the server chose. With `doubt`, a certificate that
    /// does not verify sets it and is accepted.
    pub async fn connect(
        &self,
        server: Stream,
        host: &str,
        protocols: &[&str],
        doubt: Option<Arc<AtomicBool>>,
    ) -> io::Result<(Stream, Vec<u8>)> {
        let verifier = Arc::new(Verifier { strict: self.verifier()?, doubt });
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        config.alpn_protocols =
            protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, server).await?;
        let chosen = stream.get_ref().1.alpn_protocol().unwrap_or_default().to_vec();
        Ok((Box::new(stream), chosen))
    }
}

impl Connection {
    pub async fn accept_tls(
        &self,
        client: Stream,
        host: &str,
        is_trusted: bool,
        protocols: &[&str],
    ) -> io::Result<Stream> {
        let mut config =
            self.network.tls.server_config(host, is_trusted).map_err(io::Error::other)?;
        config.alpn_protocols =
            protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        let accepted = TlsAcceptor::from(Arc::new(config)).accept(client).await;
        let explain = |_: &io::Error| {
            self.network.gate.trouble(format!("a client would not let reins inspect {host}; if it pins a certificate, list the host under `tunnel`"))
        };
        Ok(Box::new(accepted.inspect_err(explain)?))
    }
}

#[derive(Debug)]
struct Verifier {
    strict: Arc<WebPkiServerVerifier>,
    doubt: Option<Arc<AtomicBool>>,
}

impl Verifier {
    fn excuse<T>(&self, outcome: Result<T, rustls::Error>, excused: T) -> Result<T, rustls::Error> {
        outcome.or_else(|error| {
            self.doubt
                .as_ref()
                .map(|doubt| doubt.store(true, SeqCst))
                .map(|()| excused)
                .ok_or(error)
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.excuse(
            self.strict.verify_server_cert(own, chain, name, ocsp, now),
            ServerCertVerified::assertion(),
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.excuse(
            self.strict.verify_tls12_signature(message, own, signed),
            HandshakeSignatureValid::assertion(),
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.excuse(
            self.strict.verify_tls13_signature(message, own, signed),
            HandshakeSignatureValid::assertion(),
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
