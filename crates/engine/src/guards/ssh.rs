//! The run's ssh agent: which signatures it makes, and what a person is asked.
//!
//! When ssh connects to a host that needs a question, that question also covers the login. The
//! proxy sees the key that the host shows, and the agent then signs only for that key.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reins_model::{Action, Endpoint, Evidence, Peer, Record, Verdict, text};
use reins_net::{Destination, Origin};
use reins_policy::{Places, Policy, resolve_existing};
use reins_ssh::{KeyFile, Keyring, Purpose, SignRequest, Signer};
use reins_supervisor::evidence::{Files, Process};
use reins_supervisor::{Call, Redirect};
use reins_sys::LogError;

use crate::decide::{Concern, CredentialRequest, GuardRequest, RunContext, record_of};
use crate::support::{Environment, RemoveOnDrop, set_variable};

const SOCKET_VARIABLE: &str = "SSH_AUTH_SOCK";
/// Stands for the host in rules about signatures that go to no known host.
const NO_HOST: Endpoint<'static> = Endpoint::Abstract(b"reins-ssh-agent");
const MAX_REMEMBERED: usize = 1000;

/// Where the run finds the agent. Nothing accepts there: each connection is redirected, which also
/// tells who makes it.
pub struct SshSocket {
    pub path: PathBuf,
    _listener: UnixListener,
    _removal: RemoveOnDrop,
}

impl SshSocket {
    /// Points the run at a new socket, unless the user has no keys or has allowed their own agent.
    pub fn offer(
        policy: &Policy,
        places: &Places,
        environment: &mut Environment,
    ) -> io::Result<Option<Self>> {
        let has_use = match users_agent() {
            Some(own) => {
                let own = resolve_existing(&own);
                let connect = Action::Connect { to: Endpoint::Unix(&own), peer: Peer::Outside };
                policy.judge(&connect, &Files).verdict != Verdict::Allow
            }
            None => places.home.join(".ssh").is_dir(),
        };
        if !has_use {
            return Ok(None);
        }
        let name = format!("reins-{}.ssh", reins_audit::random_hex::<6>()?);
        let path = resolve_existing(&std::env::temp_dir()).join(name);
        let listener = UnixListener::bind(&path)?;
        set_variable(environment, SOCKET_VARIABLE.into(), path.clone().into());
        Ok(Some(Self { _removal: RemoveOnDrop(path.clone()), path, _listener: listener }))
    }
}

fn users_agent() -> Option<PathBuf> {
    std::env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub struct SshAgent {
    run: Arc<RunContext>,
    /// `None` if the run has not been given this agent.
    socket: Option<PathBuf>,
    keyring: Keyring,
    /// The hosts that have shown each key, the latest last, and the process that connected.
    hosts: Mutex<Vec<(String, i32, Destination)>>,
}

impl SshAgent {
    /// Reads no key and starts no thread.
    pub fn new(run: Arc<RunContext>, socket: Option<PathBuf>, home: &Path) -> Self {
        Self { run, socket, keyring: Keyring::new(home, users_agent()), hosts: Mutex::default() }
    }

    pub fn is_at(&self, to: Endpoint<'_>) -> bool {
        matches!(to, Endpoint::Unix(path) if Some(path) == self.socket.as_deref())
    }

    /// Connects the caller to a thread that serves it.
    pub fn accept(self: &Arc<Self>, redirect: &dyn Redirect, call: &Call<'_>) -> io::Result<()> {
        let client = super::own_socket::connect(redirect)?;
        if !self.keyring.has_usable_key() {
            for file in self.keyring.locked_files() {
                self.tell_of_passphrase(&file, call);
            }
        }
        let agent = self.clone();
        let origin = crate::decide::origin_of(call);
        let serve = move || {
            let approve = |request: &SignRequest| agent.approve(&origin, request);
            reins_ssh::serve(client, &agent.keyring, &approve).log_error("serve an ssh client");
        };
        std::thread::Builder::new().name("ssh-agent".into()).spawn(serve).map(drop)
    }

    /// If ssh is opening a private key that the agent can use, the public key to give it instead.
    pub fn stand_in_for(&self, path: &Path, content: &[u8], call: &Call<'_>) -> Option<String> {
        self.socket.as_ref()?;
        let policy = &*self.run.policy;
        let is_signing =
            || call.arguments().windows(2).any(|pair| pair[0] == "-Y" && pair[1] == "sign");
        if !(policy.is_installed_program("ssh", call)
            || policy.is_installed_program("ssh-keygen", call) && is_signing())
        {
            return None;
        }
        let file = KeyFile::parse(path, content)?;
        let line = file.public_line();
        match self.keyring.add(file) {
            Signer::Agent => {}
            Signer::NeedsPassphrase => self.tell_of_passphrase(path, call),
            _ => return None,
        }
        Some(line)
    }

    fn tell_of_passphrase(&self, key: &Path, call: &Call<'_>) {
        let key = text::of_path(key);
        let line = format!(
            "{key} has a passphrase, which must not be typed inside a run. To use it, start ssh-agent \
             before reins, and run `ssh-add {key}` outside"
        );
        self.run.reporter.tell_once(call, &line, &line);
    }

    pub fn saw_host(&self, origin: &Origin, to: &Destination, host_key: &str) {
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MAX_REMEMBERED {
            hosts.remove(0);
        }
        hosts.push((host_key.to_owned(), origin.pid, to.clone()));
    }

    /// One server may go by several names. The one that this process used is meant.
    fn host_with(&self, host_key: &str, pid: i32) -> Option<Destination> {
        let hosts = self.hosts.lock();
        let with_key = hosts.iter().filter(|(key, ..)| key == host_key);
        with_key.max_by_key(|(_, connector, _)| *connector == pid).map(|(.., host)| host.clone())
    }

    fn approve(&self, origin: &Origin, request: &SignRequest) -> bool {
        if request.needs_sha1 {
            self.run.reporter.mention_once(format!(
                "the server wants an `ssh-rsa` signature, whose SHA-1 reins does not make; \
                 run `ssh-add {}` outside reins, or use another kind of key",
                request.key_name
            ));
            return false;
        }
        let evidence = &Process {
            tree: &self.run.tree,
            pid: origin.pid,
            program: &origin.program,
            principal: origin.principal.clone(),
        };
        let caller = self.run.background();
        let SignRequest { key, key_name, purpose, .. } = request;
        let host = match purpose {
            Purpose::Login { host_key: Some(host_key), .. } => self.host_with(host_key, origin.pid),
            _ => None,
        };
        let (id, target, usage) = match (purpose, &host) {
            (Purpose::Login { user, .. }, Some(host)) => (
                format!("ssh-key:{key}"),
                host.endpoint().to_string(),
                format!("logs in as {user}"),
            ),
            // It lies behind a jump host.
            (Purpose::Login { user, host_key: Some(host_key) }, None) => (
                format!("ssh-key:{key}:host:{host_key}"),
                format!("the host with the key {host_key}"),
                format!("logs in as {user}"),
            ),
            (Purpose::Signature { namespace }, _) => {
                let namespace = namespace.replace(|next: char| !next.is_ascii_alphanumeric(), "-");
                (
                    format!("ssh-key:{key}:sign:{namespace}"),
                    format!("a {namespace} signature"),
                    "signs".into(),
                )
            }
            _ => {
                return self.run.decider.permit(unbound_request(origin, key_name), &caller).is_ok();
            }
        };
        let to = host.as_ref().map_or(NO_HOST, Destination::endpoint);
        let request = CredentialRequest {
            policy: &self.run.policy,
            origin,
            evidence,
            to,
            target,
            id,
            usage: format!("{usage} with the ssh key {key_name}"),
            file: Some(Path::new(key_name)),
            earlier: self.run.judge.logins().take(origin.pid, to),
            lasts_the_run: false,
        };
        request.decide(&self.run.decider, &caller).is_ok()
    }
}

/// Such a signature could log in anywhere, so no answer lasts.
fn unbound_request<'a>(origin: &'a Origin, key_name: &str) -> GuardRequest<'a> {
    let why = format!(
        "it wants a signature by the ssh key {key_name} and does not prove for which host, as OpenSSH 8.9 and later do"
    );
    let record: Record<'_> = record_of(origin, "credential", "an unknown host");
    GuardRequest { concern: Concern { source: "credential", why, topic: None }, record }
}
