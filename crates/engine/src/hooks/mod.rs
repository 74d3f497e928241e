//! Answers the supervisor and the proxy: turns what they catch into requests for a decision.

mod actions;
mod network;
mod saving;
mod sockets;
mod staging;
mod throttle;
mod writes;

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use reins_model::{Action, Endpoint, Peer, Reason, Record, RecordKind, Verdict};
use reins_supervisor::{
    Affected, Call, Exposure, Hooks, Masks, Meter, Permit, Preview, Redirect, Refusal, Route,
};
use reins_sys::LogError;
use rustix::io::Result;

pub use self::actions::Actions;
pub use self::network::NetworkAuthorizer;
pub use self::saving::Saver;
pub use self::sockets::Sockets;
pub use self::writes::Writes;
use crate::decide::{Decider, record_of};
use crate::masks::MaskedFiles;
use crate::report::Reporter;
use crate::ssh::SshAgent;
use crate::watchers::Versions;

/// Passes each of the supervisor's hooks to the part that handles it.
pub struct Enforcer {
    pub actions: Actions,
    pub sockets: Sockets,
    /// `None` where reads are not trapped, so that nothing can be masked.
    pub masks: Option<Arc<MaskedFiles>>,
    pub ssh: Arc<SshAgent>,
    pub writes: Arc<Writes>,
    pub versions: Arc<Versions>,
    pub decider: Arc<Decider>,
    pub reporter: Arc<Reporter>,
}

impl Hooks for Enforcer {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        self.sockets.before(action);
        self.actions.preview(action, call)
    }

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>> {
        if let Some(masks) = &self.masks {
            masks.before(action, call);
            if let (Action::Read { .. }, Some(file)) = (action, affected.changed()) {
                self.actions.content.wait_for_answers(action, call)?;
                if let Some(permit) = masks.permit_read(action, file, call)? {
                    return Ok(Box::new(permit));
                }
            }
        }
        Ok(Box::new(self.actions.permit(action, affected, call)?))
    }

    fn followed_link(&self, link: &Path, target: &Path) {
        self.actions.judge.policy().note_followed_link(link, target);
    }

    fn masks(&self) -> Option<&dyn Masks> {
        Some(&**self.masks.as_ref()?)
    }

    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        self.versions.track(path, file, call);
    }

    fn is_staged(&self, path: &Path) -> bool {
        self.actions.locations.is_staged(path)
    }

    fn serves_guest(&self) -> bool {
        self.actions.judge.policy().settings.vm
    }

    fn is_metered(&self, path: &Path) -> bool {
        self.writes.is_metered(path)
    }

    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>> {
        Ok(Box::new(self.writes.meter(path, bytes, call)?))
    }

    fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Result<Route> {
        if self.ssh.is_at(to) {
            let accepted = self.ssh.accept(redirect, call).log_error("connect to the ssh agent");
            return accepted.map(|()| Route::Redirected).ok_or(rustix::io::Errno::CONNREFUSED);
        }
        if let Some(masks) = &self.masks {
            masks.before_connect(to, call);
        }
        match self.sockets.redirect(&self.actions, to, peer, redirect, call) {
            Some(outcome) => outcome.map(|()| Route::Redirected),
            None => Ok(Route::Direct),
        }
    }

    fn exposure(&self, address: SocketAddr, call: &Call<'_>) -> Exposure {
        if self.actions.judge.policy().publishes(address.port(), call) {
            Exposure::Published
        } else {
            Exposure::Loopback
        }
    }

    fn explain(&self, line: &str, call: &Call<'_>) {
        self.reporter.tell_once(call, line, line);
    }

    fn has_open_questions(&self) -> bool {
        self.actions.content.has_open_questions()
    }

    /// Nothing is decided here: the call cannot work inside a run, whatever anyone answers.
    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>) {
        let reason = Reason { source: "supervisor".into(), score: 0.0, text: refusal.why.into() };
        let record = record_of(call, refusal.action, refusal.target);
        // A set-id program does run, though without its privileges.
        let verdict = if record.kind() == RecordKind::SetId { None } else { Some(Verdict::Deny) };
        self.decider.note(&mut Record { verdict, reasons: vec![reason].into(), ..record });
        let line = format!("{} {}: {}", refusal.action, refusal.target, refusal.why);
        self.reporter.tell_once(call, &line, &line);
        self.reporter.warn_at_end(line);
    }
}
