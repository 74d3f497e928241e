//! The guest's first process. It makes the guest look like the host, starts each session, and
//! reports what the sessions do.

mod boot;
mod call;
mod docker;
mod exec;
mod loopback;
mod mounts;
mod network;
mod own_files;
mod places;
mod sessions;
mod sudo;
mod workers;

use std::io;
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reins_session::frame::{self, Receiver, Sender};
use reins_sys::LogError;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use rustix::system::{RebootCommand, reboot};

use self::places::SUDO;
pub use self::places::{INIT, INIT_FLAG, LIBRARIES, MODULES};
use self::sessions::Sessions;
pub use self::sudo::sudo;
use crate::attempt::Attempt;
use crate::messages::{COMMANDS_PORT, Event, Order, STREAMS_PORT, Service, Setup};
use crate::mux::{Mux, Side};

const SSH_AGENT: &str = "/run/reins/ssh-agent";

const REAP_INTERVAL: Duration = Duration::from_millis(100);

pub fn is_inside() -> bool {
    Path::new(SUDO).exists()
}

/// Powers the guest off in the end, after printing any error on its console.
pub fn init() -> io::Result<u8> {
    if let Err(error) = serve() {
        eprintln!("{error}");
    }
    reins_sys::signal::send(-1, libc::SIGKILL).log_error("end the guest's processes");
    rustix::fs::sync();
    rustix::termios::tcdrain(io::stderr()).log_error("finish writing to the console");
    reboot(RebootCommand::PowerOff)?;
    Ok(0)
}

fn serve() -> io::Result<()> {
    boot::start_devices()?;
    let sessions = Arc::new(OnceLock::new());
    let mux = serve_streams(sessions.clone())?;
    let (mut orders, events) = frame::split(mux.connect(Service::Control)?)?;
    let mut setup = receive_setup(&mut orders, &events)?;
    let reports = boot::open_port(COMMANDS_PORT)?;

    rustix::system::sethostname(setup.hostname.as_bytes()).attempt("set the host name")?;
    network::configure().attempt("set up the network")?;
    mounts::enter_root(&setup)?;
    forward_sockets(&mut setup, &mux).attempt("forward the run's sockets")?;
    let (started, listener) = Sessions::start(&setup)?;
    sessions.get_or_init(|| started);
    workers::serve(listener, reports, events.clone(), &setup)?;
    std::thread::spawn(reap_orphans);

    events.message(&Event::Ready)?;
    while !matches!(orders.message()?, Order::PowerOff) {}
    Ok(())
}

fn serve_streams(sessions: Arc<OnceLock<Sessions>>) -> io::Result<Arc<Mux>> {
    let (receiver, sender) = frame::split(boot::open_port(STREAMS_PORT)?)?;
    let connect = move |service| match service {
        Service::Session => sessions.wait().open(),
        Service::Server(address) => {
            let server = TcpStream::connect(address)?;
            server.set_nodelay(true)?;
            Ok(server.into())
        }
        _ => Err(io::ErrorKind::ConnectionRefused.into()),
    };
    let mux = Mux::new(sender, Side::Guest);
    let serving = mux.clone();
    std::thread::spawn(move || serving.serve(receiver, connect));
    Ok(mux)
}

fn receive_setup(orders: &mut Receiver, events: &Sender) -> io::Result<Box<Setup>> {
    events.message(&Event::Booted)?;
    let Order::SetUp(setup, now) = orders.message()? else {
        return Err(io::ErrorKind::Interrupted.into());
    };
    boot::set_clock(now).attempt("set the clock")?;
    Ok(setup)
}

/// Makes the sockets that the run has on the host reachable from the guest.
fn forward_sockets(setup: &mut Setup, mux: &Arc<Mux>) -> io::Result<()> {
    let forward = |listener: UnixListener, service| {
        let mux = mux.clone();
        std::thread::spawn(move || {
            for client in listener.incoming() {
                client.and_then(|client| mux.join(client, service)).log_error("forward a socket");
            }
        });
    };
    if let Some(name) = &setup.agent_socket {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        forward(listener, Service::AgentSocket);
    }
    if let Some((_, path)) = setup.environment.iter_mut().find(|(name, _)| name == "SSH_AUTH_SOCK")
    {
        forward(UnixListener::bind(SSH_AGENT)?, Service::SshAgent);
        std::os::unix::fs::chown(SSH_AGENT, Some(setup.user.uid), Some(setup.user.gid))?;
        *path = SSH_AGENT.into();
    }
    Ok(())
}

fn reap_orphans() {
    loop {
        if wait(WaitOptions::empty()).is_err_and(|errno| errno == Errno::CHILD) {
            std::thread::sleep(REAP_INTERVAL);
        }
    }
}
