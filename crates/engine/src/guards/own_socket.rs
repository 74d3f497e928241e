//! Connects a caller's Unix socket to the supervisor, in place of what it named.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use reins_supervisor::Redirect;

/// Returns the supervisor's end.
pub fn connect(redirect: &dyn Redirect) -> io::Result<UnixStream> {
    let name = format!("reins-{}", reins_audit::random_hex::<12>()?);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    redirect.connect_to_abstract(name.as_bytes())?;
    let (client, _) = listener.accept()?;
    // The supervisor made the caller's connection. Any other is a stranger's.
    if rustix::net::sockopt::socket_peercred(&client)?.pid != rustix::process::getpid() {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(client)
}
