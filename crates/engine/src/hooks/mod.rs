//! Answers the supervisor and the proxy: turns what they catch into requests for a decision.

mod actions;
mod network;
mod restore_points;
mod saving;
mod sockets;
mod throttle;
mod writes;

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use reins_audit::{Record, RecordKind};
use reins_policy::{Action, Endpoint, Peer, Reason, Verdict};
use reins_supervisor::{Call, Diversion, Meter, Overseer, Permit, Pinned, Preview, Refusal};
use rustix::io::Result;

pub use self::actions::Actions;
pub use self::network::NetworkAuthorizer;
pub use self::restore_points::RestorePoints;
pub use self::saving::Saver;
pub use self::sockets::Sockets;
pub use self::writes::Writes;
use crate::decide::{Decider, record_of};
use crate::report::Reporter;
use crate::watchers::Versions;

/// Passes each of the supervisor's hooks to the part that handles it.
pub struct Enforcer {
    pub actions: Actions,
    pub sockets: Sockets,
    pub writes: Arc<Writes>,
    pub versions: Arc<Versions>,
    pub decider: Arc<Decider>,
    pub reporter: Arc<Reporter>,
}

impl Overseer for Enforcer {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        self.actions.preview(action, call)
    }

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: &'a [&'a Pinned],
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>> {
        Ok(Box::new(self.actions.permit(action, affected, call)?))
    }

    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        self.versions.track(path, file, call);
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

    fn divert(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        diversion: &dyn Diversion,
        call: &Call<'_>,
    ) -> Option<Result<()>> {
        self.sockets.redirect(&self.actions, to, peer, diversion, call)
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
