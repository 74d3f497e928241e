//! Takes over the run's connections to container engines, and clears up when the run ends.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use reins_containers::{Address, Addresses, Authorizer, Engine, EngineSetup};
use reins_model::{Action, Endpoint, Evidence, Peer, Record, RecordKind, Role};
use reins_net::Network;
use reins_supervisor::{Call, Redirect, Route};
use reins_sys::LogError;
use rustix::io::{Errno, Result};

use super::authorizer::ContainerAuthorizer;
use super::host::ContainerHost;
use super::leftovers::describe_removed;
use super::shared::SharedFolders;
use crate::decide::{ActionRequest, RunContext, origin_of};
use crate::guards::own_socket;
use crate::guards::undo::{OutsideWriter, Paused};
use crate::support::OrWarn;

/// Each has a thread or two.
const MAX_CONNECTIONS: usize = 1024;

pub struct Containers {
    run: Arc<RunContext>,
    network: Arc<Network>,
    shared: Arc<SharedFolders>,
    has_private_ports: bool,
    addresses: OnceLock<Addresses>,
    engines: Mutex<HashMap<Address, Arc<Engine>>>,
    open_connections: Arc<AtomicUsize>,
    has_offered_network: Arc<AtomicBool>,
}

impl Containers {
    pub fn new(
        run: Arc<RunContext>,
        network: Arc<Network>,
        shared: Arc<SharedFolders>,
        has_private_ports: bool,
    ) -> Self {
        Self {
            run,
            network,
            shared,
            has_private_ports,
            addresses: OnceLock::new(),
            engines: Mutex::default(),
            open_connections: Arc::default(),
            has_offered_network: Arc::default(),
        }
    }

    /// `None` if the connection has nothing to do with containers.
    pub fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Option<Result<Route>> {
        if let Some(real) = self.run.judge.container_at(&to) {
            if matches!(to, Endpoint::Inet { address, .. } if address == real) {
                return Some(Ok(Route::Direct));
            }
            return Some(redirect.connect_to(real).map(|_| Route::Redirected));
        }
        let can_be_proxied = !matches!(to, Endpoint::Unix(_)) || redirect.pinned_path().is_some();
        if peer != Some(Peer::Outside) || !can_be_proxied {
            return None;
        }
        let address =
            self.addresses().engine_at(to).filter(|_| !self.run.policy.is_tunnelled(&to))?;
        Some(self.connect(address, redirect, call).map(|()| Route::Redirected))
    }

    fn addresses(&self) -> &Addresses {
        let places = &self.run.policy.places;
        let variable = |name: &str| Some(places.variable(name)?.to_str()?.to_owned());
        self.addresses
            .get_or_init(|| Addresses::find(&super::logins::settings_folder(places), variable))
    }

    /// The connection itself needs no question, since each request is judged.
    fn connect(&self, address: Address, redirect: &dyn Redirect, call: &Call<'_>) -> Result<()> {
        let to = address.endpoint();
        if call.principal().role == Role::InstallScript
            || self.run.policy.limits_connection(to, call)
        {
            let action = &Action::Connect { to, peer: Peer::Outside };
            let request =
                ActionRequest { judge: &self.run.judge, action, evidence: call, actor: call };
            self.run.decider.permit(request, call)?;
        }
        if self.open_connections.load(SeqCst) >= MAX_CONNECTIONS {
            return Err(Errno::AGAIN);
        }
        self.serve(address, redirect, call)
            .log_error("connect to an engine")
            .ok_or(Errno::CONNREFUSED)
    }

    fn serve(&self, address: Address, redirect: &dyn Redirect, call: &Call<'_>) -> io::Result<()> {
        let engine = self.engine_at(&address)?;
        let client = match address {
            Address::Unix(_) => own_socket::connect(redirect)?,
            Address::Tcp(_) => accept_tcp(redirect)?,
        };
        let authorizer: Arc<dyn Authorizer> = Arc::new(ContainerAuthorizer {
            run: self.run.clone(),
            network: self.network.clone(),
            origin: origin_of(call),
            address,
            client: client.try_clone()?,
            has_offered_network: self.has_offered_network.clone(),
        });
        let open_connections = self.open_connections.clone();
        std::thread::Builder::new().name("engine".into()).spawn(move || {
            open_connections.fetch_add(1, SeqCst);
            reins_containers::serve(&engine, &authorizer, &client)
                .log_error("serve an engine's client");
            open_connections.fetch_sub(1, SeqCst);
        })?;
        Ok(())
    }

    fn engine_at(&self, address: &Address) -> io::Result<Arc<Engine>> {
        let mut engines = self.engines.lock();
        if let Some(engine) = engines.get(address) {
            return Ok(engine.clone());
        }
        self.shared.leftovers.edit(|note| note.engines.push(address.clone()))?;
        let engine = Engine::new(EngineSetup {
            address: address.clone(),
            run: self.run.dir.id().to_owned(),
            folder: self.shared.leftovers.folder.clone(),
            host: Arc::new(ContainerHost {
                shared: self.shared.clone(),
                has_private_ports: self.has_private_ports,
            }),
        });
        engines.insert(address.clone(), engine.clone());
        Ok(engine)
    }

    /// Removes the run's containers, once its processes are gone.
    pub fn finish(&self) {
        let engines = std::mem::take(&mut *self.engines.lock());
        if engines.is_empty() {
            return;
        }
        self.shared.end();
        let mut is_clear = true;
        for engine in engines.values() {
            let outcome = engine.finish();
            // Nothing can have been made on an engine that never answered.
            if outcome.is_err() && !engine.has_answered() {
                continue;
            }
            let removed = outcome.or_warn(
                &self.run.reporter,
                "remove the run's containers, which `reins gc` will try again",
            );
            is_clear &= removed.is_some();
            let Some(removed) = removed else { continue };
            for name in removed.running.iter().chain(&removed.stopped) {
                let note = Record::note(
                    RecordKind::Container.as_str(),
                    format!("remove container {name}"),
                );
                self.run.decider.note(&mut Record { change: Some("remove".into()), ..note });
            }
            if let Some(line) = describe_removed(&removed) {
                self.run.reporter.warn_at_end(line);
            }
        }
        self.shared.finish(is_clear);
    }
}

impl OutsideWriter for Containers {
    fn record_changes(&self) {
        let engines = Vec::from_iter(self.engines.lock().values().cloned());
        engines.iter().for_each(|engine| engine.record_volume_use());
        let engine = engines.iter().find(|engine| engine.has_answered());
        if let Some(engine) = engine.filter(|_| self.shared.has_writers()) {
            engine.record_changes();
        }
    }

    fn pause_for_undo(&self) -> Box<dyn Paused + '_> {
        Box::new(self.shared.pause_for_undo())
    }
}

fn accept_tcp(redirect: &dyn Redirect) -> io::Result<UnixStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let timeout = Some(std::time::Duration::from_secs(1));
    rustix::net::sockopt::set_socket_timeout(
        &listener,
        rustix::net::sockopt::Timeout::Recv,
        timeout,
    )?;
    let port = redirect.connect_to(listener.local_addr()?)?;
    loop {
        let (client, from) = listener.accept()?;
        if from.port() == port {
            client.set_read_timeout(None)?;
            client.set_nodelay(true)?;
            return Ok(OwnedFd::from(client).into());
        }
    }
}
