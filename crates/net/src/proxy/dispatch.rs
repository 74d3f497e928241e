//! Hands a connection to the code for its protocol, decrypting it first if it must be seen.

use std::io;
use std::sync::Arc;

use reins_model::{Role, Verdict};
use reins_ssh::{Handshake, host_key_in};

use super::identify::Identified;
use super::{mysql, postgres, redis};
use crate::authorizer::{Message, Ruling, refusal};
use crate::connection::Connection;
use crate::destination::Destination;
use crate::dial::{Traffic, Via};
use crate::http::{self, Scheme};
use crate::sniff::{Hello, Protocol};
use crate::stream::{Stream, tunnel, watched};

impl Connection {
    pub async fn serve(self: Arc<Self>, client: Stream) -> io::Result<()> {
        let (early, via) = self.early.lock().take().unzip();
        let via = via.unwrap_or_else(|| self.via(Traffic::Other));
        let Identified { protocol, client, server } =
            self.identify(client, early, self.dial(&via)).await?;
        *self.early.lock() = server.map(|server| (server, via));

        // A future is as large as its largest branch, so each of these has memory of its own.
        let is_tunnelled = self.is_tunnelled();
        match protocol {
            Protocol::Tls(hello) => Box::pin(self.serve_tls(client, hello)).await,
            Protocol::Http { is_for_a_proxy } if is_for_a_proxy || self.reads_plain_http() => {
                Box::pin(http::serve(self, client, Scheme::Http)).await
            }
            Protocol::Postgres if !is_tunnelled => {
                self.admit_other_than_http().await?;
                Box::pin(postgres::serve(self, client, postgres::Opening::Plain)).await
            }
            Protocol::Mysql if !is_tunnelled => {
                self.admit_other_than_http().await?;
                Box::pin(mysql::serve(self, client)).await
            }
            Protocol::Redis if !is_tunnelled => {
                self.admit_other_than_http().await?;
                let server = self.server(Traffic::Other).await?;
                Box::pin(redis::serve(self, client, server)).await
            }
            _ => {
                self.admit_other_than_http().await?;
                let server = self.server(Traffic::Other).await?;
                tunnel(client, self.noting_ssh_key(server)).await
            }
        }
    }

    /// The key that an ssh server shows tells the run's ssh agent whose key it is.
    fn noting_ssh_key(self: Arc<Self>, server: Stream) -> Stream {
        watched(server, move |read| {
            let handshake = host_key_in(read);
            if let Handshake::HostKey(key) = &handshake {
                self.network.authorizer.saw_ssh_host(&self.origin, &self.to, key);
            }
            Ok(!matches!(handshake, Handshake::Incomplete))
        })
    }

    fn is_tunnelled(&self) -> bool {
        self.network.authorizer.is_tunnelled(self.to.endpoint())
    }

    fn is_download_only(&self) -> bool {
        self.network.authorizer.is_download_only(&self.origin, self.to.endpoint())
            && !self.is_tunnelled()
    }

    fn could_carry_a_token(&self) -> bool {
        self.network.authorizer.has_read_a_token() && !self.is_tunnelled()
    }

    /// Whether HTTPS to this host is decrypted.
    fn is_inspected(&self) -> bool {
        self.network.broker.serves(self.to.endpoint())
            || self.network.judges_requests_to(&self.to)
            || self.is_download_only()
            || self.could_carry_a_token()
            || self.network.has_credential_for(&self.to)
            || self.has_mcp_server()
    }

    fn has_mcp_server(&self) -> bool {
        !self.network.mcp_servers_at(&self.origin, self.to.endpoint()).is_empty()
    }

    fn may_be_editor(&self) -> bool {
        let servers = self.network.authorizer.mcp_servers(&self.origin);
        servers.is_some_and(|servers| servers.may_be_editor(&self.origin, self.to.endpoint()))
    }

    fn is_watched(&self, to: &Destination) -> bool {
        self.network.login.watches(&self.origin, to.endpoint())
    }

    /// A name must be checked against each `Host` header, and a proxy needs each request rewritten.
    fn reads_plain_http(&self) -> bool {
        self.is_inspected()
            || self.is_watched(&self.to)
            || self.may_be_editor()
            || self.to.is_named()
            || self.via(Traffic::Http) != Via::Direct
    }

    /// Judges a connection whose content cannot be seen as HTTP requests.
    async fn admit_other_than_http(self: &Arc<Self>) -> io::Result<()> {
        self.admit(self.to.clone()).await?;
        if !self.is_download_only() {
            return Ok(());
        }
        let text = "only downloads from a package registry pass unasked, and this cannot be seen to be one";
        self.ask_about_anything(text).await
    }

    async fn ask_about_anything(self: &Arc<Self>, text: &str) -> io::Result<()> {
        let message = Message {
            target: format!("anything to {}", self.to.endpoint()),
            ruling: Some(Ruling {
                verdict: Verdict::Ask,
                source: "egress".into(),
                text: text.into(),
            }),
            ..Message::default()
        };
        self.inspect(message).await.map_err(refusal)
    }

    async fn serve_tls(self: Arc<Self>, client: Stream, hello: Hello) -> io::Result<()> {
        let asked = self.named(hello.server_name.as_deref().unwrap_or_default());
        // A client that dialled an address still checks the name that it gave.
        let host = hello.server_name.clone().unwrap_or_else(|| asked.host());
        let is_postgres = hello.offers("postgresql") && !self.is_tunnelled();
        let is_redis =
            hello.protocols.is_empty() && !self.is_tunnelled() && self.leads_to_redis().await;
        let is_required = self.network.broker.serves(self.to.endpoint())
            || self.network.judges_requests_to(&self.to)
            || self.has_mcp_server()
                && self.origin.principal.role == Role::Agent
                && !self.is_tunnelled();
        let may_be_spared = self.is_download_only() || !is_required;
        let has_failed = may_be_spared && self.network.tls.was_refused(&self.origin.program, &host);
        let is_inspected = self.is_inspected() || self.is_watched(&asked);
        if !is_postgres && !is_redis && !has_failed && hello.may_be_http() && is_inspected {
            let client = self.accept_https(client, &host).await?;
            if hello.protocols.is_empty() {
                return Box::pin(self.serve_decrypted(client, None, &host)).await;
            }
            return Box::pin(http::serve(self, client, Scheme::Https)).await;
        }

        // A web server picks a site by this name, so to give none is to ask for its bare address.
        if hello.server_name.is_some() || !(is_postgres || is_redis) {
            self.admit(asked).await?;
        }
        self.admit_other_than_http().await?;
        if has_failed && self.could_carry_a_token() && !self.is_download_only() {
            let text = "the run has read a secret, and this client refuses to have its requests searched for it";
            self.ask_about_anything(text).await?;
        }
        if is_postgres {
            return Box::pin(postgres::serve(self, client, postgres::Opening::DirectTls)).await;
        }
        let traffic =
            if hello.may_be_http() && !is_redis { Traffic::Https } else { Traffic::Other };
        let server = self.server(traffic).await?;
        if is_redis && !self.may_go_uninspected().await {
            let (client, server) = self.decrypt_database(client, server, &[]).await?;
            return Box::pin(self.serve_decrypted(client, Some(server), &host)).await;
        }
        tunnel(client, server).await
    }

    /// Without ALPN, only the decrypted bytes tell the protocol.
    async fn serve_decrypted(
        self: Arc<Self>,
        client: Stream,
        server: Option<Stream>,
        host: &str,
    ) -> io::Result<()> {
        let open = async || {
            self.admit(self.named(host)).await?;
            let server = self.server(Traffic::Https).await?;
            Ok::<_, io::Error>(self.connect_tls(server, host, &[]).await?.stream)
        };
        let Identified { protocol, client, server } = self.identify(client, server, open()).await?;
        if matches!(protocol, Protocol::Http { .. }) {
            drop(server);
            return Box::pin(http::serve(self, client, Scheme::Https)).await;
        }
        self.admit_other_than_http().await?;
        let server = match server {
            Some(server) => server,
            None => open().await?,
        };
        if protocol == Protocol::Redis && !self.is_tunnelled() {
            return Box::pin(redis::serve(self, client, server)).await;
        }
        tunnel(client, server).await
    }
}
