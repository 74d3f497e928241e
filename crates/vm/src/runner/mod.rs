//! The run's first process. It starts virtiofsd and QEMU, and then stands in for the guest's
//! command: it has that command's streams, signals and exit status.

mod children;
pub mod qemu;
mod servers;
mod tail;
mod virtiofsd;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reins_session::frame::{self, Receiver, Sender};
use reins_session::{Client, Signals};
use reins_sys::LogError;
use rustix::io::FdFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::children::Children;
use self::servers::Servers;
use self::tail::Tail;
use crate::attempt::Attempt;
use crate::messages::{Event, Order, Service, Setup, Share};
use crate::mux::{Mux, Side};
use crate::plan::Plan;

/// The argument that makes the reins program a runner. The next is the descriptor of its [`Plan`].
pub const FLAG: &str = "--run-guest";

/// Enough for emulation on a busy machine.
const BOOT_TIMEOUT: Duration = Duration::from_secs(300);
const POWER_OFF_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a guest that has failed gets to finish its last words.
const FAILURE_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Returns the command's status.
pub fn run(plan: &OsStr) -> io::Result<u8> {
    let number = plan.to_str().and_then(|text| text.parse().ok()).unwrap_or(-1);
    let plan = BufReader::new(File::from(inherited(number)?));
    let mut plan: Plan = serde_json::from_reader(plan).attempt("read the guest's description")?;
    plan.setup.environment = std::env::vars_os().collect();
    // These are for the guest alone. The image's `LD_LIBRARY_PATH` would break QEMU.
    for (name, value) in plan.setup.image.iter().flat_map(|image| &image.variables) {
        plan.setup.environment.retain(|(known, _)| known != name);
        plan.setup.environment.push((name.clone(), value.clone()));
    }
    let shells = plan.descriptors.shells.map(inherited).transpose()?.map(UnixListener::from);

    let (port, guests_port) = UnixStream::pair()?;
    let (console, console_writer) = io::pipe()?;
    let (complaints, complaints_writer) = io::pipe()?;
    let mut children = Children::new(complaints_writer);
    start_children(&plan, guests_port, console_writer, &mut children)?;

    // No thread may start before this.
    let signals = Signals::block()?;
    let (session, guests_session) = UnixStream::pair()?;
    let client = Client::new(session)?;
    let console = Tail::follow(console, None);
    let complaints = Tail::follow(complaints, Some(client.clone()));
    let children = children.watch();
    let (mux, control) = serve_streams(port, plan.setup.agent_socket.clone())?;
    let (events, orders) = frame::split(control)?;
    let servers = Servers::new(mux.clone(), client.clone());
    let is_ready = follow_events(events, orders.clone(), plan.setup, servers);

    let fail = |what: &str| {
        let cause = children.end(FAILURE_TIMEOUT);
        let last_words = [complaints.finish("QEMU and virtiofsd"), console.finish("its console")];
        io::Error::other(format!("the guest {what}: {cause}{}", last_words.concat()))
    };
    let began = Instant::now();
    while is_ready.recv_timeout(POLL_INTERVAL).is_err() {
        if let Some(signal) = signals.take_fatal() {
            children.end(Duration::ZERO);
            return Ok(128 + signal as u8);
        }
        if children.have_ended() || began.elapsed() > BOOT_TIMEOUT {
            return Err(fail("did not boot"));
        }
    }
    mux.join(guests_session, Service::Session).map_err(|_| fail("stopped"))?;
    if let Some(shells) = shells {
        std::thread::spawn(move || serve_shells(&shells, &mux));
    }
    let status = client.run(plan.command, signals);
    // Even a guest whose session broke off may still be able to save its disk.
    orders.message(&Order::PowerOff).log_error("power the guest off");
    let status = status.map_err(|_| fail("stopped before its command ended"))?;
    children.end(POWER_OFF_TIMEOUT);
    Ok(status)
}

fn inherited(number: RawFd) -> io::Result<OwnedFd> {
    let all = reins_sys::process::inherited_descriptors()?;
    let found = all.into_iter().find(|file| file.as_raw_fd() == number);
    let file = found.ok_or_else(|| io::Error::other("only `reins exec --vm` can start a guest"))?;
    rustix::io::fcntl_setfd(file, FdFlags::CLOEXEC)?;
    file.try_clone_to_owned()
}

fn start_children(
    plan: &Plan,
    port: UnixStream,
    console: io::PipeWriter,
    children: &mut Children,
) -> io::Result<()> {
    // virtiofsd holds a descriptor for each file that the guest has looked at.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })
        .log_error("raise the limit on descriptors");
    let generation = virtiofsd::Generation::of(&plan.virtiofsd)?;
    for (share, socket) in Share::ALL.into_iter().zip(&plan.descriptors.shares) {
        let command = generation.command(&plan.virtiofsd, share, socket.listener);
        children.start(command, &[socket.listener], &virtiofsd::filters())?;
    }
    rustix::io::fcntl_setfd(&port, FdFlags::empty())?;
    let (mut command, descriptors) = qemu::command(plan, port.as_raw_fd());
    command.stdout(console);
    children.start(command, &descriptors, &[])
}

/// Returns the multiplexer, and this end of the guest's control stream.
fn serve_streams(
    port: UnixStream,
    agent_socket: Option<String>,
) -> io::Result<(Arc<Mux>, UnixStream)> {
    let (receiver, sender) = frame::split(port)?;
    let (control, guests_control) = UnixStream::pair()?;
    let guests_control = Arc::new(Mutex::new(Some(guests_control)));
    let connect = move |service| {
        let socket = match service {
            Service::Control => guests_control.lock().take().map(Ok),
            Service::AgentSocket => agent_socket
                .as_ref()
                .map(|name| UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)),
            Service::SshAgent => std::env::var_os("SSH_AUTH_SOCK").map(UnixStream::connect),
            Service::Session | Service::Server(_) => None,
        };
        Ok(socket.ok_or(io::ErrorKind::ConnectionRefused)??.into())
    };
    let mux = Mux::new(sender, Side::Host);
    let serving = mux.clone();
    std::thread::spawn(move || serving.serve(receiver, connect));
    Ok((mux, control))
}

/// Returns a queue that gets an item when the guest takes sessions.
fn follow_events(
    mut events: Receiver,
    orders: Sender,
    setup: Setup,
    mut servers: Servers,
) -> mpsc::Receiver<()> {
    let (ready, is_ready) = mpsc::sync_channel(1);
    let mut setup = Some(Box::new(setup));
    std::thread::spawn(move || {
        while let Ok(event) = events.message() {
            match event {
                Event::Booted => {
                    if let Some(setup) = setup.take() {
                        let order = Order::SetUp(setup, SystemTime::now());
                        orders.message(&order).log_error("set up the guest");
                    }
                }
                Event::Ready => {
                    ready.try_send(()).log_error("announce the guest");
                }
                Event::Servers(addresses) => servers.update(addresses),
            }
        }
        // Waiting for the guest is ended by QEMU's exit or by the timeout, not by this.
        std::mem::forget(ready);
    });
    is_ready
}

fn serve_shells(listener: &UnixListener, mux: &Arc<Mux>) {
    for client in listener.incoming() {
        client.and_then(|client| mux.join(client, Service::Session)).log_error("open a shell");
    }
}
