//! Answers the supervisor, by passing each of its calls to the guard that handles it.

use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use reins_model::{
    Action, Endpoint, Evidence, Peer, Principal, Reason, Record, RecordKind, Role, Verdict,
};
use reins_net::Network;
use reins_policy::Starter;
use reins_supervisor::{
    Affected, Call, Content, Exposure, Guard, Masks, Meter, Permit, Preview, Redirect, Refusal,
    Route, Swap,
};
use reins_sys::LogError;
use rustix::io::Result;

use super::calls::{Actions, Connection};
use super::containers::Containers;
use super::kubeconfig::Kubeconfigs;
use super::login::AgentLogin;
use super::session_bus::SessionBus;
use super::ssh::SshAgent;
use super::tools::LocalServers;
use super::undo::Versions;
use crate::decide::{RunContext, record_of};
use crate::support::OrWarn;

pub struct Enforcer {
    pub run: Arc<RunContext>,
    pub actions: Actions,
    pub network: Arc<Network>,
    pub kubeconfigs: Kubeconfigs,
    pub containers: Arc<Containers>,
    pub login: Arc<AgentLogin>,
    pub ssh: Arc<SshAgent>,
    pub versions: Arc<Versions>,
    pub local_servers: LocalServers,
    pub session_bus: Arc<SessionBus>,
}

impl Enforcer {
    fn decide<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>> {
        if let Some(masks) = &self.actions.masks {
            masks.finder.before_move(action, call);
            masks.before(action, call);
            masks.check_git_object(action, call)?;
            if let (Action::Read { .. }, Some(file)) = (action, affected.changed()) {
                self.actions.content.wait_for_answers(action, call)?;
                if let Some(permit) = masks.permit_read(action, file, call)? {
                    return Ok(Box::new(permit));
                }
            }
        }
        let mut permit = self.actions.permit(action, affected, call)?;
        if let (Action::Read { .. }, Some(file)) = (action, affected.changed()) {
            let copy = self
                .login
                .masked_copy(file, call.principal().role)
                .or_warn(&self.run.reporter, "mask the agent's file");
            permit.copy = copy.ok_or(rustix::io::Errno::IO)?;
        }
        Ok(Box::new(permit))
    }
}

impl Guard for Enforcer {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        // The files of certificates are written when the run first reads one.
        if let Action::Read { path } = action {
            self.network.before_read(path);
            self.kubeconfigs.before_read(path, call);
        }
        match (self.actions.preview(action, call), action) {
            (Preview::Routine, Action::Read { path })
                if self.login.covers(path) || self.kubeconfigs.covers(path, call) =>
            {
                Preview::Allowed
            }
            (preview, _) => preview,
        }
    }

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>> {
        let permit = self.decide(action, affected, call)?;
        match (action, affected.changed()) {
            (Action::Read { path }, Some(file))
                if file.metadata().is_file() && self.kubeconfigs.covers(path, call) =>
            {
                Ok(Box::new(self.kubeconfigs.wrap(permit, file)))
            }
            _ => Ok(permit),
        }
    }

    fn principal_for(
        &self,
        exec: &Action<'_>,
        variable: &dyn Fn(&str) -> Option<String>,
        call: &Call<'_>,
    ) -> Option<Principal> {
        let starter =
            if call.pid() == self.run.tree.command { Starter::First } else { Starter::Descendant };
        self.run.policy.principal_for(exec, starter, variable, call)
    }

    fn role_changed(&self, call: &Call<'_>) -> Result<()> {
        let relayed = self.local_servers.relay_for(call);
        // This errno ends a search of `PATH`, so the server does not start unjudged.
        relayed
            .or_warn(&self.run.reporter, "judge an MCP server's calls")
            .ok_or(rustix::io::Errno::IO)
    }

    fn look_into(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) -> Content {
        match &self.actions.masks {
            Some(masks) if !self.network.is_stand_in(path) => {
                masks.finder.look_into(path, file, call)
            }
            _ => Content::Plain,
        }
    }

    fn snapshot_of(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) -> Option<OwnedFd> {
        self.actions.masks.as_ref()?.snapshot_of(path, file, call)
    }

    fn given_secrets(&self) -> Vec<Swap> {
        self.login.given_secrets()
    }

    fn secrets_for(&self, argv: &[OsString], call: &Call<'_>) -> Vec<Swap> {
        self.login.secrets_for(argv, call)
    }

    fn followed_link(&self, link: &Path, target: &Path) {
        self.run.policy.note_followed_link(link, target);
    }

    fn masks(&self) -> Option<&dyn Masks> {
        Some(&**self.actions.masks.as_ref()?)
    }

    fn opened_for_writing(&self, path: &Path, file: &File, call: &Call<'_>) {
        let Ok(metadata) = file.metadata() else { return };
        if let Some(masks) = &self.actions.masks {
            masks.finder.opened_for_writing(&metadata);
        }
        self.versions.track(path, file, metadata, call);
    }

    fn while_suspended(&self, suspend: &dyn Fn()) {
        self.versions.log.making_way_for_undo(suspend);
    }

    fn is_staged(&self, path: &Path) -> bool {
        self.run.locations.is_staged(path)
    }

    fn serves_guest(&self) -> bool {
        self.run.policy.settings.vm
    }

    fn is_metered(&self, path: &Path) -> bool {
        self.actions.writes.is_metered(path)
    }

    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>> {
        Ok(Box::new(self.actions.writes.meter(path, bytes, call)?))
    }

    fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Result<Route> {
        if self.ssh.is_at(to) {
            if call.principal().role == Role::InstallScript {
                let why = "an install script gets no credential";
                self.refused(
                    &Refusal { action: "connect", target: "the run's ssh agent", why },
                    call,
                );
                return Err(rustix::io::Errno::PERM);
            }
            let accepted = self.ssh.accept(redirect, call).log_error("connect to the ssh agent");
            return accepted.map(|()| Route::Redirected).ok_or(rustix::io::Errno::CONNREFUSED);
        }
        if let Some(route) = self.containers.route(to, peer, redirect, call) {
            return route;
        }
        if self.session_bus.filters(to, peer, call) {
            let accepted =
                self.session_bus.accept(to, redirect, call).log_error("connect to D-Bus");
            return accepted.map(|()| Route::Redirected).ok_or(rustix::io::Errno::CONNREFUSED);
        }
        if let Some(masks) = &self.actions.masks {
            masks.before_connect(to, call);
        }
        let connection =
            Connection { network: &self.network, actions: &self.actions, redirect, call };
        match connection.redirect(to, peer) {
            Some(outcome) => outcome.map(|()| Route::Redirected),
            None => Ok(Route::Direct),
        }
    }

    fn exposure(&self, address: SocketAddr, call: &Call<'_>) -> Exposure {
        if self.run.policy.publishes(address.port(), call) {
            Exposure::Published
        } else {
            Exposure::Loopback
        }
    }

    /// An agent's login ends with the user's browser at a fixed port. The runner of a guest has the
    /// agent's role, but listens for all of the guest's servers.
    fn needs_real_ports(&self, call: &Call<'_>) -> bool {
        call.principal().role == Role::Agent && !self.serves_guest()
    }

    fn mapped_port(&self, asked: u16, real: u16, call: &Call<'_>) {
        self.run.announce_private_port(asked, real, call);
    }

    fn explain(&self, line: &str, call: &Call<'_>) {
        self.run.reporter.tell_once(call, line, line);
    }

    fn has_open_questions(&self) -> bool {
        !self.run.reporter.has_stopped_run() && self.actions.content.has_open_questions()
    }

    /// Nothing is decided here: the call cannot work inside a run, whatever anyone answers.
    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>) {
        let reason = Reason { source: "supervisor".into(), score: 0.0, text: refusal.why.into() };
        let record = record_of(call, refusal.action, refusal.target);
        // A set-id program does run, though without its privileges.
        let verdict = if record.kind() == RecordKind::SetId { None } else { Some(Verdict::Deny) };
        self.run.decider.note(&mut Record { verdict, reasons: vec![reason].into(), ..record });
        let line = format!("{} {}: {}", refusal.action, refusal.target, refusal.why);
        self.run.reporter.explain_failure(call, line);
    }
}
