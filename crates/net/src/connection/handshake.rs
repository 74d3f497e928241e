//! A connection's TLS handshakes, with its client and with its server.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ServerConfig};
use tokio::io::AsyncReadExt;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::Connection;
use crate::destination::bare_host;
use crate::stream::{Stream, rewound};
use crate::tls::{
    ProofOfKey, ServerVerifier, Signer, Unverified, is_certificate_refusal, provider,
};

/// The server's side of a decrypted connection.
pub struct Upstream {
    pub stream: Stream,
    pub is_http2: bool,
    is_verified: bool,
}

impl Connection {
    pub async fn accept_https(self: &Arc<Self>, client: Stream, host: &str) -> io::Result<Stream> {
        let accepted = self.accept_tls(client, host, Signer::Authority, &["h2", "http/1.1"]).await;
        if let Err(error) = &accepted
            && error.kind() != io::ErrorKind::PermissionDenied
        {
            if is_certificate_refusal(error) {
                self.network.tls.note_refused(&self.origin.program, host);
            }
            let to = self.named(host);
            if self.network.login.watches(&self.origin, to.endpoint()) {
                // An agent drops many connections half-way, as when its user interrupts it.
                if is_certificate_refusal(error) {
                    self.network.login.certificate_refused(&self.origin, to.endpoint());
                }
                return accepted;
            }
            self.network.authorizer.warn(format!(
                "a client would not let reins inspect {host}; if it pins a certificate, list the host under `tunnel`"
            ));
        }
        accepted
    }

    /// Returns the client's and the server's decrypted streams. Most database clients check no
    /// certificate. One that does is shown a trusted one only if the server's was.
    pub async fn decrypt_database(
        self: &Arc<Self>,
        client: Stream,
        server: Stream,
        protocols: &[&str],
    ) -> io::Result<(Stream, Stream)> {
        let server = self.connect_tls_unchecked(server, protocols).await?;
        let signer = if server.is_verified { Signer::Authority } else { Signer::Itself };
        let why = "the client insists on the server's own certificate";
        let mut client = self
            .accept_tls(client, &self.to.host(), signer, protocols)
            .await
            .inspect_err(|error| {
                if is_certificate_refusal(error) {
                    self.note_uninspectable(why);
                }
            })?;
        // Node checks the certificate only after the handshake, and then just hangs up.
        let first_byte = client.read_u8().await.inspect_err(|_| self.note_uninspectable(why))?;
        Ok((rewound(vec![first_byte], client), server.stream))
    }

    async fn accept_tls(
        self: &Arc<Self>,
        client: Stream,
        host: &str,
        signer: Signer,
        protocols: &[&str],
    ) -> io::Result<Stream> {
        let tls = &self.network.tls;
        let certificate = tls.authority.certificate_for(host, signer)?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?;
        let builder = match tls.clusters().and_then(|clusters| clusters.at(&self.to)) {
            Some(_) => builder.with_client_cert_verifier(Arc::new(ProofOfKey)),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(certificate)));
        config.alpn_protocols = alpn(protocols);
        let client = TlsAcceptor::from(Arc::new(config)).accept(client).await?;
        let shown = client.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let login = shown.and_then(|shown| tls.clusters()?.login_with(shown));
        if let Some((identity, approval)) = login {
            if let Some(approval) = approval {
                self.use_credential(approval).await?;
            }
            self.identity.get_or_init(|| identity);
        }
        Ok(Box::new(client))
    }

    pub async fn connect_tls(
        &self,
        server: Stream,
        host: &str,
        protocols: &[&str],
    ) -> io::Result<Upstream> {
        self.handshake(server, host, protocols, Unverified::Refuse).await
    }

    pub async fn connect_tls_unchecked(
        &self,
        server: Stream,
        protocols: &[&str],
    ) -> io::Result<Upstream> {
        self.handshake(server, &self.to.host(), protocols, Unverified::Accept).await
    }

    async fn handshake(
        &self,
        server: Stream,
        host: &str,
        protocols: &[&str],
        unverified: Unverified,
    ) -> io::Result<Upstream> {
        let tls = &self.network.tls;
        let cluster = tls.clusters().and_then(|clusters| clusters.at(&self.to));
        // No credential is put into a request to a server that has not proved its name.
        let skips_check = cluster.is_some_and(|cluster| cluster.skips_check)
            && !self.network.broker.serves(self.to.endpoint());
        let verifier = Arc::new(ServerVerifier {
            roots: cluster
                .and_then(|cluster| cluster.roots.clone())
                .unwrap_or_else(|| tls.roots().clone()),
            unverified: if skips_check { Unverified::Accept } else { unverified },
            has_failed: AtomicBool::new(false),
        });
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone());
        let mut config = match self.identity.get() {
            Some(identity) => builder
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = alpn(protocols);

        let name = cluster.and_then(|cluster| cluster.server_name.as_deref()).unwrap_or(host);
        let name = ServerName::try_from(bare_host(name).to_owned()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, server).await?;
        Ok(Upstream {
            is_http2: stream.get_ref().1.alpn_protocol() == Some(b"h2"),
            is_verified: !verifier.has_failed.load(SeqCst),
            stream: Box::new(stream),
        })
    }
}

fn alpn(protocols: &[&str]) -> Vec<Vec<u8>> {
    protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect()
}
