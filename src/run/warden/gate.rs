//! Judges for the resolver and the proxy, which act when no system call is waiting.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use reins_audit::{Answer, Record, text};
use reins_net::{Destination, Gate, Inspection, Origin};
use reins_policy::{Action, Endpoint, Evidence, Judgement, Peer, Reason, Transport, Verdict};
use reins_review::Scope;
use reins_supervisor::{Call, Diversion, Permit, facts};
use rustix::io::Errno;

use super::Warden;
use super::asking::Reply;

const DNS_PORT: u16 = 53;
const MOST_REMEMBERED: usize = 10_000;

pub struct NetworkGate {
    warden: Weak<Warden>,
    /// The requests that a person allowed for the whole run, with why each was asked about.
    approved: Mutex<HashSet<(String, String)>>,
}

impl NetworkGate {
    pub fn new(warden: Weak<Warden>) -> Arc<Self> {
        Arc::new(Self { warden, approved: Mutex::default() })
    }

    fn warden(&self) -> Result<Arc<Warden>, String> {
        self.warden.upgrade().ok_or_else(|| "the run has ended".into())
    }

    /// Asks if need be, and records. `judge` is called again when an answer has become a rule.
    fn decide(
        &self,
        warden: &Warden,
        origin: &Origin,
        action: &str,
        target: &str,
        judge: &dyn Fn() -> Judgement,
    ) -> (Judgement, Result<(), String>) {
        let (rules_seen, judgement) = (warden.asker.rules_made(), judge());
        if !judgement.recorded {
            return (judgement, Ok(()));
        }
        let target = text::shortened(&warden.policy.redact(target), 4096).into_owned();
        let mut record = Record {
            pid: origin.pid,
            program: text::of_path(&origin.program),
            action: action.into(),
            target: target.into(),
            ..Record::default()
        };
        super::permit::add_judgement(&mut record, &judgement);
        let key = (record.target.to_string(), judgement.why().to_owned());
        if judgement.verdict == Verdict::Ask && self.approved.lock().contains(&key) {
            (record.answer, record.answered_by) =
                (Some(Answer::Approved), Some("an earlier answer".into()));
        } else if judgement.verdict == Verdict::Ask {
            let question = || warden.asker.question(&record, judgement.causes.clone(), None);
            let reply = warden.asker.ask(question, rules_seen, &|| judge().verdict, &|| Ok(()));
            let reply =
                reply.unwrap_or_else(|errno| Reply::new(Answer::Expired, errno.to_string()));
            let (mut approved, lasts) = (self.approved.lock(), reply.scope != Scope::Once);
            if reply.answer == Answer::Approved && lasts && approved.len() < MOST_REMEMBERED {
                approved.insert(key);
            }
            reply.note_in(&mut record);
        }
        let mut outcome = warden
            .log
            .append(&mut record)
            .map(drop)
            .map_err(|error| format!("the run's log cannot be written: {error}"));
        if record.is_refusal() {
            warden.tally.lock().note_refusal(format!("{action} {}", record.target), &record);
            outcome = Err(super::tally::refusal_reason(&record));
        }
        (judgement, outcome)
    }
}

impl Gate for NetworkGate {
    fn allows_name(&self, name: &str) -> bool {
        self.warden().is_ok_and(|warden| warden.policy.allows_name(name))
    }

    fn looked_up(&self, name: &str, is_forwarded: bool) {
        if let Ok(warden) = self.warden() {
            let change = Some(if is_forwarded { "forwarded" } else { "placeholder" }.into());
            let _ = warden
                .log
                .append(&mut Record { change, ..Record::note("dns", warden.policy.redact(name)) });
        }
    }

    fn admit(&self, origin: &Origin, to: Endpoint<'_>) -> Result<(), String> {
        let warden = self.warden()?;
        let (action, evidence) = (
            Action::Connect { to, peer: Peer::Outside },
            facts::Process { tree: &warden.tree, pid: origin.pid },
        );
        let (judgement, outcome) =
            self.decide(&warden, origin, "connect", &to.to_string(), &|| {
                warden.judge(&action, &evidence)
            });
        warden.policy.observe(&action, &judgement, outcome.is_ok(), &evidence);
        outcome.inspect(|()| warden.tally.lock().note_host(&warden.policy.redact(&to.to_string())))
    }

    fn inspect(
        &self,
        origin: &Origin,
        to: Endpoint<'_>,
        inspection: &Inspection,
    ) -> Result<(), String> {
        let (warden, Inspection { target, content, headers, ruling, is_continuation }) =
            (self.warden()?, inspection);
        let evidence = facts::Process { tree: &warden.tree, pid: origin.pid };
        let judge = || {
            let mut judgement =
                warden.policy.judge(&Action::Send { to, content, headers }, &evidence);
            if let Some(ruling) = ruling {
                let reason =
                    Reason { source: ruling.source.clone(), score: 0.0, text: ruling.text.clone() };
                judgement.reasons.insert(
                    if ruling.verdict >= judgement.verdict { 0 } else { judgement.reasons.len() },
                    reason,
                );
                judgement.verdict = judgement.verdict.max(ruling.verdict);
            }
            Judgement {
                recorded: !is_continuation || judgement.verdict != Verdict::Allow,
                ..judgement
            }
        };
        self.decide(&warden, origin, "request", target, &judge).1?;
        warden.policy.observe_sent((content.len() + headers.len()) as u64, evidence.elapsed());
        warden.tally.lock().note_host(&warden.policy.redact(&to.to_string()));
        Ok(())
    }

    fn is_tunnelled(&self, to: Endpoint<'_>) -> bool {
        self.warden().is_ok_and(|warden| warden.policy.is_tunnelled(&to))
    }

    fn trouble(&self, line: String) {
        self.warden().iter().for_each(|warden| {
            warden.tally.lock().note_trouble(warden.policy.redact(&line).into_owned())
        });
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(match error.kind() {
        io::ErrorKind::PermissionDenied => Errno::PERM,
        io::ErrorKind::ConnectionRefused => Errno::CONNREFUSED,
        _ => Errno::HOSTUNREACH,
    })
}

impl Warden {
    /// Judges and records a connection whose effect is left to the proxy.
    fn permit_connection(
        &self,
        to: Endpoint<'_>,
        call: &Call<'_>,
        carry: impl FnOnce() -> io::Result<()>,
    ) -> rustix::io::Result<()> {
        let action = Action::Connect { to, peer: Peer::Outside };
        let mut grant = self.grant(&action, &[], call)?;
        grant.begin()?;
        let outcome = carry().map_err(errno);
        grant.end(outcome);
        outcome
    }

    /// See [`reins_supervisor::Overseer::divert`].
    pub fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        diversion: &dyn Diversion,
        call: &Call<'_>,
    ) -> Option<rustix::io::Result<()>> {
        let (network, origin) =
            (&self.network, || Origin { pid: call.pid(), program: call.program_path().to_owned() });
        let (address, transport) = match (to, diversion.pinned()) {
            (Endpoint::Inet { address, transport, .. }, _) => (address, transport),
            (Endpoint::Unix(path), Some(pinned))
                if peer == Some(Peer::Outside)
                    && path.file_name()?.as_encoded_bytes().starts_with(b".s.PGSQL.") =>
            {
                return Some(self.permit_connection(to, call, || {
                    network.carry_unix(origin(), path, pinned, &|name| {
                        Ok(diversion.go_to_abstract(name)?)
                    })
                }));
            }
            _ => return None,
        };
        if address.port() == DNS_PORT && peer != Some(Peer::Run) {
            return Some(
                network
                    .resolver_address(transport)
                    .map_err(errno)
                    .and_then(|resolver| diversion.go_to_resolver(resolver)),
            );
        }
        let name = network.name_of(address.ip()).filter(|_| peer != Some(Peer::Run));
        if name.is_none() && (transport == Transport::Udp || peer != Some(Peer::Outside)) {
            return None;
        }
        let to = Endpoint::Inet { address, name: name.as_deref(), transport };
        let verdict = || self.judge(&Action::Connect { to, peer: Peer::Outside }, call).verdict;
        let go = |address: SocketAddr| Ok(diversion.go(address)?);
        if let (Transport::Udp, Some(name)) = (transport, &name) {
            let send = || go(network.address_for_datagrams(&origin(), name, address)?).map(drop);
            // A resolver connects to each address that it finds, only to sort them.
            let put_off = diversion.put_off(address, reins_net::is_placeholder(address.ip()));
            return put_off.or_else(|| Some(self.permit_connection(to, call, send)));
        }
        let destination = Destination::Inet { address, name: name.clone() };
        Some(match network.judges_requests_to(&destination) && verdict() == Verdict::Ask {
            true => network.carry(origin(), destination, false, &go).map_err(errno),
            false => {
                self.permit_connection(to, call, || network.carry(origin(), destination, true, &go))
            }
        })
    }
}
