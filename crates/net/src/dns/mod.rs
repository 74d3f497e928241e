//! The stub resolver. Only an allowed name reaches a real one. Any other gets a placeholder
//! address, which tells the name again when the run connects to it.

mod message;
mod names;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use message::{A, AAAA, Code, HTTPS, PTR, Query, SVCB};
pub use names::{Resolver, is_placeholder};
use reins_policy::{Endpoint, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;

use crate::{Network, Origin};

const MOST_AT_ONCE: usize = 256;
const PATIENCE: Duration = Duration::from_secs(5);

/// Starts serving, and returns the TCP and the UDP address.
pub fn serve(network: &Arc<Network>) -> io::Result<[SocketAddr; 2]> {
    let (tcp, udp) = (
        std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?,
    );
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true))?;
    let addresses = [tcp.local_addr()?, udp.local_addr()?];
    tokio::spawn(serve_datagrams(network.clone(), Arc::new(UdpSocket::from_std(udp)?)));
    let (tcp, network) = (TcpListener::from_std(tcp)?, network.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = tcp.accept().await {
            tokio::spawn(serve_stream(network.clone(), stream));
        }
    });
    Ok(addresses)
}

async fn serve_datagrams(network: Arc<Network>, socket: Arc<UdpSocket>) {
    let (mut buffer, room) = ([0; 1500], Arc::new(Semaphore::new(MOST_AT_ONCE)));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else { continue };
        let (reply, socket) =
            (reply_to(network.clone(), buffer[..length].to_vec(), Transport::Udp), socket.clone());
        tokio::spawn(async move { (socket.send_to(&reply.await?, from).await, place).0 });
    }
}

async fn serve_stream(network: Arc<Network>, mut stream: TcpStream) -> io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let reply = reply_to(network.clone(), query, Transport::Tcp).await?;
        stream.write_all(&framed(&reply)).await?;
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

async fn reply_to(
    network: Arc<Network>,
    bytes: Vec<u8>,
    transport: Transport,
) -> io::Result<Vec<u8>> {
    let reply = move || Query::parse(&bytes).map(|query| answer(&network, &query, transport));
    tokio::task::spawn_blocking(reply).await?.ok_or(io::ErrorKind::InvalidData.into())
}

fn answer(network: &Network, query: &Query<'_>, transport: Transport) -> Vec<u8> {
    match query.kind {
        A | AAAA => match network.resolver.addresses_for(&query.name, network) {
            Ok(addresses) => query.reply(Code::Fine, &addresses),
            Err(code) => query.reply(code, &[]),
        },
        // These carry addresses and keys that would hide the name of a later connection.
        SVCB | HTTPS => query.reply(Code::Fine, &[]),
        PTR => query.reply(Code::NoSuchName, &[]),
        _ => {
            let service = ["_tcp.", "_udp."].iter().find_map(|protocol| {
                query.name.strip_prefix('_')?.split_once('.')?.1.strip_prefix(protocol)
            });
            let to = Endpoint::Inet {
                address: (names::FIRST_PLACEHOLDER, 53).into(),
                name: Some(&query.name),
                transport,
            };
            if !network.gate.allows_name(service.unwrap_or(&query.name))
                && network.gate.admit(&Origin::default(), to).is_err()
            {
                return query.reply(Code::Refused, &[]);
            }
            network.gate.looked_up(&query.name, true);
            forward(network.resolver.nameserver(), &query.bare(), transport)
                .unwrap_or_else(|_| query.reply(Code::Failure, &[]))
        }
    }
}

fn forward(server: SocketAddr, query: &[u8], transport: Transport) -> io::Result<Vec<u8>> {
    use std::io::{Read, Write};
    let mut reply = vec![0; 1 << 16];
    let length = if transport == Transport::Udp {
        let socket =
            std::net::UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.set_read_timeout(Some(PATIENCE)).and(socket.connect(server))?;
        socket.send(query).and_then(|_| socket.recv(&mut reply))?
    } else {
        let (mut stream, mut length) =
            (std::net::TcpStream::connect_timeout(&server, PATIENCE)?, [0; 2]);
        stream
            .set_read_timeout(Some(PATIENCE))
            .and(stream.write_all(&framed(query)))
            .and_then(|()| stream.read_exact(&mut length))?;
        let length = u16::from_be_bytes(length).into();
        stream.read_exact(&mut reply[..length]).map(|()| length)?
    };
    Ok(reply[..length].to_vec())
}
