//! Passes connections and datagrams on to a container that has no way to or from the host.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use reins_sys::LogError;

/// The file that holds the container's address, which may change at each start.
pub const TARGET: &str = "/target";
const MAX_DATAGRAM_BYTES: usize = 65_536;
/// After this long without a reply, a sender of datagrams is forgotten.
const UDP_TIMEOUT: Duration = Duration::from_secs(90);

/// Listens on each port, given as `80/tcp`, and never returns.
pub fn serve(ports: &[&str]) -> io::Result<()> {
    thread::scope(|scope| {
        for port in ports {
            let (number, protocol) = port.split_once('/').unwrap_or((port, "tcp"));
            let port: u16 = number.parse().map_err(io::Error::other)?;
            if protocol == "udp" {
                let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
                scope.spawn(move || serve_udp(&Arc::new(socket), port));
            } else {
                let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?;
                scope.spawn(move || serve_tcp(&listener, port));
            }
        }
        Ok(())
    })
}

fn target(port: u16) -> io::Result<SocketAddr> {
    let address = std::fs::read_to_string(TARGET)?.trim().parse().map_err(io::Error::other)?;
    Ok(SocketAddr::new(address, port))
}

fn serve_tcp(listener: &TcpListener, port: u16) {
    thread::scope(|scope| {
        for client in listener.incoming().flatten() {
            let pass = move || pass_connection(&client, port).log_error("forward a connection");
            thread::Builder::new().spawn_scoped(scope, pass).log_error("start a thread");
        }
    });
}

fn pass_connection(client: &TcpStream, port: u16) -> io::Result<()> {
    let server = &TcpStream::connect(target(port)?)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(client, server))?;
        copy(server, client)
    })
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let is_clean_end = io::copy(&mut from, &mut to).is_ok();
    to.shutdown(if is_clean_end { Shutdown::Write } else { Shutdown::Both })
}

type Senders = Arc<Mutex<HashMap<SocketAddr, Arc<UdpSocket>>>>;

fn serve_udp(public: &Arc<UdpSocket>, port: u16) {
    let senders = Senders::default();
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let Ok((length, sender)) = public.recv_from(&mut buffer) else { continue };
        let known = senders.lock().get(&sender).cloned();
        let socket = known.map_or_else(|| open_udp(public, sender, port, &senders), Ok);
        socket.and_then(|socket| socket.send(&buffer[..length])).log_error("forward a datagram");
    }
}

/// A socket for one sender, whose replies go back to it.
fn open_udp(
    public: &Arc<UdpSocket>,
    sender: SocketAddr,
    port: u16,
    senders: &Senders,
) -> io::Result<Arc<UdpSocket>> {
    let socket = Arc::new(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?);
    socket.connect(target(port)?)?;
    socket.set_read_timeout(Some(UDP_TIMEOUT))?;
    senders.lock().insert(sender, socket.clone());
    let (public, private, senders) = (public.clone(), socket.clone(), senders.clone());
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok(length) = private.recv(&mut buffer) {
            public.send_to(&buffer[..length], sender).log_error("forward a reply");
        }
        senders.lock().remove(&sender);
    })?;
    Ok(socket)
}
