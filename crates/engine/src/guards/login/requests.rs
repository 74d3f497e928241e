//! Makes the agent's placeholders real at its hosts, and stores the tokens that they issue.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use reins_model::{Endpoint, Role, Verdict, wildcard};
use reins_net::{Clearance, Login, Origin, Presented, Ruling, TokenFilter};
use reins_secrets::{Owner, Token, Vault, is_placeholder};
use reins_supervisor::evidence::Process;
use reins_sys::Sha256;

use super::keeper::AgentLogin;
use super::store;
use crate::decide::CredentialRequest;

/// What a host is to the agent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    Model,
    /// It takes the agent's login too, but serves much else.
    Account,
    /// A model host that only the project or the command line names.
    Proposed,
}

/// The proxy's handle on the agent's credentials.
pub struct LoginRequests(pub Arc<AgentLogin>);

impl Login for LoginRequests {
    fn watches(&self, origin: &Origin, to: Endpoint<'_>) -> bool {
        match self.0.host(to) {
            _ if self.0.login_requests_to(origin, to).next().is_some() => true,
            Some(Host::Model) => true,
            Some(_) => self.0.is_agent(origin) && !self.0.vault.lock().tokens().is_empty(),
            None => self.0.is_agent(origin) && !self.0.server_tokens_at(to).is_empty(),
        }
    }

    fn certificate_refused(&self, origin: &Origin, to: Endpoint<'_>) {
        let login = &self.0;
        if login.is_agent(origin)
            && login.host(to) == Some(Host::Model)
            && login.is_active.swap(false, Ordering::SeqCst)
        {
            let name = login.run.policy.profile.name;
            login.run.reporter.warn(format!(
                "{name} refuses the run's certificate for {to}, so it now reads its real login; \
                 for a key in a variable to work, start it with `tunnel: [\"{to}\"]` in the policy"
            ));
        }
    }

    fn clear(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        request: &Presented,
    ) -> Result<Clearance, String> {
        let login = &self.0;
        let host = login.host(to);
        let mut clearance =
            Clearance { ruling: login.ruling_on(origin, to, request), ..Clearance::default() };
        if host == Some(Host::Model) {
            for credential in login.foreign_credentials(origin, request) {
                let id = format!("other:{}", hex::encode(&Sha256::of(credential.as_bytes())[..4]));
                let usage = format!(
                    "sends a credential that is not {}'s own",
                    login.run.policy.profile.name
                );
                login.ask(origin, to, id, usage)?;
                clearance.is_admitted = true;
            }
        }
        let sent = login.tokens_in(request);
        if !login.is_agent(origin) {
            if let Some(token) = sent.iter().find(|token| token.owner == Owner::Agent) {
                login.explain_placeholder(origin, token);
            }
            return Ok(clearance);
        }
        for (server, token) in login.server_tokens_at(to) {
            if request.values.iter().any(|value| value.contains(&token.placeholder)) {
                login.permit_token(origin, to, server, &token)?;
                clearance.swaps.push((token.placeholder, token.real));
            }
        }
        if host.is_none() {
            return Ok(clearance);
        }
        if host == Some(Host::Proposed) {
            for token in &sent {
                let usage = format!(
                    "sends its `{}` to a host that your own settings do not name",
                    token.name
                );
                login.ask(origin, to, token.name.clone(), usage)?;
                clearance.is_admitted = true;
            }
        }
        clearance.filter = login.filter_for(to, request, &sent);
        // Only now, under the lock that a refresh takes, are the real values final.
        let swap = |token: Token| (token.placeholder, token.real);
        clearance.swaps.extend(login.tokens_in(request).into_iter().map(swap));
        Ok(clearance)
    }
}

impl AgentLogin {
    fn is_agent(&self, origin: &Origin) -> bool {
        origin.principal.role == Role::Agent
    }

    /// The method and the pattern for the path of each request that its login needs at this host.
    fn login_requests_to(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
    ) -> impl Iterator<Item = (&str, &str)> {
        let policy = &self.run.policy;
        let is_seen = self.is_agent(origin) && self.is_active() && !policy.is_tunnelled(&to);
        let host = to.to_string();
        policy.profile.login.requests.iter().filter_map(move |request| {
            let (method, url) = request.split_once(' ').filter(|_| is_seen)?;
            Some((method, url.strip_prefix(&host).filter(|path| path.starts_with('/'))?))
        })
    }

    fn ruling_on(&self, origin: &Origin, to: Endpoint<'_>, request: &Presented) -> Option<Ruling> {
        // A server may resolve `..` and escapes, and so reach another route.
        let is_plain =
            request.path.chars().all(|next| next.is_ascii_alphanumeric() || "/_-".contains(next));
        let covers = |(method, path)| method == request.method && wildcard(path, &request.path);
        (is_plain && self.login_requests_to(origin, to).any(covers)).then(|| Ruling {
            verdict: Verdict::Allow,
            source: "profile".into(),
            text: format!("it is part of {}'s login", self.run.policy.profile.name),
        })
    }

    fn explain_placeholder(&self, origin: &Origin, token: &Token) {
        let (sender, agent, name) = (&origin.principal, self.run.policy.profile.name, &token.name);
        let mut line =
            format!("{sender} sent a placeholder for `{name}`, which only {agent} itself may use");
        if token.place.is_none() {
            line += &format!("; `--env {name}` gives the whole run the real one");
        }
        self.run.reporter.warn_at_end(line);
    }

    fn host(&self, to: Endpoint<'_>) -> Option<Host> {
        let policy = &self.run.policy;
        if !self.is_active() {
            None
        } else if policy.is_model_host(&to) {
            Some(Host::Model)
        } else if policy.is_tunnelled(&to) {
            None
        } else if policy.is_login_host(&to) {
            Some(Host::Account)
        } else {
            self.proposed_hosts.iter().any(|host| host.is(&to)).then_some(Host::Proposed)
        }
    }

    fn foreign_credentials<'a>(&self, origin: &Origin, request: &'a Presented) -> Vec<&'a String> {
        let vault = self.vault.lock();
        // With a login in the keyring, say, there is nothing to compare with.
        if self.is_agent(origin) && (self.has_other_source || !vault.knows_the_agent()) {
            return Vec::new();
        }
        let is_foreign =
            |credential: &&String| !vault.is_agents(credential) && !is_placeholder(credential);
        request.credentials.iter().filter(is_foreign).collect()
    }

    /// The tokens whose placeholders the request holds. A variable from the agent's settings may be
    /// a header for its gateway.
    fn tokens_in(&self, request: &Presented) -> Vec<Token> {
        let is_sent = |token: &&Token| {
            !matches!(token.owner, Owner::Server(_))
                && request
                    .values
                    .iter()
                    .chain(&request.body_tokens)
                    .any(|value| value.contains(&token.placeholder))
        };
        self.vault.lock().tokens().iter().filter(is_sent).cloned().collect()
    }

    pub(super) fn ask(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        id: String,
        usage: String,
    ) -> Result<(), String> {
        let request = CredentialRequest {
            policy: &self.run.policy,
            origin,
            evidence: &Process {
                tree: &self.run.tree,
                pid: origin.pid,
                program: &origin.program,
                principal: origin.principal.clone(),
            },
            to,
            target: self.run.policy.redact(&to.to_string()).into_owned(),
            id,
            usage,
            file: None,
            earlier: None,
            lasts_the_run: true,
        };
        request
            .decide(&self.run.decider, &self.run.background())
            .map_err(|refused| refused.to_string())
    }

    /// What must see the response, if that may hold tokens.
    fn filter_for(
        self: &Arc<Self>,
        to: Endpoint<'_>,
        request: &Presented,
        sent: &[Token],
    ) -> Option<TokenFilter> {
        let this = self.clone();
        let exchanged = Vec::from_iter(
            sent.iter().filter(|token| request.body_tokens.contains(&token.placeholder)),
        );
        let refreshed = exchanged.iter().find(|token| token.is_for_refresh());
        if let Some((path, key)) = refreshed.and_then(|token| token.place.clone()) {
            let held = (store::lock(&path), self.refreshes.clone());
            // Another run may have used up the token that this one last saw.
            self.hide(&path, &store::read(&path).unwrap_or_default()).ok();
            return Some(Box::new(move |response| {
                if let Err(error) = this.store_refreshed(&path, &key, response) {
                    this.warn_unsaved(&path, &error);
                }
                drop(held);
                this.vault.lock().hide_issued(response)
            }));
        }
        let endpoint = format!("{to}{} {}", request.path, request.client_id);
        let is_login = self
            .run
            .policy
            .profile
            .login
            .issuers
            .iter()
            .any(|pattern| wildcard(pattern, &endpoint));
        // A placeholder that the agent saves anywhere but in a masked file would be a lost login.
        let can_save = !self.has_other_source && !self.files.read().is_empty();
        if can_save && (is_login || !exchanged.is_empty()) {
            return Some(Box::new(move |response| this.vault.lock().hide_issued(response)));
        }
        let may_issue =
            is_login || request.path.ends_with("token") || request.path.ends_with("refresh");
        may_issue.then(|| -> TokenFilter {
            Box::new(move |response| {
                this.vault.lock().note_issued(response);
                response.to_vec()
            })
        })
    }

    /// Stores new tokens before the agent sees them, since the old refresh token may be used up.
    fn store_refreshed(&self, path: &Path, key: &str, response: &[u8]) -> io::Result<()> {
        let Some(content) = Vault::with_refreshed(path, &store::read(path)?, key, response) else {
            return Ok(());
        };
        store::write(&File::options().write(true).open(path)?, &content)?;
        self.hide(path, &content).map(drop).map_err(io::Error::other)
    }
}
