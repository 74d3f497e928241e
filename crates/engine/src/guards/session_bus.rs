//! Gives the agent its own items of the keyring, in place of a question about all of D-Bus.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::Arc;

use reins_dbus::OwnItems;
use reins_model::{Action, Endpoint, Evidence, Peer, Reason, Record, Role, Verdict, text};
use reins_net::Origin;
use reins_supervisor::{Call, Redirect};
use reins_sys::LogError;

use crate::decide::{Concern, GuardRequest, RunContext, origin_of, record_of};

const MAX_TARGET_BYTES: usize = 1000;

pub struct SessionBus {
    run: Arc<RunContext>,
    items: OwnItems,
}

impl SessionBus {
    pub fn new(run: Arc<RunContext>) -> Self {
        Self { items: OwnItems::new(run.policy.profile.login.keyring.clone()), run }
    }

    /// Whether this is the agent's connection to the bus, and no rule or answer settles it.
    pub fn filters(&self, to: Endpoint<'_>, peer: Option<Peer>, call: &Call<'_>) -> bool {
        let asks_by_default = || {
            let judgement =
                self.run.judge.judge(&Action::Connect { to, peer: Peer::Outside }, call);
            // A rule's reason has no score.
            judgement.verdict == Verdict::Ask
                && judgement.reasons.first().is_some_and(|reason| reason.score > 0.0)
        };
        self.run.policy.keyring_bus() == Some(to)
            && peer == Some(Peer::Outside)
            && call.principal().role == Role::Agent
            && asks_by_default()
    }

    /// Connects the caller to a thread that stands between it and the bus.
    pub fn accept(
        self: &Arc<Self>,
        to: Endpoint<'_>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> io::Result<()> {
        let text =
            "each call is judged, and only those for the agent's own keyring items pass".into();
        let mut record = Record {
            verdict: Some(Verdict::Allow),
            reasons: vec![Reason { source: "profile".into(), score: 0.0, text }].into(),
            ..record_of(call, "connect", to.to_string())
        };
        self.run.decider.record(&mut record, call).map_err(io::Error::other)?;
        let bus = match (to, redirect.pinned_path()) {
            (Endpoint::Abstract(name), _) => {
                UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?
            }
            (_, pinned) => UnixStream::connect(pinned.ok_or(io::ErrorKind::NotFound)?)?,
        };
        let client = super::own_socket::connect(redirect)?;
        let (this, origin) = (self.clone(), origin_of(call));
        let serve = move || {
            let approve = |method: &str| this.approve(&origin, method);
            reins_dbus::serve(&client, &bus, &this.items, &approve)
                .log_error("serve a D-Bus client");
        };
        std::thread::Builder::new().name("d-bus".into()).spawn(serve).map(drop)
    }

    fn approve(&self, origin: &Origin, method: &str) -> Result<(), String> {
        let policy = &self.run.policy;
        let target = text::shortened(&policy.redact(method), MAX_TARGET_BYTES).into_owned();
        let concern = Concern {
            source: "d-bus",
            why: format!(
                "it is more on D-Bus than {}'s own items of the keyring",
                policy.profile.name
            ),
            topic: Some(format!("d-bus {method}")),
        };
        let request = GuardRequest { concern, record: record_of(origin, "request", target) };
        self.run
            .decider
            .permit(request, &self.run.background())
            .map(drop)
            .map_err(|refused| refused.to_string())
    }
}
