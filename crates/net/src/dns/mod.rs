//! The stub resolver. Only an allowed name reaches a real one. Any other gets a placeholder
//! address, which tells the name again when the run connects to it.

mod message;
mod names;
mod system;

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use reins_model::{Endpoint, FIRST_PLACEHOLDER, Transport};
use reins_sys::LogError;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;

use self::message::{A, AAAA, Code, HTTPS, PTR, Query, SVCB};
pub use self::names::{Resolver, is_placeholder};
use crate::authorizer::{Lookup, Origin};

pub const PORT: u16 = 53;
const MAX_CONCURRENT_QUERIES: usize = 256;
const FORWARD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct StubAddresses {
    pub tcp: SocketAddr,
    pub udp: SocketAddr,
}

/// Starts serving, on the current runtime.
pub fn serve(resolver: &Arc<Resolver>) -> io::Result<StubAddresses> {
    let tcp = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let udp = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    tcp.set_nonblocking(true)?;
    udp.set_nonblocking(true)?;
    let addresses = StubAddresses { tcp: tcp.local_addr()?, udp: udp.local_addr()? };
    tokio::spawn(serve_datagrams(resolver.clone(), Arc::new(UdpSocket::from_std(udp)?)));
    tokio::spawn(accept_streams(resolver.clone(), TcpListener::from_std(tcp)?));
    Ok(addresses)
}

async fn serve_datagrams(resolver: Arc<Resolver>, socket: Arc<UdpSocket>) {
    let mut buffer = [0; 1500];
    let limit = Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES));
    while let Ok(permit) = limit.clone().acquire_owned().await {
        let Ok((length, from)) = socket.recv_from(&mut buffer).await else { continue };
        let reply = reply_to(resolver.clone(), buffer[..length].to_vec(), Transport::Udp);
        let socket = socket.clone();
        tokio::spawn(async move {
            if let Some(reply) = reply.await.log_error("answer a DNS query") {
                socket.send_to(&reply, from).await.log_error("send a DNS reply");
            }
            drop(permit);
        });
    }
}

async fn accept_streams(resolver: Arc<Resolver>, listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(serve_stream(resolver.clone(), stream));
    }
}

async fn serve_stream(resolver: Arc<Resolver>, mut stream: TcpStream) -> io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let reply = reply_to(resolver.clone(), query, Transport::Tcp).await?;
        stream.write_all(&with_length(&reply)).await?;
    }
}

fn with_length(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

async fn reply_to(
    resolver: Arc<Resolver>,
    bytes: Vec<u8>,
    transport: Transport,
) -> io::Result<Vec<u8>> {
    let reply = move || Query::parse(&bytes).map(|query| answer(&resolver, &query, transport));
    tokio::task::spawn_blocking(reply).await?.ok_or(io::ErrorKind::InvalidData.into())
}

fn answer(resolver: &Resolver, query: &Query<'_>, transport: Transport) -> Vec<u8> {
    let reply = match query.kind {
        A | AAAA => {
            let addresses = resolver.addresses_for(&query.name);
            addresses.map(|addresses| query.reply(Code::NoError, &addresses))
        }
        // These carry addresses and keys that would hide the name of a later connection.
        SVCB | HTTPS => Err(Code::NoError),
        PTR => reverse(resolver, query, transport),
        _ => judge_and_forward(resolver, query, transport),
    };
    reply.unwrap_or_else(|code| query.reply(code, &[]))
}

/// Programs look up their peers' names in passing, so this never asks. The owner of a public address
/// would learn of a query about it, so that is forwarded only if a rule allows its name.
fn reverse(resolver: &Resolver, query: &Query<'_>, transport: Transport) -> Result<Vec<u8>, Code> {
    let address = query.reversed_address();
    if let Some(address) = address {
        let names = resolver.names_of(address);
        let own = address.is_loopback().then(|| "localhost".to_owned());
        if let Some(name) = own.or(names.looked_up).or(names.listed.into_iter().next()) {
            return query.reply_with_name(&name).ok_or(Code::NoSuchName);
        }
    }
    let is_private = address.is_some_and(|address| match address {
        _ if is_placeholder(address) => false,
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    });
    if !is_private && !resolver.authorizer.allows_name(without_service(&query.name)) {
        return Err(Code::NoSuchName);
    }
    forward(resolver, query, transport)
}

fn judge_and_forward(
    resolver: &Resolver,
    query: &Query<'_>,
    transport: Transport,
) -> Result<Vec<u8>, Code> {
    let authorizer = &resolver.authorizer;
    if !authorizer.allows_name(without_service(&query.name)) {
        let address = (FIRST_PLACEHOLDER, PORT).into();
        let to = Endpoint::Inet { address, name: Some(&query.name), transport };
        authorizer.admit(&Origin::default(), to).map_err(|_| Code::Refused)?;
    }
    forward(resolver, query, transport)
}

fn forward(resolver: &Resolver, query: &Query<'_>, transport: Transport) -> Result<Vec<u8>, Code> {
    resolver
        .authorizer
        .record_lookup(&query.name, Lookup::Forwarded)
        .map_err(|_| Code::ServerFailure)?;
    let server = SocketAddr::new(system::SETTINGS.nameserver, PORT);
    let reply = match transport {
        Transport::Udp => forward_by_udp(server, &query.bare()),
        Transport::Tcp => forward_by_tcp(server, &query.bare()),
    };
    reply.log_error("forward a DNS query").ok_or(Code::ServerFailure)
}

/// `example.com` for `_ldap._tcp.example.com`.
fn without_service(name: &str) -> &str {
    match name.splitn(3, '.').collect::<Vec<_>>()[..] {
        [service, "_tcp" | "_udp", host] if service.starts_with('_') => host,
        _ => name,
    }
}

fn forward_by_udp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let socket = std::net::UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    socket.set_read_timeout(Some(FORWARD_TIMEOUT))?;
    socket.connect(server)?;
    socket.send(query)?;
    let mut reply = vec![0; u16::MAX.into()];
    let length = socket.recv(&mut reply)?;
    reply.truncate(length);
    Ok(reply)
}

fn forward_by_tcp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = std::net::TcpStream::connect_timeout(&server, FORWARD_TIMEOUT)?;
    stream.set_read_timeout(Some(FORWARD_TIMEOUT))?;
    stream.write_all(&with_length(query))?;
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut reply = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut reply)?;
    Ok(reply)
}
